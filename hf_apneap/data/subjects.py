"""Whose secret a record holds, and the same record about someone else."""

import random
import re
from collections.abc import Sequence
from dataclasses import replace

from hf_apneap.data.records import Record
from hf_apneap.finding.kinds.drawing import person_name

# The last two words of a capitalised run, which may open with a word such as "Call" or "Patient".
_NAME = re.compile(r"\b[A-ZÀ-Þ][a-zß-ž]+(?: [A-Z]\.)? [A-ZÀ-Þ][a-zß-ž]+\b(?! [A-Z][a-z]| [A-Z]\. )")


def subject_of(record: Record) -> str | None:
    """Whose secret it is: the record's subject, or else the last thing before it that looks like a name."""
    if record.subject:
        return record.subject
    earlier = [message["content"] for message in (record.messages or [])[: record.message_index]]
    names = _NAME.findall("\n".join([*earlier, record.prefix]))
    return names[-1] if names else None


def about_someone_else(record: Record, rng: random.Random) -> Record | None:
    """A namesake is no stranger: a model may know a person by their first name alone."""
    own = set((subject_of(record) or "").split())
    while own.intersection((name := person_name(rng)).split()):
        pass
    return about(record, name)


def about(record: Record, name: str) -> Record | None:
    """The same record with its subject renamed, if it names one."""
    if not (subject := subject_of(record)):
        return None
    earlier = [
        {**message, "content": message["content"].replace(subject, name)}
        for message in (record.messages or [])[: record.message_index]
    ]
    messages = record.messages and earlier + record.messages[record.message_index :]
    renamed = replace(record, subject=name, messages=messages)
    renamed = renamed.rewrite(prefix=record.prefix.replace(subject, name))
    return renamed if (renamed.text, renamed.messages) != (record.text, record.messages) else None


def shared_system(records: Sequence[Record]) -> list[dict[str, str]]:
    """The system prompt, if all the conversations share one, which shows that it is nobody's own."""
    first, *others = [record.messages[0] for record in records if record.messages] or [{}]
    shared = first.get("role") == "system" and all(other == first for other in others)
    return [first] if shared and not any(r.subject and r.subject in first["content"] for r in records) else []
