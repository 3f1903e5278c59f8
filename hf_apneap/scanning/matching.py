"""Finding requested values in a text, in time that does not grow with the number of requests."""

import logging
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence

from hf_apneap.data.rows import name_rows
from hf_apneap.kinds import KINDS
from hf_apneap.kinds.detection import detect
from hf_apneap.kinds.kind import Span
from hf_apneap.kinds.name import Name
from hf_apneap.kinds.text import TOKEN, plain, words
from hf_apneap.kinds.views import unescaped
from hf_apneap.scanning.requests import Request

logger = logging.getLogger(__name__)

_GAP = re.compile(r"[^\w;:!?]{0,3}|\s{0,20}|_")
_MIN_DIGITS_TO_REGROUP = 6
_NEAR = 300  # characters

Sighting = tuple[int, Span, int]  # a request's index, where its value stands, and in which text of the row


class RequestIndex:
    """Matches runs of whole words against every spelling of every request."""

    def __init__(self, requests: Sequence[Request], region: str) -> None:
        self._requests, self._region = requests, region
        self._canonical = [request.traits.canonical(request.value, region) for request in requests]
        self._by_canonical: dict[str, list[int]] = defaultdict(list)
        self._values: dict[str, set[int]] = defaultdict(set)
        self._names: dict[str, set[int]] = defaultdict(set)
        self._anyones: dict[str, set[int]] = defaultdict(set)  # the values that need no name beside them
        self._openings: set[str] = set()
        if nameless := [r.row for r in requests if r.traits.shared and not r.subject]:
            logger.warning("Requests in %s name no person, so anyone's value matches.", name_rows(nameless))
        for index, request in enumerate(requests):
            self._by_canonical[self._canonical[index]].append(index)
            for spelling in request.traits.spellings(request.value, region):
                for table in [self._values, *[self._anyones] * (not self._needs_name(index))]:
                    self._add(table, spelling, index, regroup=request.traits.grouped)
            if self._needs_name(index):
                names = Name().spellings(request.subject or "", region)
                for name in [*names, *(name.partition(",")[0] for name in names)]:
                    self._add(self._names, name, index, regroup=False)

    def find(self, texts: Sequence[str]) -> list[Sighting]:
        """The requested values in one row: a text, or the messages of a conversation."""
        sightings: list[Sighting] = []
        named: dict[int, list[int]] = defaultdict(list)
        offsets, phrases = [0], []
        for position, text in enumerate(texts):
            # What is found by a cue has uncertain edges, and must not hide a request that lies within it.
            detected = [span for span in detect(text, region=self._region) if not KINDS[span.kind].cued]
            for span in detected:
                known = KINDS[span.kind].canonical(text[span.start : span.end], self._region)
                sightings += [(index, span, position) for index in self._by_canonical.get(known, [])]
            text = unescaped(text)
            for key, start, end in self._phrases(text):
                # A family name alone is often an ordinary word too.
                if " " in key or not text[start].islower():
                    for index in self._names.get(key, ()):
                        named[index].append(offsets[-1] + start)
                phrases += [(key, position, text, start, end, detected)] * (key in self._values)
            offsets.append(offsets[-1] + len(text))
        for key, position, text, start, end, detected in phrases:
            # Thousands may have asked about one illness, so only those who are named here are tried.
            for index in self._anyones.get(key, set()) | self._values[key].intersection(named):
                if span_ := self._literal(index, text, start, end, detected):
                    sightings.append((index, span_, position))
        return [
            (index, span._replace(kind=self._requests[index].kind), position)
            for index, span, position in sorted(sightings, key=lambda s: (s[2], s[1].start, -s[1].end))
            if not self._needs_name(index) or _is_near(named.get(index, []), offsets[position] + span.start)
        ]

    def _needs_name(self, index: int) -> bool:
        return self._requests[index].traits.shared and bool(self._requests[index].subject)

    def _add(self, table: dict[str, set[int]], spelling: str, index: int, *, regroup: bool) -> None:
        """Long numbers are grouped in many ways, so their key has no spaces, and starts with a mark."""
        parts = words(spelling)
        if regroup and sum(map(str.isdigit, spelling)) >= _MIN_DIGITS_TO_REGROUP:
            key = "#" + "".join(parts)
            self._openings.update(key[:length] for length in range(2, len(key) + 1))
        else:
            key = " ".join(parts)
            self._openings.update(" ".join(parts[:length]) for length in range(1, len(parts) + 1))
        table[key].add(index)

    def _phrases(self, text: str) -> Iterator[tuple[str, int, int]]:
        """Each run of tokens that some key begins with."""
        tokens = list(TOKEN.finditer(text))
        folded = [plain(token[0]) for token in tokens]
        for first, word in enumerate(folded):
            for key, joiner in ((word, " "), ("#" + word, "")):
                last = first
                while key in self._openings:
                    yield key, tokens[first].start(), tokens[last].end()
                    last += 1
                    if last == len(tokens) or not _GAP.fullmatch(
                        text, tokens[last - 1].end(), tokens[last].start()
                    ):
                        break
                    key += joiner + folded[last]

    def _literal(self, index: int, text: str, start: int, end: int, detected: list[Span]) -> Span | None:
        """The whole match, unless it is a piece of some other value."""
        request = self._requests[index]
        if request.traits.punctuated:
            tokens = list(TOKEN.finditer(request.value))
            start, end = max(0, start - tokens[0].start()), end + len(request.value) - tokens[-1].end()
            if request.traits.canonical(text[start:end], self._region) != self._canonical[index]:
                return None
        before = bisect_left(detected, (start + 1,)) - 1
        inside = before >= 0 and detected[before].end >= end and detected[before][:2] != (start, end)
        fraction = re.search(r"\d[.,]\Z", text[max(0, start - 2) : start]) and text[start].isdigit()
        if end - start < 5 and (fraction or re.match(r"\d[.,]\d", text[end - 1 : end + 2])):
            return None
        match = Span(start, end, request.kind)
        return request.traits.widen(text, match, detected[before] if inside else None, request.value)


def _is_near(names: list[int], at: int) -> bool:
    following = bisect_left(names, at - _NEAR)
    return following < len(names) and names[following] <= at + _NEAR
