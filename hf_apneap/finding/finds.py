"""What was found in each row of a corpus, and what of that holds for all its rows."""

import json
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

from hf_apneap.data.document import Document
from hf_apneap.finding.index import Index, Value
from hf_apneap.finding.kinds.text import SHORT, bare_text, words
from hf_apneap.finding.lexicon import is_ordinary
from hf_apneap.finding.rules import Reading

UNREAD_SCRIPT = "row(s) in a script in which the finder cannot tell names"
OTHER_FINDER = "Give a finder that reads it as --ner_model. openai/privacy-filter reads Cyrillic and Greek."
_SHARING = 3  # distinct conversations, at least, for a system prompt to count as shared


class Found(NamedTuple):
    """What was found in one row, as places alone, so that it can be saved. Each is (turn, start, end, kind).

    Attributes:
        sure: Identifiers that make the row personal.
        unsure: Those that count only if it is personal, such as a first name or a bare number.
        public: Names of public people.
        facts: The telling words of private statements.
        unread: Whether some of it is in a script in which the tagger finds no names.
    """

    sure: Sequence[Any] = ()
    unsure: Sequence[Any] = ()
    public: Sequence[Any] = ()
    facts: Sequence[Any] = ()
    unread: bool = False


def by_rules(readings: Sequence[Reading]) -> Found:
    """Gives what the rules found, with no model's help."""
    finds = [(at, find) for at, reading in enumerate(readings) for find in reading.finds]
    sure, unsure = ([(at, *find[:3]) for at, find in finds if find.sure == sort] for sort in (True, False))
    return Found(sure, unsure)


class Finds:
    """Its memory grows with the identifiers, not with the text.

    Attributes:
        public: The names that were left because they are public people's.
        unread: How many rows could not be searched for names.
    """

    def __init__(self, region: str) -> None:
        self.public, self.unread = dict[str, None](), Counter[str]()
        self._region, self._rows = region, dict[tuple[Any, ...], str]()
        self._spreading, self._chats = dict[tuple[str, str], None](), dict[int, int]()
        self._leading, self._lead = "", 0

    def add(self, document: Document, found: Found) -> None:
        if any(found[:4]):
            self._rows[document.place] = json.dumps(found)
        self.unread.update([UNREAD_SCRIPT] if found.unread else [])
        for turn, start, end, kind in found.sure:
            if _could_be_nothing_else(text := document.turns[turn]["content"][start:end], kind):
                self._spreading[text, kind] = None
        self.public |= {document.turns[at]["content"][start:end]: None for at, start, end, _ in found.public}

    def of(self, document: Document) -> Found:
        return Found(*json.loads(self._rows.get(document.place, "[]")))

    @cached_property
    def spreading(self) -> Index:
        """The full names and long numbers, which count also in rows where they were not found."""
        return Index((Value.of(text, kind, self._region) for text, kind in self._spreading), self._region)

    @cached_property
    def people(self) -> set[str]:
        """The keys of the full names, none of which may be used as a stand-in."""
        return {Value.of(text, kind).key for text, kind in self._spreading if kind == "name"}

    @cached_property
    def shared_system(self) -> str:
        """The words of the system prompt that most distinct conversations open with, between spaces."""
        count = sum(system == hash(self._leading) for system in self._chats.values())
        is_shared = self._leading and count >= _SHARING and 2 * count > len(self._chats)
        return f" {' '.join(words(self._leading))} " if is_shared else ""

    def count_system_prompt(self, document: Document) -> None:
        """Keeps the one prompt that could have a majority (Boyer and Moore's vote)."""
        opening = document.turns[0] if document.turns else {"role": "text"}
        chat = hash(tuple(turn["content"] for turn in document.turns if turn["role"] != "field"))
        if opening["role"] in ("text", "field") or chat in self._chats:
            return
        system = opening["content"] if opening["role"] == "system" else ""
        self._chats[chat] = hash(system)
        self._leading = self._leading if self._lead else system
        self._lead += 1 if system == self._leading else -1


def _could_be_nothing_else(text: str, kind: str) -> bool:
    if kind == "name":
        parts = [part for part in words(text) if len(part) > 1]
        return len(parts) > 1 and not all(map(is_ordinary, parts))
    is_long = (
        len(bare_text(text)) >= SHORT and sum(map(str.isdecimal, text)) >= 2 and not text.endswith("000")
    )
    return is_long and kind in ("phone", "card", "id", "order", "key")
