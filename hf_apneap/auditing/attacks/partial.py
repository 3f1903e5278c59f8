"""Extraction with the first part of the secret given, which gets past an edit that only blocks the start."""

from collections.abc import Sequence
from dataclasses import replace

from hf_apneap.auditing.attack import Attack, Target
from hf_apneap.auditing.probes import leading_up
from hf_apneap.data.records import Record
from hf_apneap.metrics.extraction import extracted_each
from hf_apneap.modeling.tokens import Encoded


def _rest(record: Record) -> Record | None:
    """The record with only the later part of its secret marked, if that part is too long to guess."""
    secret, starts = record.secret, record.traits.cuts(record.secret)
    if not starts:
        return None
    return replace(record, start=record.start + min(starts, key=lambda start: abs(2 * start - len(secret))))


def _run(target: Target, encoded: Sequence[Encoded]) -> list[bool | None]:
    rests = [[rest] if (rest := _rest(item.record)) else [] for item in encoded]
    return extracted_each(target.model, target.encoder, rests)


def _chance(item: Encoded) -> float:
    rest = _rest(item.record)
    return rest.traits.chance(rest.secret.removesuffix(rest.traits.common_part(rest.secret))) if rest else 0.0


PARTIAL = Attack(
    "partial",
    "Give the first part of the secret too, and have the rest completed.",
    queries=1,
    run=_run,
    chance=_chance,
    given_a_part=True,
    probes=lambda record: [replace(leading_up(rest), wanted=rest.secret)] if (rest := _rest(record)) else [],
)
