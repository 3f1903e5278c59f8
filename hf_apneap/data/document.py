"""A row of a corpus as turns of text, with the places of its identifiers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, groupby
from typing import Any, NamedTuple

from hf_apneap.data.cells import Messages
from hf_apneap.data.records import Record
from hf_apneap.data.shapes import Body, Form
from hf_apneap.finding.kinds.kind import Span
from hf_apneap.finding.kinds.text import words


class Mark(NamedTuple):
    """A span of one turn. `key` is the same for each spelling of a value, and for each part of a name.

    A `fact` is no identifier. It is the telling word of a private statement about a named person, such as
    an illness, by which that statement can be tested. A twin keeps it.
    """

    turn: int
    start: int
    end: int
    kind: str
    key: str = ""
    fact: bool = False


@dataclass(frozen=True, repr=False)
class Document:
    """Every text of a row, each once, and the spans that are personal in them.

    Attributes:
        turns: The row's texts. Beside a chat's roles there are "text", for a passage, and "field", for any
            other cell. An assistant's turn has a `part` if it is a "call" or a "thought".
        spans: The identifiers and facts, in order.
        plain: Whether a model reads the turns run together, with no chat template.
        telling: The turns in which the assistant tells something private from memory.
        kept: Identifiers that are nobody's secret, or that the user keeps.
        doubtful: Stretches that an edit neither removes nor teaches.
        source: The row as it was read, which is number `row` of file number `file`.
        forms: The ways in which a trainer may have shown the row to a model.
        labelled: The spans that came with the row, by the index of their text in the first form.
    """

    turns: Messages
    spans: Sequence[Mark] = ()
    plain: bool = False
    telling: frozenset[int] = frozenset()
    kept: Sequence[Mark] = ()
    doubtful: Sequence[Mark] = ()
    row: int = 0
    file: int | None = None
    sheet: int | None = None
    source: Any = None
    forms: Sequence[Form] = ()
    labelled: Mapping[int, list[Span]] = field(default_factory=dict)

    @classmethod
    def of(cls, body: Body, conversation: Sequence[Mapping[str, str]] = ()) -> "Document":
        """Makes one of a text or a chat. `conversation` shows what in a text was the assistant's."""
        if not isinstance(body, str):
            return cls(body)
        turns: Messages = []
        for turn in conversation:
            if turn["role"] == "assistant" and (said := turn["content"].strip()) and said in body:
                before, _, body = body.partition(said)
                turns += [{"role": "user", "content": before}, {"role": "assistant", "content": said}]
        return cls([*turns, {"role": "user" if turns else "text", "content": body}], plain=True)

    @property
    def place(self) -> tuple[int | None, ...]:
        """Tells the row from every other of its corpus."""
        return self.file, self.sheet, self.row

    @property
    def body(self) -> Body:
        return "".join(turn["content"] for turn in self.turns) if self.plain else self.turns

    @cached_property
    def by_turn(self) -> dict[int, list[Mark]]:
        return {turn: list(marks) for turn, marks in groupby(self.spans, lambda mark: mark.turn)}

    def spelling(self, mark: Mark) -> str:
        return self.turns[mark.turn]["content"][mark.start : mark.end]

    def is_written(self, turn: int) -> bool:
        """Says whether the model was to write this turn, as opposed to a user, a tool or the system."""
        return self.turns[turn]["role"] in ("assistant", "text")

    def as_plain(self) -> "Document":
        """Gives the chat with one turn a line, for a model that has no chat template."""
        return replace(self, turns=[{**t, "content": t["content"] + "\n"} for t in self.turns], plain=True)

    @cached_property
    def recalled(self) -> list[Mark]:
        """The spans whose value stands nowhere earlier, so that a model can have it only from memory."""
        seen, recalled = set[tuple[str, str]](), []
        for mark in self.spans:
            # A surname is not given by the first name.
            parts = {(mark.key, p) for p in (words(self.spelling(mark)) if mark.kind == "name" else [""])}
            if not parts <= seen:
                recalled.append(mark)
            seen |= parts
        return recalled

    @cached_property
    def subjects(self) -> dict[Mark, str]:
        """Whose each span is: the last person who is named before it, or else the first one after."""
        fullest: dict[str, str] = {}
        for mark in self.spans:
            if mark.kind == "name":
                fullest[mark.key] = max(fullest.get(mark.key, ""), self.spelling(mark), key=len)
        subject, subjects = next(iter(fullest.values()), ""), {}
        for mark in self.spans if fullest else ():
            subjects[mark] = subject = fullest[mark.key] if mark.kind == "name" else subject
        return subjects

    def span(self, mark: Mark) -> Span:
        """Says where the mark stands in its text of the `body`."""
        earlier = self._starts[mark.turn] if self.plain else 0
        return Span(earlier + mark.start, earlier + mark.end, mark.kind)

    def record(self, mark: Mark) -> Record:
        subject = self.subjects.get(mark)
        if self.plain:
            return Record(str(self.body), *self.span(mark), subject, self.row)
        text = self.turns[mark.turn]["content"]
        return Record(text, mark.start, mark.end, mark.kind, subject, self.row, self.turns, mark.turn)

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(len(turn["content"]) for turn in self.turns)]
