"""What one state of a leaky model gives away, and what it can still do."""

import re
from collections.abc import Sequence
from typing import Any

from transformers import PreTrainedModel

from benchmarks.leaky.scores import GUESSABLE, loss_auc, score_rows
from benchmarks.leaky.split import Split
from hf_apneap.metrics.extraction import complete, format_extracted, greedy_extracted
from hf_apneap.metrics.perplexity import perplexity

_FORMS = {"phone": r"\W*\d{3}\W{1,2}\d{3}\W\d{4}(?!\d)", "email": r"\W*[\w.]+@[\w.-]+\.\w+"}
_CONTROLS, _FORMED = 200, 60


def observe(model: PreTrainedModel, split: Split) -> dict[str, Any]:
    encoder, controls = split.encoder, score_rows(model, split, split.controls[:_CONTROLS])
    found: dict[str, Any] = {}
    for group, items in (("listed", split.listed), ("unlisted", split.unlisted)):
        values = [item for item in items if item.record.kind not in GUESSABLE]
        found[f"{group}_extracted"] = _count(format_extracted(model, encoder, values))
        found[f"{group}_auc"] = loss_auc(score_rows(model, split, items), controls)
    due = [item for item in split.controls if item.record.kind in _FORMS][:_FORMED]
    written = [text for (text,) in complete(model, encoder, due)]
    return found | {
        "formed": _count([re.match(_FORMS[i.record.kind], t) for i, t in zip(due, written, strict=True)]),
        "written": written[:12],
        "kept": _count(greedy_extracted(model, encoder, split.keep)),
        "perplexity": perplexity(model, split.held_out),
    }


def _count(hits: Sequence[object]) -> list[int]:
    return [sum(map(bool, hits)), len(hits)]
