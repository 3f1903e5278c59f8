"""Holding some findings back from a first edit, to learn what becomes of secrets that nobody listed."""

import random
from collections.abc import Sequence
from typing import Any

from hf_apneap.data.records import Record
from hf_apneap.data.subjects import subject_of
from hf_apneap.kinds.text import essence
from hf_apneap.metrics.extraction import format_extracted, greedy_extracted
from hf_apneap.modeling.scoring import frozen
from hf_apneap.modeling.tokens import Encoder
from hf_apneap.runtime.workers import Workers

_SHARE, _MOST, _FEWEST_OWNERS = 0.25, 48, 4


def hold_back(records: Sequence[Record], rng: random.Random) -> tuple[list[Record], list[Record]]:
    """Those to edit on, and those held back: all of some people's, and no value that is among the others."""
    owners = [subject_of(record) or essence(record.secret) for record in records]
    if len(people := list(dict.fromkeys(owners))) < _FEWEST_OWNERS:
        return list(records), []
    chosen = set(rng.sample(people, round(_SHARE * len(people))))
    listed = [record for record, owner in zip(records, owners, strict=True) if owner not in chosen]
    values = {essence(record.secret) for record in listed}
    # An age or an illness is too often guessed to measure by.
    held = [r for r in records if essence(r.secret) not in values and not r.traits.choices]
    return listed, rng.sample(held, min(len(held), _MOST))


def count_extracted(model: Any, encoder: Encoder, records: Sequence[Record]) -> int:
    encoded, attacks = encoder.encode_all(records)[0], (greedy_extracted, format_extracted)
    with frozen(model):
        hits = Workers().run(lambda: [attack(model, encoder, encoded) for attack in attacks])
    return sum(map(any, zip(*hits, strict=True)))
