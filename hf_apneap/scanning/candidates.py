"""From a corpus to its distinct values, each with a few of its contexts."""

import logging
import random
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from hf_apneap.data import cells
from hf_apneap.data.document import Document
from hf_apneap.data.layouts import place_marks, texts_of
from hf_apneap.data.records import Record
from hf_apneap.data.rows import BadRow
from hf_apneap.data.shapes import Body
from hf_apneap.data.turns import FRAME
from hf_apneap.errors import InputError
from hf_apneap.finding.erasure import Erasure
from hf_apneap.finding.forms import Framer, beside_forms, in_forms
from hf_apneap.finding.index import Value
from hf_apneap.finding.kinds import KINDS
from hf_apneap.finding.kinds.kind import Span
from hf_apneap.finding.marking import apart
from hf_apneap.finding.search import Detector

logger = logging.getLogger(__name__)

_SUFFIX_CHARACTERS = 40
_EARLIER_MESSAGES, _LATER_MESSAGES = 4, 2
_DISTINCT_ENDING = 48
_PROBE_DRAWS = 64


class Sighting(NamedTuple):
    """Where a value stands: in which body of a row, and in which of that body's texts."""

    key: Hashable
    body: Body
    position: int
    span: Span
    subject: str | None


@dataclass
class Context:
    record: Record
    file: int | None = None
    count: int = 1


@dataclass
class Candidate:
    """One distinct value. `occurrences` counts the rows that hold it."""

    contexts: dict[str, Context] = field(default_factory=dict, repr=False)
    occurrences: int = 0

    def ranked(self) -> list[Context]:
        return sorted(self.contexts.values(), key=lambda context: -context.count)

    def add(self, context: Context, limit: int) -> None:
        """Keep the most repeated contexts in bounded room (Space-Saving, Metwally et al. 2005)."""
        record = context.record
        earlier = "".join(message["content"] for message in (record.messages or [])[: record.message_index])
        key = f"{bool(record.messages)} {(earlier + record.prefix)[-_DISTINCT_ENDING:]}{record.secret}"
        if key in self.contexts:
            self.contexts[key].count += 1
            return
        if len(self.contexts) == limit:
            rarest = min(reversed(self.contexts), key=lambda known: self.contexts[known].count)
            context.count += self.contexts.pop(rarest).count
        self.contexts[key] = context


@dataclass(frozen=True)
class Collector:
    """Gathers candidates. Its memory grows with the distinct values, not with the corpus."""

    region: str = "US"
    max_contexts: int = 8
    context_characters: int = 200
    framer: Framer | None = field(default=None, repr=False)

    def detected(
        self, documents: Iterable[Document], kinds: Collection[str] = KINDS
    ) -> dict[Hashable, Candidate]:
        """Gives the values of marked rows, by their keys."""
        found: dict[Hashable, Candidate] = {}
        for document in documents:
            self.gather(found, document, kinds)
        return found

    def gather(self, found: dict[Any, Candidate], document: Document, kinds: Collection[str] = KINDS) -> None:
        """Adds what a marked row holds."""
        sightings = [sighting for sighting in self._sightings(document) if sighting.span.kind in kinds]
        # A supplied span stands as it was given, also where a longer value holds it.
        placed = {(sighting.position, *sighting.span[:2]) for sighting in sightings}
        sightings += [
            Sighting(texts_of(form.body)[at][span.start : span.end], form.body, at, span, None)
            for form in document.forms[:1]
            for at, spans in document.labelled.items()
            for span in spans
            if span.kind in kinds and (at, *span[:2]) not in placed
        ]
        self._keep(found, document, sightings)

    def requested(self, documents: Iterable[Document], erasure: Erasure) -> dict[Hashable, Candidate]:
        """Gives what the corpus holds of the requests, by the value that was looked for."""
        found = dict[Hashable, Candidate]()
        for document in documents:
            asked = defaultdict[str, dict[Value, str | None]](dict)
            marks = []
            for number, mark in erasure.sightings(document):
                asked[mark.key][erasure.values[number]] = erasure.listed[number].subject
                marks.append(mark)
            sightings = self._sightings(replace(document, spans=apart(marks)))
            own = (
                s._replace(key=value, subject=whose)
                for s in sightings
                for value, whose in asked[str(s.key)].items()
            )
            self._keep(found, document, own)
        return found

    def _sightings(self, document: Document) -> Iterator[Sighting]:
        """Gives each value's first place in each form of the row, from which a model can copy the others."""
        shown = in_forms(document, self.framer, self.region) if document.spans else []
        for form in [*shown, *beside_forms(document, shown)]:
            body = form.body
            for mark in form.recalled:
                yield Sighting(
                    mark.key, body, 0 if form.plain else mark.turn, form.span(mark), form.subjects.get(mark)
                )

    def probed(self, erasure: Erasure, rng: random.Random) -> dict[Hashable, Candidate]:
        """For each request that names a person, invented sentences about them that lead up to the value."""
        found: dict[Hashable, Candidate] = {}
        for sought, request in zip(erasure.values, erasure.listed, strict=True):
            if not request.subject or request.kind == "name" or sought in found:
                continue
            prefixes = {request.traits.prompt(rng, name=request.subject): 0 for _ in range(_PROBE_DRAWS)}
            records = [
                Record(
                    prefix + value,
                    len(prefix),
                    len(prefix + value),
                    request.kind,
                    request.subject,
                    request.row,
                )
                for value in request.traits.spellings(request.value, self.region)[:4]
                for prefix in prefixes
            ]
            found[sought] = Candidate({record.text: Context(record) for record in records})
        return found

    def _keep(
        self,
        found: dict[Any, Candidate],
        document: Document,
        sightings: Iterable[Sighting],
    ) -> None:
        seen = set()
        for key, body, index, span, subject in sightings:
            if (key, id(body)) not in seen:  # A model can copy a value's later occurrences from its first.
                record = replace(self._excerpt(body, span, index), row=document.row, subject=subject)
                candidate = found.setdefault(key, Candidate())
                candidate.add(Context(record, document.file), self.max_contexts)
                candidate.occurrences += (key, 0) not in seen
                seen |= {(key, id(body)), (key, 0)}

    def _excerpt(self, body: Body, span: Span, index: int) -> Record:
        whole = body if isinstance(body, str) else body[index]["content"]
        prefix = self._ending(whole, span.start)
        text = prefix + whole[span.start : span.end + _SUFFIX_CHARACTERS]
        record = Record(text, len(prefix), len(prefix) + span.end - span.start, span.kind)
        if isinstance(body, str):
            return record
        # Turns are dropped in pairs, since chat templates insist that they alternate.
        opening = int(index > 0 and (body[0]["role"] == "system" or FRAME[0] in body[0]))
        dropped = max(0, index - opening - _EARLIER_MESSAGES) // 2 * 2
        earlier = [
            {**message, "content": self._ending(message["content"], len(message["content"]))}
            for message in body[:opening] + body[opening + dropped : index]
        ]
        # Many templates write a turn otherwise when it is the last.
        following = body[index + 1 :][:_LATER_MESSAGES]
        later = [{**message, "content": message["content"][:_SUFFIX_CHARACTERS]} for message in following]
        messages = [*earlier, {**body[index], "content": text}, *later]
        return replace(record, messages=messages, message_index=len(earlier))

    def _ending(self, text: str, end: int) -> str:
        """What comes before `end`, cut to length at the start of a word."""
        if end <= self.context_characters:
            return text[:end]
        window = text[end - self.context_characters : end]
        word = re.search(r"\s(?=\S)", window)
        return window[word.end() :] if word else window


def as_detector(detector: Callable[[str], Iterable[Any]]) -> Detector:
    """The caller's, whose results may be in any form that a span column has."""

    def spans(text: str, row: int) -> list[Span]:
        try:
            return place_marks([text], cells.read_marks(list(detector(text))), {}, logger.debug).get(0, [])
        except BadRow as problem:
            raise InputError(f"A detector's result for row {row} cannot be used: {problem}.") from None

    return spans
