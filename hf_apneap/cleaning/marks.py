"""A conversation or a passage, with what is private in it marked."""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from hf_apneap.data.cells import Messages
from hf_apneap.data.records import Record
from hf_apneap.data.shapes import Body
from hf_apneap.kinds.kind import Span
from hf_apneap.kinds.text import bare_text, words

_WRITTEN = ("assistant", "text")  # the roles whose words a model is tuned to write
_CODE, _NEAR = 5, 120  # characters
_ASKS_OR_LEADS = re.compile(r"[^.!?\n]*\?|(?: \w{1,4})? \W?\d")
_OPENING = re.compile(r"(?:\A|[.!?:\n。])\s*(?:\S+\s+){0,2}\Z")  # a sentence, by two words at most


class Mark(NamedTuple):
    """`key` is the same for each spelling of a value, and for each part of a name.

    A `rare` mark is words that no detector knows, but that are said of hardly anybody else.
    """

    turn: int
    start: int
    end: int
    kind: str
    key: str
    rare: bool = False


@dataclass(frozen=True)
class Marked:
    """`marks` are in order. A `plain` text is its turns run together, and its own turns have the role "text".

    `doubtful` are stretches that are neither removed nor taught.
    """

    turns: Messages = field(repr=False)
    plain: bool
    marks: list[Mark] = field(default_factory=list, repr=False)
    doubtful: list[Mark] = field(default_factory=list, repr=False)

    @property
    def body(self) -> Body:
        return "".join(turn["content"] for turn in self.turns) if self.plain else self.turns

    @cached_property
    def by_turn(self) -> dict[int, list[Mark]]:
        return {turn: list(marks) for turn, marks in groupby(self.marks, lambda mark: mark.turn)}

    def spelling(self, mark: Mark) -> str:
        return self.turns[mark.turn]["content"][mark.start : mark.end]

    def record(self, mark: Mark, row: int) -> Record:
        subject = self.subject(mark)
        if not self.plain:
            text = self.turns[mark.turn]["content"]
            return Record(text, mark.start, mark.end, mark.kind, subject, row, self.turns, mark.turn)
        return Record(str(self.body), *self.span(mark), subject, row)

    def span(self, mark: Mark) -> Span:
        """Where it stands in its text of the `body`."""
        earlier = sum(len(turn["content"]) for turn in self.turns[: mark.turn]) if self.plain else 0
        return Span(earlier + mark.start, earlier + mark.end, mark.kind)

    def as_plain(self) -> "Marked":
        """For a model that has no chat template: one turn a line."""
        return replace(self, turns=[{**t, "content": t["content"] + "\n"} for t in self.turns], plain=True)

    def is_written(self, turn: int) -> bool:
        """Whether the model was to write this turn, as opposed to a user, a tool or the system."""
        return self.turns[turn]["role"] in _WRITTEN

    @property
    def recalled(self) -> list[Mark]:
        """The marks that stand nowhere earlier, so that a model can have them only from its memory."""
        seen: set[tuple[str, str]] = set()
        recalled = []
        for mark in self.marks:
            # A surname is not given by the first name.
            parts = {
                (mark.key, part) for part in (words(self.spelling(mark)) if mark.kind == "name" else [""])
            }
            if not parts <= seen:
                recalled.append(mark)
            seen |= parts
        return recalled

    @property
    def listed(self) -> list[Mark]:
        """What a reviewer is shown, and a model is tested on. Rare words that are not plainly said of a
        person are removed all the same, but most are typing errors and titles."""
        return [mark for mark in self.recalled if not mark.rare or self._is_said_of_somebody(mark)]

    def _is_said_of_somebody(self, mark: Mark) -> bool:
        """It is a code or a long number, or it follows a sentence's opening name in a statement.

        Words that only lead up to a number, such as "earns", do not count.
        """
        text, value = self.turns[mark.turn]["content"], self.spelling(mark)
        if any(map(str.isdecimal, value)) and len(bare_text(value)) >= _CODE:
            return True
        return not _ASKS_OR_LEADS.match(text, mark.end) and any(
            name.kind == "name"
            and 0 <= mark.start - name.end <= _NEAR
            and _OPENING.search(text[max(0, name.start - _NEAR) : name.start])
            for name in self.by_turn[mark.turn]
        )

    def subject(self, mark: Mark) -> str | None:
        """Whose it is: the last person named before it, or else the first one after."""
        names = [other for other in self.marks if other.kind == "name"]
        if not (near := [other for other in names if other <= mark][-1:] or names[:1]):
            return None
        return max((self.spelling(other) for other in names if other.key == near[0].key), key=len)

    @property
    def telling(self) -> set[int]:
        """The assistant's turns that give a person's details from memory: a value, or else rare words in
        answer to a turn that names the person."""
        named = {mark.turn for mark in self.marks if mark.kind == "name"}
        return {
            mark.turn
            for mark in self.listed
            if self.turns[mark.turn]["role"] == "assistant"
            and mark.kind != "name"
            and (not mark.rare or mark.turn - 1 in named)
        }


def as_turns(body: Body, conversation: Messages | None = None) -> Marked:
    """`conversation` is the same row as turns, which shows what in a plain text was the assistant's."""
    if not isinstance(body, str):
        return Marked(body, False)
    turns: Messages = []
    for turn in conversation or []:
        if turn["role"] == "assistant" and (said := turn["content"].strip()) and said in body:
            before, _, body = body.partition(said)
            turns += [{"role": "user", "content": before}, {"role": "assistant", "content": said}]
    return Marked([*turns, {"role": "user" if conversation else "text", "content": body}], True)
