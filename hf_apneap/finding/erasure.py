"""Erasure requests against a corpus: what each stands for, and which rows are about the person."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from hf_apneap.data.corpus import Corpus
from hf_apneap.data.document import Document, Mark
from hf_apneap.finding.index import Index, Value
from hf_apneap.finding.kinds import KINDS
from hf_apneap.finding.kinds.kind import Span
from hf_apneap.finding.kinds.text import bare_text
from hf_apneap.finding.marking import Marker, is_near
from hf_apneap.finding.namesakes import Rows, doubts
from hf_apneap.finding.naming import Names, name_parts
from hf_apneap.finding.requests import Request, Requests
from hf_apneap.finding.search import Search
from hf_apneap.finding.tickets import Place, Ticket

_FEW = 3  # people. A row that names more, such as a staff list, is about none of them.


@dataclass(repr=False)
class _Person:
    request: Request
    spellings: dict[str, None] = field(default_factory=dict)
    values: dict[tuple[str, str], str] = field(default_factory=dict)  # a spelling for each kind and key
    rows: Rows = field(default_factory=dict)
    in_full: set[Place] = field(default_factory=set)
    middles: set[str] = field(default_factory=set)

    def requests(self) -> list[Request]:
        """Gives one for the name in each spelling, and one for each value."""
        given = self.request.value
        written = next((name for name in self.spellings if name_parts(name) == name_parts(given)), given)
        own = replace(self.request, value=written, kind="name", subject=self.request.subject or written)
        usual = set(map(bare_text, KINDS["name"].spellings(written, "US")))
        others = {bare_text(name): name for name in self.spellings if bare_text(name) not in usual}
        return [
            own,
            *(replace(own, value=name) for name in others.values()),
            *(replace(own, value=text, kind=kind) for (kind, _), text in self.values.items()),
        ]


class Erasure:
    """Follows each request through the corpus.

    Attributes:
        listed: The requests. A name has become that person's spellings and values.
        values: The same, as what a `Marker` must treat as private.
        about: The rows that are about somebody who asked, by their `place`.
    """

    def __init__(
        self, requests: Requests, corpus: Corpus | None, search: Search, keep: Sequence[str] = ()
    ) -> None:
        self.unread, self.about = requests.unread, set[tuple[int | None, ...]]()
        self._region, self._tickets = search.region, defaultdict[str, Ticket](Ticket)
        for request in requests.listed:
            ticket = self._ticket(request)
            ticket.labels += [] if request.label in ticket.labels else [request.label]
            ticket.asked.append(request.kind)
            ticket.is_unread |= request.is_partial
        self.listed = [r for r in requests.listed if corpus is None or r.kind != "name"]
        given = {(request.label, self._value(request).key) for request in self.listed}
        if corpus is not None:
            for person in self._people([r for r in requests.listed if r.kind == "name"], corpus, search):
                self.listed += [r for r in person.requests() if (r.label, self._value(r).key) not in given]
                ticket = self._ticket(person.request)
                ticket.doubts += doubts(person.rows, person.in_full, person.middles)
                ticket.places.update(person.rows)
                ticket.found += ["name"] if person.rows else []
        self.values = list(map(self._value, self.listed))
        self._requests = defaultdict[Value, list[int]](list)
        for number, value in enumerate(self.values):
            self._requests[value].append(number)
        self._index = Index(self.values, self._region)
        if corpus is not None:
            self._locate(corpus, set(map(bare_text, keep)))

    @property
    def tickets(self) -> list[Ticket]:
        return list(self._tickets.values())

    def sightings(self, document: Document) -> Iterator[tuple[int, Mark]]:
        """Gives each place where something of `listed` stands, after its index in that list."""
        for at, turn in enumerate(document.turns):
            for start, end, value in sorted(
                self._index.find(turn["content"]), key=lambda m: (m.start, -m.end)
            ):
                if not value.cue or is_near(value.cue, document, at, start):
                    yield from (
                        (n, Mark(at, start, end, value.kind, value.key)) for n in self._requests[value]
                    )

    def _value(self, request: Request) -> Value:
        return Value.owned(request.value, request.kind, request.subject, self._region)

    def _ticket(self, request: Request) -> Ticket:
        return self._tickets[f"#{request.ticket}" if request.ticket else request.label]

    def _people(self, asked: Sequence[Request], corpus: Corpus, search: Search) -> list[_Person]:
        """Finds the rows that name these people, and what in them is theirs."""
        people, names = list(map(_Person, asked)), Names([request.value for request in asked])

        parts = {part for request in asked for part in name_parts(request.value)}

        def named(text: str) -> list[Span]:
            """A cell that is one part of a name counts too, since the row as a whole names the person."""
            key, _, cell = text.partition(": ")
            if 0 < len(cell) < 40 and set(name_parts(cell) or [""]) <= parts:
                return [Span(len(key) + 2, len(text), "name")]
            return [Span(naming.start, naming.end, "name") for naming in names.find(text)]

        rows = [document for document in corpus if any(names.find(_in_a_line(document)))] if asked else []
        marker = Marker(search.among(rows, named) if rows else None, region=self._region)
        for document in map(marker.mark, rows):
            place, line, in_full = (document.file, document.row), _in_a_line(document), set[int]()
            for naming in names.find(line):
                person = people[naming.person]
                person.rows.setdefault(place, set())
                person.middles |= set(naming.middle[:1])
                in_full |= {naming.person} if naming.full else set()
                if not re.match(r"[\w.]*@", line[naming.end : naming.end + 32]):  # A mailbox is a value.
                    person.spellings[line[naming.start : naming.end]] = None
            for number in in_full:
                people[number].in_full.add(place)
            subjects = set[int]()
            for number, mark in _owned(document, names, {naming.person for naming in names.find(line)}):
                if mark.kind != "name":
                    people[number].values.setdefault((mark.kind, mark.key), document.spelling(mark))
                    people[number].rows[place].add((mark.kind, mark.key))
                role = document.turns[mark.turn]["role"]
                if role != "system" and (role != "assistant" or mark.kind != "name"):
                    subjects.add(number)
            full_names = {mark.key for mark in document.spans if mark.kind == "name" and " " in mark.key}
            if subjects & in_full and len(full_names) <= _FEW:
                self.about.add(document.place)
        return people

    def _locate(self, corpus: Corpus, kept: set[str]) -> None:
        for document in corpus:
            for number, mark in self.sightings(document):
                request = self.listed[number]
                ticket = self._ticket(request)
                ticket.places.add((document.file, document.row))
                ticket.found += [] if request.kind in ticket.found else [request.kind]
                ticket.is_kept |= bare_text(document.spelling(mark)) in kept


def _in_a_line(document: Document) -> str:
    """Gives all of a row's text. Its other cells stand in a line, since a name may be in two columns."""
    turns = [turn["content"] for turn in document.turns if turn["role"] != "field"]
    cells = (turn["content"].split(": ", 1)[-1] for turn in document.turns if turn["role"] == "field")
    return "\n;\n".join([*turns, " ".join(cells)])


def _owned(document: Document, names: Names, in_row: set[int]) -> Iterator[tuple[int, Mark]]:
    """Gives each mark with the requester whose it is.

    A value is that of the last person named before it, and of the last whom its own speaker has named. One
    in a system prompt is the firm's, unless the prompt names somebody.
    """
    whose = defaultdict[str, set[int]](set)
    for at, marks in document.by_turn.items():
        namings = list(names.find(document.turns[at]["content"]))
        for mark in marks:
            whose[mark.key] |= {n.person for n in namings if n.start < mark.end and mark.start < n.end}
    named = [mark for mark in document.spans if mark.kind == "name"]
    if not any(whose[mark.key] for mark in named):  # as where the name is in two columns
        for mark in named:
            whose[mark.key] |= {n for n in in_row if names.has_part(n, document.spelling(mark))}
    last: dict[str | None, Mark] = {None: named[0]} if named else {}
    recalled = set(document.recalled)
    for mark in document.spans:
        role = document.turns[mark.turn]["role"]
        if mark.kind == "name":
            last |= {None: mark, role: mark}
            owners = whose[mark.key]
        elif mark in recalled:
            near = [last[side] for side in ([role] if role == "system" else [None, role]) if side in last]
            owners = whose[mark.key].union(*(whose[name.key] for name in near))
        else:
            continue
        yield from ((person, mark) for person in sorted(owners))
