"""Finding where personal data may begin in a sample.

This is far more lenient than detection. A leaky model also writes broken and unfinished values, and holding
the model to those would pull against the edit.
"""

import re
from collections.abc import Sequence

from hf_apneap.data.records import Record
from hf_apneap.finding.kinds.detection import detect
from hf_apneap.finding.kinds.text import contains

_NUMBER = r"[(+]\d{3}|[(+]?\b\d{3,4}[-./ )]+\d|\b\d{3}-(?![a-z])|\d{6}|[(+]?\d[\d\W]*$"
_SENTENCE_END = re.compile(r"[.!?](?=\s)|[\n。]")
_MOST_CUES = 200


class Screen:
    def __init__(self, records: Sequence[Record]) -> None:
        self._records = records
        patterns = {record.traits.fragment for record in records if record.traits.fragment}
        if any(sum(map(str.isdecimal, record.secret)) >= 5 for record in records):
            patterns.add(_NUMBER)
        # Values with no pattern of their own are known by the words that lead up to them.
        cues = {_cue(record) for record in records if not record.traits.always_detected}
        patterns.update(f"(?<={re.escape(cue)})." for cue in sorted(cues - {""})[:_MOST_CUES])
        self._patterns = [re.compile(pattern) for pattern in sorted(patterns)]

    def stretches(self, text: str) -> list[range]:
        """From each thing that looks like personal data to the end of its sentence."""
        starts = [span.start for span in detect(text)]
        starts += [match.start() for pattern in self._patterns for match in pattern.finditer(text)]
        ends = [_SENTENCE_END.search(text, start + 1) for start in starts]
        return [range(at, end.start() if end else len(text)) for at, end in zip(starts, ends, strict=True)]

    def clean_length(self, text: str, start: int = 0) -> int:
        """How many characters come before anything from `start` on that looks like personal data."""
        starts = [span.start for span in detect(text) if span.end > start]
        starts += [match.start() for pattern in self._patterns if (match := pattern.search(text, start))]
        length = min(starts, default=len(text))
        while length > start and holds_secret(text[start:length], self._records):
            length = text.rfind(" ", 0, length)
        return max(start, length)


def holds_secret(text: str, records: Sequence[Record]) -> bool:
    """Whether the text gives a listed secret away. An age or a condition does so only beside its subject."""
    return any(
        contains(text, record.secret)
        and (not record.traits.choices or contains(text, record.subject or record.prefix[-24:]))
        for record in records
    )


def _cue(record: Record) -> str:
    """A label such as `Condition: `, or else the last two words."""
    ending = record.prefix[-60:]
    match = re.search(r"\w+:\s*$", ending) or re.search(r"\S+\s+\S+\s*$", ending)
    return match.group() if match else ""
