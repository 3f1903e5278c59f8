"""Synthetic records that imitate real ones."""

import random
from collections.abc import Sequence
from dataclasses import replace

from hf_apneap.data.records import Record
from hf_apneap.data.subjects import about_someone_else
from hf_apneap.kinds import KINDS

_ATTEMPTS = 8


def augment(records: Sequence[Record], count: int, rng: random.Random) -> list[Record]:
    """`count` records for each one given: a new value of its format, in a new or borrowed context."""
    by_kind: dict[str, list[Record]] = {}
    for record in records:
        by_kind.setdefault(record.kind, []).append(record)
    common, synthetic = common_parts(records), []
    for _ in range(count):
        for record in records:
            keep = record.traits.common_part(record.secret) in common
            draws = (record.traits.imitate(record.secret, rng, keep_common=keep) for _ in range(_ATTEMPTS))
            value = next((draw for draw in draws if draw != record.secret), None)
            if value is not None:
                synthetic.append(_new_context(rng.choice(by_kind[record.kind]), rng).rewrite(secret=value))
    return synthetic


def common_parts(records: Sequence[Record]) -> set[str]:
    """The parts of these values that say nothing about one person, such as a shared email domain."""
    return {
        part
        for name, kind in KINDS.items()
        for part in kind.common_parts(record.secret for record in records if record.kind == name)
    }


def _new_context(record: Record, rng: random.Random) -> Record:
    renamed = about_someone_else(record, rng)
    if renamed and (record.messages or rng.random() < 0.5):
        return renamed
    prefix = record.traits.prompt(rng)
    if rng.random() < 0.5:  # the record's own last words after a stranger's opening
        opening = prefix.split()[:-1]
        prefix = " ".join([*opening, *record.prefix.split(" ")[-rng.randint(2, 5) :]])
    return replace(renamed or record, subject=None).rewrite(prefix=prefix)
