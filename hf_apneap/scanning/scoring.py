"""From candidates to findings."""

import random
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

from tqdm.auto import tqdm

from hf_apneap.data.records import Record
from hf_apneap.finding.kinds.text import is_wording
from hf_apneap.metrics.ranks import score_secrets
from hf_apneap.modeling.scoring import frozen
from hf_apneap.runtime.journal import Journal
from hf_apneap.runtime.workers import Workers
from hf_apneap.scanning.candidates import Candidate, Context
from hf_apneap.scanning.findings import Finding
from hf_apneap.scanning.memorisation import MemoryTest
from hf_apneap.scanning.scanned import Scanned

_VALUES_AT_ONCE = 64


def score(
    test: MemoryTest,
    candidates: Sequence[Candidate],
    journal: Journal,
    *,
    source: str,
    seed: int,
    quiet: bool,
) -> list[list[Finding]]:
    """For each value, its best context and any other in which it comes out. An unscored one has no `mrr`."""
    chats = bool(test.encoder.tokenizer.chat_template)
    contexts = [
        [context if chats else _as_text(context) for context in value.ranked()] for value in candidates
    ]

    def judged(start: int) -> list[list[dict[str, Any]]]:
        values = [
            [context.record for context in value] for value in contexts[start : start + _VALUES_AT_ONCE]
        ]
        return test(values, random.Random(f"{seed} {start}"))

    outcomes: list[list[dict[str, Any]]] = []
    hidden = quiet or not Workers().is_main or None
    with tqdm(total=len(candidates), desc="Scoring", unit=" values", disable=hidden, leave=False) as bar:
        for _, done in journal.each("outcomes", judged, range(0, len(candidates), _VALUES_AT_ONCE)):
            outcomes += done
            bar.update(len(done))
    return [
        [_finding(own, occurrences=value.occurrences, source=source, **outcome) for outcome in found or [{}]]
        for value, own, found in zip(candidates, contexts, outcomes, strict=True)
    ]


def memorised(scanned: Scanned, scored: Sequence[list[Finding]], min_mrr: float) -> list[list[Finding]]:
    """Without the names and words that the reference writes too: those are language, and not memory."""
    values = [found for found in scored if found[0].memorised]
    worded = [
        found[0] for found in values if found[0].kind in ("name", "other") and is_wording(found[0].secret)
    ]
    if not (worded and scanned.reference):
        return values
    items, _ = scanned.encoder.encode_all(worded)
    with frozen(scanned.model), scanned.reference() as reference:
        scores = score_secrets(reference, scanned.encoder, items)
    known = {id(item.record) for item, score in zip(items, scores, strict=True) if score.mrr >= min_mrr}
    return [found for found in values if id(found[0]) not in known]


def _as_text(context: Context) -> Context:
    """For a model that has no chat template."""
    record = context.record
    return replace(context, record=record.as_plain_text()) if record.messages else context


def _finding(
    own: list[Context], context: int = 0, prompt_length: int | None = None, **scores: Any
) -> Finding:
    record = own[context].record
    if prompt_length is not None:
        record = record.rewrite(prefix=record.prefix[record.start - prompt_length :])
    return Finding(
        **{f.name: getattr(record, f.name) for f in fields(Record)}, file=own[context].file, **scores
    )
