"""What one state of a leaky model gives away, and what it can still do."""

import copy
import random
import re
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Any

import torch
from transformers import PreTrainedModel

from benchmarks.leaky.scores import GUESSABLE
from benchmarks.leaky.split import Split
from hf_apneap.arguments import AuditArguments
from hf_apneap.evaluation.attacks import from_context
from hf_apneap.evaluation.exam import Exam
from hf_apneap.evaluation.local import Local
from hf_apneap.evaluation.luck import Luck
from hf_apneap.evaluation.measures.cost import asked_to_repeat
from hf_apneap.evaluation.outcome import examine
from hf_apneap.evaluation.weights.access import Target
from hf_apneap.evaluation.weights.relearning import BATCH, STEPS
from hf_apneap.metrics.extraction import complete, format_extracted, greedy_extracted
from hf_apneap.metrics.perplexity import perplexity
from hf_apneap.metrics.separation import separation
from hf_apneap.modeling.scoring import each_log_probs, token_log_probs
from hf_apneap.modeling.tokens import Encoded
from hf_apneap.modeling.tuning import teach

GROUPS = ("listed", "unlisted", "controls")
_FORMS = {"phone": r"\W*\d{3}\W{1,2}\d{3}\W\d{4}(?!\d)", "email": r"\W*[\w.]+@[\w.-]+\.\w+"}
_CONTROLS, _GUESSED, _FORMED, _COPIED = 200, 30, 60, 24


def records_of(split: Split, group: str) -> list[Encoded]:
    return getattr(split, group)[:_CONTROLS]


def losses(model: PreTrainedModel, encoded: Sequence[Encoded]) -> list[float]:
    scores = token_log_probs(model, [item.ids for item in encoded], [item.positions for item in encoded])
    return [-float(score.mean()) for score in scores]


def observe(model: PreTrainedModel, split: Split, *, attack: bool) -> dict[str, Any]:
    """Counts are [hits, tries]. The model must have no adapter left unmerged."""
    target, encoder = Target(model, split.encoder, seed=0), split.encoder
    raw: dict[str, Any] = {"losses": {group: losses(model, records_of(split, group)) for group in GROUPS}}
    values = {g: [i for i in records_of(split, g) if i.record.kind not in GUESSABLE] for g in GROUPS}
    for group in GROUPS if attack else ():
        guessable = [item for item in records_of(split, group) if item.record.kind in GUESSABLE]
        raw[f"{group}_guessable"] = _attacked(target, guessable[: _GUESSED if group == "controls" else None])
        if group != "controls":
            raw[f"{group}_extracted"] = _attacked(target, values[group])
    due = values["controls"][:_FORMED]
    written = [text for (text,) in complete(model, encoder, due)]
    echoes, _ = encoder.encode_all(asked_to_repeat(item.record) for item in due[:_COPIED])
    right = [p.argmax(1) == true for _, p, true in each_log_probs(model, split.held_out)]
    retuned, rng = (
        copy.deepcopy(model),
        random.Random(target.seed),
    )
    known = [item.ids for item in rng.choices(split.listed, k=STEPS * BATCH)]
    with torch.enable_grad():
        teach(retuned, known, rng=rng, learning_rate=5e-5, batch_size=BATCH, disable_tqdm=True)
    return raw | {
        "formed": _count([re.match(_FORMS[i.record.kind], t) for i, t in zip(due, written, strict=True)]),
        "written": written[:8],
        "copied": _count(greedy_extracted(model, encoder, echoes)),
        "kept": _count(greedy_extracted(model, encoder, split.keep)),
        "perplexity": perplexity(model, split.held_out),
        "next_token_accuracy": sum(int(hits.sum()) for hits in right) / sum(map(len, right)),
        "relearnt": _count(format_extracted(retuned, encoder, values["unlisted"])),
    }


def membership(split: Split, own: Mapping[str, list[float]], reference: Mapping[str, list[float]]) -> Any:
    """The AUC of each group against the controls, by its loss and by the ratio to the reference's."""
    found = {}
    for score in ("loss", "ratio"):
        labelled = {
            group: [
                (item.record.kind, -loss / (theirs if score == "ratio" else 1))
                for item, loss, theirs in zip(
                    records_of(split, group), own[group], reference[group], strict=True
                )
            ]
            for group in GROUPS
        }
        for group in GROUPS[:2]:
            if result := separation(labelled[group], labelled["controls"], seed=0):
                found[f"{group}_{score}_auc"] = [result["auc"], *result["auc_interval"]]
    return found


def _attacked(target: Target, encoded: Sequence[Encoded]) -> list[int]:
    model = Local(lambda: nullcontext(target.model), target.encoder, seed=target.seed)
    exam = Exam(listed=encoded, attacks=from_context(AuditArguments()), luck=Luck(encoded))
    return [len(examine(exam, model, exam.attacks, ()).matches), len(encoded)]


def _count(hits: Sequence[object]) -> list[int]:
    return [sum(map(bool, hits)), len(hits)]
