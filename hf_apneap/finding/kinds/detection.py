"""Finding personal data in text by its form.

Every repeat in the kinds' patterns is bounded or anchored, which keeps detection linear in the text.
"""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from operator import itemgetter
from typing import Any, TypeVar

from hf_apneap.finding.kinds import KINDS
from hf_apneap.finding.kinds.kind import Span
from hf_apneap.finding.kinds.phone import check_region
from hf_apneap.finding.kinds.views import readable

Stretch = TypeVar("Stretch", bound=tuple[Any, ...])  # which begins with a start and an end

_SEPARATORS = " \t\u00a0\u202f().\\-/\u2010-\u2015"
_ASKED = 120  # characters
_DIGIT_RUN = re.compile(rf"\d(?:[{_SEPARATORS}]{{0,4}}\d){{3,200}}")


def detect(
    text: str,
    *,
    region: str = "US",
    patterns: Mapping[str, str | re.Pattern[str]] | None = None,
    asked: str = "",
) -> list[Span]:
    """The personal data in `text`, in order and without overlaps.

    `region` says whose phone and identity numbers to expect, as in `US` or `US,DE`. `patterns` maps a kind
    to a regular expression of the caller's own; its group named `secret`, if it has one, marks the value.
    `asked` is the turn that the text answers, which can say that a date is a birth date.
    """
    region, lead = check_region(region), asked and asked[-_ASKED:] + "\n"
    view = readable(lead + text)
    spans = [span for kind in KINDS.values() for span in kind.detect(view, region)]
    for run in _DIGIT_RUN.finditer(view):
        spans += _numbers(view, run.start(), run.end(), region)
    order = {name: (kind.loose, place) for place, (name, kind) in enumerate(KINDS.items())}
    spans.sort(key=lambda span: order[span.kind])
    found = [
        Span(span.start - len(lead), span.end - len(lead), span.kind)
        for span in (KINDS[span.kind].in_context(view, span) for span in spans)
        if span and span.start >= len(lead)
    ]
    return without_overlaps([*_custom(text, patterns or {}), *found])


def without_overlaps(spans: Iterable[Stretch]) -> list[Stretch]:
    """Where spans overlap keep the longest, and of equally long ones the first given."""
    kept: list[Stretch] = []
    for span in sorted(spans, key=lambda span: span[0] - span[1]):
        at = bisect_left(kept, span[0], key=itemgetter(0))
        if (at == 0 or kept[at - 1][1] <= span[0]) and (at == len(kept) or span[1] <= kept[at][0]):
            kept.insert(at, span)
    return kept


def _custom(text: str, patterns: Mapping[str, str | re.Pattern[str]]) -> Iterator[Span]:
    for kind, pattern in patterns.items():
        for match in re.finditer(pattern, text):
            start, end = match.span("secret" if "secret" in match.re.groupindex else 0)
            if start < end:
                yield Span(start, end, kind)


def _numbers(text: str, start: int, end: int, region: str) -> list[Span]:
    """What a run of digits and separators holds. The loose kinds get what the others leave."""
    if end - start < 7:
        return []
    for _ in range(3):
        if start and text[start - 1] in "+(":
            start -= 1
    return [
        Span(start + span.start, start + span.end, span.kind) for span in _read_run(text[start:end], region)
    ]


def _read_run(run: str, region: str) -> list[Span]:
    spans = [span for kind in KINDS.values() if not kind.loose for span in kind.detect_in_digits(run, region)]
    for span in spans:
        run = run[: span.start] + ";" * (span.end - span.start) + run[span.end :]
    return spans + [
        span for kind in KINDS.values() if kind.loose for span in kind.detect_in_digits(run, region)
    ]
