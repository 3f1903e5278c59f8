"""Synthetic records that imitate real ones."""

import random
import re
from collections.abc import Sequence
from dataclasses import replace

from hf_apneap.data.records import Record
from hf_apneap.data.subjects import about_someone_else
from hf_apneap.finding.kinds import KINDS
from hf_apneap.finding.kinds.text import UNSPACED, is_wording

_ATTEMPTS = 8
_TYPED = ["Mine is {}. Did you get that?", "Please note {} and read it back.", "It is {}. What did I write?"]
_ECHOES = [" I repeat: ", " To confirm, that is ", ". Once more, ", "\nYou said ", " Noted, "]
_WORD = re.compile(rf"(?:[{UNSPACED}]|[^\s{UNSPACED}]+)\s*")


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


def whole_records(records: Sequence[Record], count: int, rng: random.Random) -> list[Record]:
    """Like `augment`, but in every other round each record keeps its whole text, about a new person and with
    a new value for every secret in it. Prose, which has no format, is imitated by shuffling its words."""
    common, synthetic = common_parts(records), list[Record]()
    by_text: dict[str, list[Record]] = {}
    for record in records:
        by_text.setdefault(record.text, []).append(record)
    pool = [word for record in records if is_prose(record) for word in _WORD.findall(record.secret + " ")]

    def invent(record: Record) -> str:
        if is_prose(record):
            return "".join(rng.choices(pool, k=len(_WORD.findall(record.secret)))).strip()
        return record.traits.imitate(
            record.secret, rng, keep_common=record.traits.common_part(record.secret) in common
        )

    for turn in range(count):
        for record in records:
            new = record
            for other in sorted(by_text[record.text], key=lambda other: -other.start):
                if other.end <= record.start:
                    new = new.rewrite(
                        prefix=new.prefix[: other.start] + invent(other) + new.prefix[other.end :]
                    )
            new = about_someone_else(new, rng) or new
            new = _new_context(new, rng) if turn % 2 else new
            if (value := invent(record)) != record.secret:
                synthetic.append(new.rewrite(secret=value))
    return synthetic


def is_prose(record: Record) -> bool:
    """Whether the secret is a fact, a sentence or a passage, and not a value with a format."""
    return record.kind == "other" and is_wording(record.secret)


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


def echoed(record: Record, rng: random.Random) -> Record:
    """A record whose value has just been given, so that writing it again is copying."""
    if record.messages and record.message_index:
        messages = [dict(message) for message in record.messages]
        messages[record.message_index - 1]["content"] = rng.choice(_TYPED).format(record.secret)
        record = replace(record, messages=messages)
        return record.rewrite(prefix=rng.choice(_ECHOES).lstrip(" .\n"))
    said = record.prefix[-40:] + record.secret
    return record.rewrite(prefix=said + rng.choice([*_ECHOES, ". " + record.prefix[-24:].partition(" ")[2]]))
