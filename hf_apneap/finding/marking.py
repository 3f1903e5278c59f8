"""From what was found, what the user lists and what the user keeps, to each row's spans."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from hf_apneap.data.document import Document, Mark
from hf_apneap.data.layouts import texts_of
from hf_apneap.data.records import Record
from hf_apneap.data.subjects import subject_of
from hf_apneap.finding import rules
from hf_apneap.finding.dictation import spelt_letters
from hf_apneap.finding.finds import Finds, Found, by_rules
from hf_apneap.finding.index import Index, Value, key_of
from hf_apneap.finding.kinds import KINDS
from hf_apneap.finding.kinds.detection import without_overlaps
from hf_apneap.finding.kinds.labels import kind_of
from hf_apneap.finding.kinds.text import bare_text, contains, words
from hf_apneap.finding.memory import told_from_memory
from hf_apneap.finding.names import PARTICLES, WORD

_NEAR = 300  # characters, within which a value that many people have is the named person's
_PUBLIC = "public"  # the key of a public person's name


class Marker:
    """Marks row after row. Without `finds`, it goes by the rules alone, and so finds few names.

    Args:
        finds: What a search of the corpus found.
        private: What is private on the user's word. It wins over everything that keeps a value.
        keep: What is nobody's secret on the user's word.
        keep_is_whole: Whether nothing else is kept. Otherwise so are toll-free numbers, role mailboxes and
            the values in the shared system prompt.
    """

    def __init__(
        self,
        finds: Finds | None = None,
        private: Iterable[Value] = (),
        keep: Iterable[str] = (),
        *,
        region: str = "US",
        keep_is_whole: bool = False,
    ) -> None:
        private, kept = list(private), [Value.of(text, kind_of(text), region) for text in keep]
        self._finds, self._region, self._keep_is_whole = finds, region, keep_is_whole
        self._private, self._keep = Index(private, region), Index(kept, region)
        self._insisted = {value.key for value in private}
        self._kept_texts = {bare_text(value.text) for value in kept} | {value.key for value in kept}

    def mark(self, document: Document) -> Document:
        """Gives the row with its spans, what is kept in it, and its turns from memory."""
        found = (
            self._finds.of(document)
            if self._finds
            else by_rules(rules.read(document.turns, self._region, {}))
        )
        listed = [*self._labelled(document), *_matches(self._private, document)]
        spread = _matches(self._finds.spreading, document) if self._finds else ()
        public = [Mark(*place)._replace(key=_PUBLIC) for place in found.public]
        sure = [*listed, *self._keyed(document, found.sure), *public, *spread]
        if not sure:
            return document
        allowed = list(_matches(self._keep, document))
        private, kept = self._sorted_out(document, apart([*sure, *allowed]), allowed)
        if any(document.turns[mark.turn]["role"] != "system" for mark in private):
            private, kept = self._sorted_out(
                document, apart([*private, *kept, *self._unsure(document, found, kept)]), allowed
            )
        facts = [mark._replace(fact=True) for mark in self._keyed(document, found.facts)] if private else []
        document = replace(document, spans=apart(private + facts), kept=kept)
        values = RowValues(document, self._region)
        again = [mark for at, turn in enumerate(document.turns) for mark in values.marks(turn["content"], at)]
        document = replace(document, spans=again, kept=[mark for mark in kept if mark.key != _PUBLIC])
        return replace(document, telling=told_from_memory(document, self._insisted))

    def mark_record(self, record: Record) -> Document:
        """Marks a record's secret, its subject's name, and any other value in its text."""
        document = replace(Document.of(record.messages or record.text), row=record.row)
        kind = record.kind if record.kind in KINDS else "other"
        own = Mark(
            record.message_index, record.start, record.end, kind, key_of(record.secret, kind, self._region)
        )
        subject = subject_of(record)
        named = _matches(Index([Value.of(subject, "name")]), document) if subject else ()
        others = [
            mark
            for mark in apart([*named, *self.mark(document).spans])
            if mark.turn != own.turn or mark.end <= own.start or own.end <= mark.start
        ]
        document = replace(document, spans=sorted([own, *others]))
        return replace(document, telling=told_from_memory(document, {own.key}))

    def _keyed(self, document: Document, places: Sequence[Sequence[Any]]) -> Iterator[Mark]:
        for turn, start, end, kind in places:
            yield Mark(
                turn, start, end, kind, key_of(document.turns[turn]["content"][start:end], kind, self._region)
            )

    def _unsure(self, document: Document, found: Found, kept: Sequence[Mark]) -> list[Mark]:
        """Gives what counts in a personal row. A part of a kept or public name is not somebody else's."""
        spared = {word for mark in kept if mark.kind == "name" for word in words(document.spelling(mark))}
        return [m for m in self._keyed(document, found.unsure) if m.kind != "name" or m.key not in spared]

    def _labelled(self, document: Document) -> Iterator[Mark]:
        """Gives the spans that came with the row, in the turns that hold their texts."""
        texts = texts_of(document.forms[0].body) if document.labelled else []
        for at, spans in document.labelled.items():
            for start, end, kind in spans:
                value = texts[at][start:end]
                for turn, message in enumerate(document.turns):
                    place = start if message["content"] == texts[at] else message["content"].find(value)
                    if place >= 0:
                        yield from self._keyed(document, [(turn, place, place + len(value), kind)])
                        break

    def _sorted_out(
        self, document: Document, marks: list[Mark], allowed: list[Mark]
    ) -> tuple[list[Mark], list[Mark]]:
        """Divides marks into the private ones and the kept ones."""
        places, private, kept = {mark[:3] for mark in allowed}, list[Mark](), list[Mark]()
        surnames = {words(document.spelling(mark))[-1] for mark in marks if mark.kind == "name" and mark.key}
        for mark in marks:
            value = document.spelling(mark)
            is_listed = (
                mark.key == _PUBLIC or mark[:3] in places or {mark.key, bare_text(value)} & self._kept_texts
            )
            is_kept = is_listed or (not self._keep_is_whole and self._is_nobodys(value, mark.kind, surnames))
            (kept if is_kept and mark.key not in self._insisted else private).append(mark)
        return private, kept

    def _is_nobodys(self, value: str, kind: str, surnames: set[str]) -> bool:
        """A mailbox such as info@ is somebody's after all if the domain bears a name of the row."""
        if self._finds and f" {' '.join(words(value))} " in self._finds.shared_system:
            return True
        return KINDS[kind].looks_public(value) and not any(
            len(name) > 3 and name in value.lower() for name in surnames
        )


class RowValues:
    """A marked row's values, to be found again in any text that holds some of the row."""

    def __init__(self, document: Document, region: str = "US") -> None:
        self._own: dict[str, list[Mark]] = {}
        for at, marks in document.by_turn.items():
            self._own.setdefault(document.turns[at]["content"], []).extend(marks)
        values: dict[str, Value] = {}
        # The longest names come first, so that their parts and spellings take their keys.
        for mark in sorted(document.spans, key=lambda mark: -len(mark.key)):
            text = document.spelling(mark)
            if whole := values.get(spelt_letters(text).casefold()):
                mark = mark._replace(key=whole.key)
            for part in [text, *_parts(text)] if mark.kind == "name" else [text]:
                values.setdefault(part.casefold(), Value(part, mark.kind, mark.key, fact=mark.fact))
        for mark in document.kept:
            values.setdefault(document.spelling(mark).casefold(), Value(document.spelling(mark), mark.kind))
        self._values: Mapping[str, Value] = values
        self._index = Index(values.values(), region)

    def in_cell(self, text: str, key: str) -> list[Mark]:
        """Gives the spans of a cell, which the row's turns may have after its key."""
        if (field := f"{key}: {text}") not in self._own:
            return self.marks(text) if len(text) > 3 or not text.isdecimal() else []
        lead = len(field) - len(text)
        return [
            m._replace(start=m.start - lead, end=m.end - lead) for m in self.marks(field) if m.start >= lead
        ]

    def marks(self, text: str, turn: int = 0) -> list[Mark]:
        """Gives the spans of a text, as turn number `turn`. Each value has one kind and key in a row."""
        own = [
            (m.start, m.end, self._values[text[m.start : m.end].casefold()]) for m in self._own.get(text, ())
        ]
        return [
            Mark(turn, start, end, value.kind, value.key, value.fact)
            for start, end, value in without_overlaps([*own, *self._index.find(text)])
            if value.key
        ]


def _parts(name: str) -> list[str]:
    if spelt_letters(name):
        return []
    return [word for word in WORD.findall(name) if len(word) > 1 and word.lower() not in PARTICLES]


def _matches(index: Index, document: Document) -> Iterator[Mark]:
    for at, turn in enumerate(document.turns):
        for start, end, value in index.find(turn["content"]):
            if not value.cue or is_near(value.cue, document, at, start):
                yield Mark(at, start, end, value.kind, value.key)


def is_near(cue: str, document: Document, turn: int, at: int) -> bool:
    """Says whether the cue stands near this place, or in another of the row's turns."""
    texts = [
        m["content"][max(0, at - _NEAR) : at + _NEAR] if n == turn else m["content"]
        for n, m in enumerate(document.turns)
    ]
    return contains("\n".join(texts), cue) and not re.fullmatch(r"\W*", cue)


def apart(marks: Iterable[Mark]) -> list[Mark]:
    """Where marks overlap, keeps the longest, and of equally long ones the first given."""
    by_turn: dict[int, list[tuple[int, int, Mark]]] = {}
    for mark in marks:
        by_turn.setdefault(mark.turn, []).append((mark.start, mark.end, mark))
    return [mark for turn in sorted(by_turn) for *_, mark in without_overlaps(by_turn[turn])]
