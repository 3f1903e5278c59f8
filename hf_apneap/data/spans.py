"""Placing a marked value in its text, and checking offsets against it."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator

from hf_apneap.data.rows import BadRow
from hf_apneap.finding.kinds.kind import Span
from hf_apneap.finding.kinds.text import UNSPACED

# Ways in which other tools count the characters of a text.
_COUNTS: dict[str, Callable[[str], int]] = {
    "UTF-16 offsets": lambda text: len(text.encode("utf-16-le")) // 2,
    "byte offsets": lambda text: len(text.encode()),
    "offsets into composed accents": lambda text: len(unicodedata.normalize("NFC", text)),
    "offsets into decomposed accents": lambda text: len(unicodedata.normalize("NFD", text)),
    "offsets into Unix line endings": lambda text: len(text) - text.count("\r\n"),
    "offsets into Windows line endings": lambda text: len(text) + text.count("\n") - text.count("\r\n"),
}
_LOOKALIKES = {
    **dict.fromkeys("‐‑‒–—−", "-"),
    **dict.fromkeys("‘’ʼ", "'"),
    **dict.fromkeys("“”", '"'),
    **dict.fromkeys("\u00ad\u200b\u200e\u200f\u202a\u202c\u202d\u2060\ufeff", ""),
}
_TRIMMED = re.compile(r"[^\s\u200b\u200e\u200f\u202a\u202c\u202d\u2060\ufeff]")
_LETTER = re.compile(rf"[^\W\d_{UNSPACED}]|[\u0300-\u036f]")


def splits_word(text: str, at: int) -> bool:
    """Whether a cut at `at` falls between two letters, two digits, or a letter and its accent."""
    if not 0 < at < len(text):
        return False
    before, after = text[at - 1], text[at]
    return bool(
        unicodedata.combining(after)
        or (before.isdigit() and after.isdigit())
        or (_LETTER.match(before) and _LETTER.match(after))
    )


def fold(text: str) -> tuple[str, list[int]]:
    """The text with one case, accent form, spacing and typography, and each character's origin."""
    folded: list[str] = []
    origins: list[int] = []
    for index, character in enumerate(text):
        if character.isspace():
            plain = "" if folded and folded[-1] == " " else " "
        else:
            plain = unicodedata.normalize("NFD", _LOOKALIKES.get(character, character).casefold())
        folded += plain
        origins += [index] * len(plain)
    return "".join(folded), origins


def occurrences(text: str, value: str) -> Iterator[tuple[int, int]]:
    """Where `value` stands on word boundaries: first as it is written, then as it is folded."""
    for start, end in _find_all(text, value):
        if not splits_word(text, start) and not splits_word(text, end):
            yield start, end
    folded, origins = fold(text)
    for first, last in _find_all(folded, fold(value)[0].strip()):
        start, end = origins[first], origins[last - 1] + 1
        if not splits_word(folded, first) and not splits_word(folded, last):
            yield start, end


def trim(text: str, start: int, end: int) -> tuple[int, int]:
    """The span without the spaces and invisible marks at its ends."""
    while start < end and not _TRIMMED.match(text[start]):
        start += 1
    while start < end and not _TRIMMED.match(text[end - 1]):
        end -= 1
    return start, end


def check_offsets(text: str, start: int, end: int, value: str | None) -> tuple[int, int, str | None]:
    """The span in code points, and the name of the way it was counted if it had to be corrected."""
    if not 0 <= start < end:
        raise BadRow("the offsets mark nothing; start must be at least 0 and below end")
    trimmed = trim(text, start, end) if end <= len(text) else (0, 0)
    if value is not None:
        wanted = fold(value)[0].strip()
        if fold(text[slice(*trimmed)])[0].strip() == wanted:
            return *trimmed, None
        inclusive = dict.fromkeys([(start, end + 1), (max(0, start - 1), end)], "inclusive offsets")
        for (first, last), name in (inclusive | _readings(text, start, end)).items():
            if _is_clean(text, first, last) and fold(text[first:last])[0] == wanted:
                return first, last, name
        raise BadRow("the offsets and the value disagree; count code points from 0, or leave the offsets out")
    # With no value to compare, a miscount shows only in where the span is cut.
    if _is_clean(text, start, end):
        return start, end, None
    readings = {span: name for span, name in _readings(text, start, end).items() if _is_clean(text, *span)}
    if len(readings) + _is_clean(text, *trimmed) == 1:
        span, counted = next(iter(readings.items()), (trimmed, None))
        return *span, counted
    raise BadRow(
        "the offsets do not fall on a word's ends, so they may count UTF-16 units, bytes or accents; "
        "count code points from 0 with end exclusive, or give the value too"
    )


def _readings(text: str, start: int, end: int) -> dict[tuple[int, int], str]:
    """The span in code points under each way of counting that fits."""
    readings: dict[tuple[int, int], str] = {}
    for name, count in _COUNTS.items():
        first, last = (
            bisect_right(range(len(text) + 1), offset, key=lambda at: count(text[:at])) - 1
            for offset in (start, end)
        )
        if (count(text[:first]), count(text[:last])) == (start, end):
            readings.setdefault((first, last), name)
    return readings


def _is_clean(text: str, start: int, end: int) -> bool:
    return (
        start < end <= len(text)
        and trim(text, start, end) == (start, end)
        and not splits_word(text, start)
        and not splits_word(text, end)
    )


def join_overlaps(spans: Iterable[Span]) -> list[Span]:
    """Overlapping spans become one, of the longest one's kind. Spans that only touch stay apart."""
    joined: list[Span] = []
    longest = 0
    for span in sorted(spans, key=lambda span: span.start):
        if not joined or span.start >= joined[-1].end:
            joined.append(span)
            longest = 0
        kind = span.kind if span.end - span.start > longest else joined[-1].kind
        joined[-1] = Span(joined[-1].start, max(joined[-1].end, span.end), kind)
        longest = max(longest, span.end - span.start)
    return joined


def _find_all(text: str, value: str) -> Iterator[tuple[int, int]]:
    at = text.find(value) if value else -1
    while at >= 0:
        yield at, at + len(value)
        at = text.find(value, at + 1)
