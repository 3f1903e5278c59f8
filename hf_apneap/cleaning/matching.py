"""Finding requested values in a text, in time that does not grow with the number of requests."""

import logging
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence

from hf_apneap.cleaning.requests import Request
from hf_apneap.data.corpus import Document
from hf_apneap.data.layouts import texts_of
from hf_apneap.data.rows import name_rows
from hf_apneap.data.shapes import Body
from hf_apneap.kinds import KINDS
from hf_apneap.kinds.detection import detect
from hf_apneap.kinds.kind import Span
from hf_apneap.kinds.name import Name
from hf_apneap.kinds.text import TOKEN, plain, words
from hf_apneap.kinds.views import unescaped

logger = logging.getLogger(__name__)

_GAP = re.compile(r"[^\w;:!?]{0,3}|\s{0,20}|_")
_MIN_DIGITS_TO_REGROUP = 6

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
        aliases = defaultdict[str | None, list[str]](list)
        for request in requests:
            aliases[request.subject] += [request.value] if request.kind == "name" else []
        for index, request in enumerate(requests):
            self._by_canonical[self._canonical[index]].append(index)
            for spelling in request.traits.spellings(request.value, region):
                for table in [self._values, *[self._anyones] * (not self._needs_name(index))]:
                    self._add(table, spelling, index, regroup=request.traits.grouped)
            if self._needs_name(index):
                own = [request.subject or "", *aliases[request.subject]]
                names = [spelling for name in own for spelling in Name().spellings(name, region)]
                for name in [*names, *(name.partition(",")[0] for name in names)]:
                    self._add(self._names, name, index, regroup=False)

    def in_row(self, document: Document) -> list[tuple[int, Body, int, Span]]:
        """Each request's index, with a body or other string that holds it, which text of that, and where."""
        found = [
            (number, body, position, span)
            for body in [*document.bodies, *document.others]
            for number, span, position in self.find(texts_of(body))
        ]
        # A value and its person's name may stand in different columns, and so may the parts of a name.
        first = texts_of(document.bodies[0]) if document.bodies else []
        for text in (
            ("\n".join([*first, *document.others]), cells_in_a_line(document)) if document.others else ()
        ):
            seen = {number for number, *_ in found}
            found += [
                (number, text, 0, span)
                for number, span, _ in self.find([text])
                if number not in seen and ("\n" in text or span.kind == "name")
            ]
        return found

    def cue(self, index: int) -> str:
        """The family name that a text must hold, for this request's value in it to be that person's."""
        family, comma, _ = (self._requests[index].subject or "").partition(",")
        return (family if comma else family.split()[-1]) if self._needs_name(index) else ""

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
            if self._is_near(index, named.get(index, []), offsets[position] + span.start)
        ]

    def _needs_name(self, index: int) -> bool:
        request = self._requests[index]
        return request.traits.shared and bool(request.subject and request.reach)

    def _is_near(self, index: int, names: list[int], at: int) -> bool:
        reach = self._requests[index].reach or 0
        following = bisect_left(names, at - reach)
        return not self._needs_name(index) or (following < len(names) and names[following] <= at + reach)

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
        if request.kind == "name" and request.value.istitle() and re.fullmatch("[a-z]+", text[start:end]):
            return None  # "Rose" is a name, and "rose" is not.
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


def cells_in_a_line(document: Document) -> str:
    """Its other strings, without their keys."""
    return " ".join(" ".join(text.split(": ", 1)[-1].split()) for text in document.others)
