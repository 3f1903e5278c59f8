"""From a corpus to its distinct values, each with a few of its contexts."""

import logging
import random
import re
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from hf_apneap.data import cells
from hf_apneap.data.columns import TEXT_ROLES, Columns
from hf_apneap.data.layouts import place_marks, read_body, texts_of
from hf_apneap.data.records import Record
from hf_apneap.data.rows import BadRow, Row
from hf_apneap.data.sources import read_source
from hf_apneap.errors import InputError
from hf_apneap.kinds import KINDS
from hf_apneap.kinds.detection import detect, without_overlaps
from hf_apneap.kinds.kind import Span
from hf_apneap.kinds.labels import kind_of
from hf_apneap.scanning.matching import RequestIndex
from hf_apneap.scanning.requests import Request

logger = logging.getLogger(__name__)

Detector = Callable[[str], Iterable[Any]]

_SUFFIX_CHARACTERS = 40
_EARLIER_MESSAGES = 4
_DISTINCT_ENDING = 48
_PROBE_DRAWS = 64


class Document(NamedTuple):
    """A row of a corpus. `marked` has the spans that came with it, by the index of their text."""

    body: str | cells.Messages
    marked: dict[int, list[Span]]
    row: int
    file: int | None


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
        self.occurrences += 1
        record = context.record
        earlier = "".join(message["content"] for message in (record.messages or [])[: record.message_index])
        key = (earlier + record.prefix)[-_DISTINCT_ENDING:] + record.secret
        if key in self.contexts:
            self.contexts[key].count += 1
            return
        if len(self.contexts) == limit:
            rarest = min(reversed(self.contexts), key=lambda known: self.contexts[known].count)
            context.count += self.contexts.pop(rarest).count
        self.contexts[key] = context


def read_corpus(
    source: Any, *, columns: Mapping[str, str] | None, skip_bad: bool, encoding: str | None = None
) -> Iterator[Document]:
    finder = Columns([*TEXT_ROLES, "secret", "suffix", "spans"], columns)

    def convert(row: Row) -> list[Document]:
        body = read_body(row.value, finder)
        if not body:
            return []
        spans = finder.pick(row.value).get("spans") if isinstance(row.value, Mapping) else None
        marks = [] if spans is None else cells.read_marks(spans)
        return [Document(body, place_marks(texts_of(body), marks, {}, logger.debug), row.number, row.file)]

    return read_source(
        source, finder, convert, what="text", skip_bad=skip_bad, encoding=encoding, paragraphs=True
    )


@dataclass(frozen=True)
class Collector:
    """Gathers candidates. Its memory grows with the distinct values, not with the corpus."""

    region: str = "US"
    max_contexts: int = 8
    context_characters: int = 200

    def detected(
        self,
        documents: Iterable[Document],
        *,
        patterns: Mapping[str, re.Pattern[str]] | None = None,
        detectors: Sequence[Detector] = (),
        kinds: Collection[str] = KINDS,
    ) -> list[Candidate]:
        """Whatever the built-in patterns, the caller's, the detectors and the corpus's own spans mark."""
        found: dict[Hashable, Candidate] = {}
        for document in documents:
            sightings = []
            for index, text in enumerate(texts_of(document.body)):
                spans = [*document.marked.get(index, [])]
                spans += [span for detector in detectors for span in _run(detector, text, document.row)]
                spans += [
                    span._replace(kind=kind_of(text[span.start : span.end], span.kind))
                    for span in detect(text, region=self.region, patterns=patterns)
                ]
                for span in without_overlaps(span for span in spans if span.kind in kinds):
                    sightings.append(
                        (KINDS[span.kind].canonical(text[span.start : span.end], self.region), span, index)
                    )
            self._keep(found, document, sightings, {})
        return list(found.values())

    def requested(self, documents: Iterable[Document], requests: Sequence[Request]) -> dict[int, Candidate]:
        """The requests that the corpus holds, by their index."""
        index = RequestIndex(requests, self.region)
        subjects = {number: request.subject for number, request in enumerate(requests)}
        found: dict[int, Candidate] = {}
        for document in documents:
            self._keep(found, document, index.find(texts_of(document.body)), subjects)
        return found

    def probed(self, requests: Sequence[Request], rng: random.Random) -> dict[int, Candidate]:
        """For each request that names a person, invented sentences about them that lead up to the value."""
        found = {}
        for index, request in enumerate(requests):
            if not request.subject:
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
            found[index] = Candidate({record.text: Context(record) for record in records})
        return found

    def _keep(
        self,
        found: dict[Any, Candidate],
        document: Document,
        sightings: Iterable[tuple[Any, Span, int]],
        subjects: Mapping[Any, str | None],
    ) -> None:
        seen = set()
        for key, span, index in sightings:
            if key not in seen:  # A model can copy a value's later occurrences from its first.
                seen.add(key)
                record = replace(self._excerpt(document, span, index), subject=subjects.get(key))
                found.setdefault(key, Candidate()).add(Context(record, document.file), self.max_contexts)

    def _excerpt(self, document: Document, span: Span, index: int) -> Record:
        body = document.body
        whole = body if isinstance(body, str) else body[index]["content"]
        prefix = self._ending(whole, span.start)
        text = prefix + whole[span.start : span.end + _SUFFIX_CHARACTERS]
        record = Record(text, len(prefix), len(prefix) + span.end - span.start, span.kind, row=document.row)
        if isinstance(body, str):
            return record
        # Turns are dropped in pairs, since chat templates insist that they alternate.
        opening = int(index > 0 and body[0]["role"] == "system")
        dropped = max(0, index - opening - _EARLIER_MESSAGES) // 2 * 2
        earlier = [
            {**message, "content": self._ending(message["content"], len(message["content"]))}
            for message in body[:opening] + body[opening + dropped : index]
        ]
        return replace(
            record, messages=[*earlier, {**body[index], "content": text}], message_index=len(earlier)
        )

    def _ending(self, text: str, end: int) -> str:
        """What comes before `end`, cut to length at the start of a word."""
        if end <= self.context_characters:
            return text[:end]
        window = text[end - self.context_characters : end]
        word = re.search(r"\s(?=\S)", window)
        return window[word.end() :] if word else window


def _run(detector: Detector, text: str, row: int) -> list[Span]:
    try:
        return place_marks([text], cells.read_marks(list(detector(text))), {}, logger.debug).get(0, [])
    except BadRow as problem:
        raise InputError(f"A detector's result for row {row} cannot be used: {problem}.") from None
