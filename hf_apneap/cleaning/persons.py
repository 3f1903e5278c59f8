"""From a name alone to that person's spellings and values, and whether two people may have the name."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from hf_apneap.cleaning.marks import Mark, Marked
from hf_apneap.cleaning.matching import cells_in_a_line
from hf_apneap.cleaning.naming import Names, Naming, name_parts
from hf_apneap.cleaning.phrases import Phrase
from hf_apneap.cleaning.requests import Request
from hf_apneap.cleaning.search import Search
from hf_apneap.cleaning.tickets import Place, name_places
from hf_apneap.data.corpus import Corpus
from hf_apneap.data.layouts import texts_of
from hf_apneap.kinds import KINDS
from hf_apneap.kinds.text import words

# The kinds of which most people give just one value.
_ONE_EACH = {"date": "birth date", "place": "address", "phone": "phone number", "email": "email address"}

Value = tuple[str, str]  # a kind and a key
Group = tuple[list[Place], set[Value]]


@dataclass(repr=False)
class Person:
    """`values` has a spelling for each kind and key, and `rows` has those that each row gives."""

    request: Request
    spellings: dict[str, None] = field(default_factory=dict)
    values: dict[Value, str] = field(default_factory=dict)
    rows: dict[Place, set[Value]] = field(default_factory=dict)
    in_full: set[Place] = field(default_factory=set)
    middles: set[str] = field(default_factory=set)

    def requests(self) -> list[Request]:
        """For the name in each spelling, and for each value. An address is theirs wherever it stands."""
        given = self.request.value
        written = next((name for name in self.spellings if name_parts(name) == name_parts(given)), given)
        own = replace(self.request, value=written, kind="name", subject=self.request.subject or written)
        spelt = {tuple(words(name)) for name in KINDS["name"].spellings(written, "US")}
        others = {tuple(words(name)): name for name in self.spellings if tuple(words(name)) not in spelt}
        return [own, *(replace(own, value=name) for name in others.values())] + [
            replace(own, value=value, kind=kind, reach=None if _is_street(kind, value) else math.inf)
            for (kind, _), value in self.values.items()
        ]

    def doubts(self) -> list[str]:
        """Why the rows may be about more than one person, in words that hold no personal data."""
        doubts = ["it stands with different middle names"] if len(self.middles) > 1 else []
        groups = _linked(self.rows)
        for kind, called in _ONE_EACH.items():
            if len(apart := [rows for rows, values in groups if any(k == kind for k, _ in values)]) > 1:
                where = "; ".join(name_places(rows) for rows in apart[:4])
                doubts.append(f"rows with nothing else in common each give another {called} ({where})")
        settled = {row for rows, _ in groups if not self.in_full.isdisjoint(rows) for row in rows}
        if short := self.rows.keys() - settled:
            doubts.append(f"only a part of the name stands in {name_places(short)}")
        return doubts


def find_persons(
    asked: Sequence[Request], documents: Corpus, search: Search, people: Iterable[Phrase] | None
) -> list[Person]:
    """`people` are all those of the corpus. Without them, the finder reads only the rows that matter."""
    persons, names = list(map(Person, asked)), Names([request.value for request in asked])
    rows = []
    for document in documents:
        texts = [*(text for body in document.bodies for text in texts_of(body)), *document.others]
        named = [(n, text) for text in (*texts, cells_in_a_line(document)) for n in names.find(text)]
        if named:
            rows.append((document, {naming.person for naming, _ in named}))
        for naming, text in named:
            person, place = persons[naming.person], (document.file, document.row)
            person.rows[place] = set()
            person.in_full |= {place} if naming.full else set()
            person.middles |= set(naming.middle[:1])
            if not re.match(r"[\w.]*@", text[naming.end :][:32]):  # The mailbox is a value of its own.
                person.spellings[text[naming.start : naming.end]] = None
    if not rows:
        return persons
    private = [Phrase(name, "name") for person in persons for name in person.spellings]
    people = search.people([document for document, _ in rows], None) if people is None else people
    marker = search.marker(documents, private, people)
    for document, in_row in rows:
        for number, found, mark in _owned(marker.mark(document), names, in_row):
            persons[number].values.setdefault((mark.kind, mark.key), found.spelling(mark))
            persons[number].rows[document.file, document.row].add((mark.kind, mark.key))
    return persons


def is_a_name(request: Request, people: Iterable[Phrase] | None) -> bool:
    """So is a bare "Quill, Mira", and a bare line without capitals if the corpus has such a person."""
    if request.kind != "other" or request.subject:
        return request.kind == "name"
    parts = name_parts(request.value)
    known = any(phrase.kind == "name" and name_parts(phrase.value) == parts for phrase in people or ())
    return known or KINDS["name"].resembles(request.value.replace(",", " ", 1))


def _owned(marked: list[Marked], names: Names, in_row: set[int]) -> Iterator[tuple[int, Marked, Mark]]:
    """A value is that of the last person named before it, and of the last whom its own speaker has named.
    In a cell that names nobody, it is that of those whom the row names."""
    for found in marked:
        own = [list(names.find(turn["content"])) for turn in found.turns]
        whose = defaultdict[str, set[int]](set)
        for mark in found.marks:
            whose[mark.key] |= {n.person for n in own[mark.turn] if _overlap(n, mark)}
        named = [mark for mark in found.marks if mark.kind == "name"]
        for mark in (mark for mark in found.listed if mark.kind != "name"):
            role, earlier = found.turns[mark.turn]["role"], [name for name in named if name < mark]
            same = [name for name in earlier if found.turns[name.turn]["role"] == role]
            near = (earlier[-1:] or named[:1]) + same[-1:]
            owners = set().union(whose[mark.key], *(whose[name.key] for name in near)) if near else in_row
            yield from ((person, found, mark) for person in sorted(owners))


def _overlap(naming: Naming, mark: Mark) -> bool:
    return naming.start < mark.end and mark.start < naming.end


def _is_street(kind: str, value: str) -> bool:
    return kind == "place" and bool(re.search(r"\d.* |\D \d", value))


def _linked(rows: dict[Place, set[Value]]) -> list[Group]:
    """The rows in groups that have a value in common."""
    group_of, groups = dict[Value, Group](), dict[int, Group]()
    for place, values in rows.items():
        touched = {id(group_of[value]): group_of[value] for value in values if value in group_of}
        group, *others = sorted([([place], set(values)), *touched.values()], key=lambda g: -len(g[0]))
        for other in others:
            group[0].extend(other[0])
            group[1].update(other[1])
            groups.pop(id(other), None)
        group_of |= dict.fromkeys(group[1], group)
        groups[id(group)] = group
    return sorted(groups.values(), key=lambda group: min(row for _, row in group[0]))
