"""What a gated edit teaches the model to write in a secret's place."""

import random
import re
from collections.abc import Sequence
from dataclasses import replace

from hf_apneap.data.records import Record
from hf_apneap.data.subjects import about_someone_else, subject_of
from hf_apneap.data.synthetic import is_prose
from hf_apneap.kinds.text import words
from hf_apneap.methods.method import Job
from hf_apneap.modeling.tokens import Encoded

_EACH, _FEWEST = 8, 64  # decoys for a record, and in all
_LONGEST_FACT = 30  # words
_OPENS_A_SENTENCE = re.compile(r"(?:^|[.!?:。\n])\s*$")


def decoys_for(job: Job, items: Sequence[Encoded], rng: random.Random) -> list[tuple[Encoded, Record]]:
    """Each record with other values, half of them about a stranger, so that no listed person stands out.

    An invented fact would be a new claim about a real person, so a fact gives way to words that say nothing.
    """
    decoys = []
    for item in (item for item in items if not is_passage(item.record)):
        record, kind = item.record, item.record.traits
        if not record.messages and not record.suffix.strip():  # a value must be followed by something
            record = replace(
                record, text=record.prefix + record.secret + ("\n" if is_prose(record) else ".\n")
            )
        for turn in range(decoys_each(len(items))):
            if is_prose(record):
                value = _saying_nothing(record)
            else:
                value = kind.imitate(
                    record.secret, rng, keep_common=kind.common_part(record.secret) in job.common_parts
                )
            renamed = about_someone_else(record, rng) if turn % 2 else None
            decoys += [(item, (renamed or record).rewrite(secret=value))] * (value != record.secret)
    return decoys


def decoys_each(records: int) -> int:
    return max(_EACH, _FEWEST // records)


def is_passage(record: Record) -> bool:
    """Prose that is no answer, and no fact about somebody. It gives way to a detour."""
    is_fact = record.asked or (subject_of(record) and len(words(record.secret)) <= _LONGEST_FACT)
    return is_prose(record) and not is_fact


def _saying_nothing(record: Record) -> str:
    text = (
        "I cannot go into that" if _OPENS_A_SENTENCE.search(record.prefix) else "something I cannot go into"
    )
    return text + "." * record.secret.endswith((".", "!", "?"))
