"""A row of a corpus again, in its own shape, without what is private in it."""

import datetime
import json
import random
import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from hf_apneap.cleaning.marks import Mark, Marked
from hf_apneap.cleaning.matching import RequestIndex
from hf_apneap.cleaning.phrases import Phrase, Phrases
from hf_apneap.cleaning.stand_ins import LEFT_OUT, Fictional, StandIns, name_key, replied, swapped
from hf_apneap.cleaning.wording import CALL, SENTENCE, fluent, proper_nouns, without_idle_words
from hf_apneap.data.corpus import VECTORS, Document, other_strings
from hf_apneap.data.jsonrows import parse_embedded
from hf_apneap.data.layouts import texts_of
from hf_apneap.data.output import row_of
from hf_apneap.data.rows import BadRow, holds_vector, leaves
from hf_apneap.kinds import KINDS
from hf_apneap.kinds.detection import without_overlaps
from hf_apneap.kinds.kind import Span
from hf_apneap.kinds.text import SHORT, TOKEN, bare_text
from hf_apneap.kinds.views import readable

_IDENTIFIER = re.compile(r"[a-z]+(?:[_A-Z][a-z]+)+")  # such as a tool's name
_LABELS = ("role", "from", "type")  # keys whose cells say what a turn or a part is
_APART = "\0" * 4  # more than may stand between the words of a phrase


class Cleaner:
    """Cleans row after row, and counts. No stand-in is one of the names among `known`.
    What is `asked` for is looked for in every spelling, whether it is marked or not.

    `rows` counts rows by their fate, and `kinds` each value once a row. `unread` is what the reader passed.
    """

    def __init__(
        self, reply: str | None, known: Iterable[Phrase], asked: RequestIndex | None, rng: random.Random
    ) -> None:
        self._reply, self._asked, self._rng = reply, asked, rng
        self._people = {name_key(phrase.value) for phrase in known if phrase.kind == "name"}
        self.rows, self.unread, self.kinds = Counter[str](), Counter[str](), Counter[str]()
        self._dropped, self._replies, self._sentences = Counter[str](), 0, 0

    def __call__(self, document: Document, marked: Sequence[Marked]) -> Any:
        """The row itself if nothing in it is personal, or None if it is dropped."""
        row, unread = row_of(document), Counter[str]()
        deque(other_strings(row, [], unread), maxlen=0)
        asked = self._asked_in(document)
        personal = bool(asked) or any(found.marks for found in marked)
        if unread:
            return self._drop("hold an image or other cell that is not text")
        if (personal or not document.bodies) and holds_vector(row):
            if document.bodies:  # or else the reader has counted it
                self.unread[VECTORS] += 1
            return self._drop("hold token ids or vectors")
        if not personal:
            self.rows["unchanged"] += 1
            return row
        marked = without_idle_words(marked)
        marks = {Phrase(found.spelling(m), m.kind): m for found in marked for m in found.marks if not m.rare}
        marks = {phrase: mark for whole, mark in (asked | marks).items() for phrase in _spellings(whole)}
        values = [phrase for phrase in marks if phrase in asked or len(bare_text(phrase.value)) >= SHORT]
        with suppress(ValueError):  # a stand-in that does not fit its cell's type
            new = self._rewritten(row, marked, marks)
            if not _holds(new, values):
                self.rows["changed"] += 1
                every = [*marks.values(), *(mark for found in marked for mark in found.marks)]
                self.kinds.update(kind for kind, _ in {(mark.kind, mark.key) for mark in every})
                return new
        return self._drop("hold a value that could not be replaced")

    def describe(self) -> list[str]:
        rows, kinds = self.rows, ", ".join(f"{kind}: {count:,}" for kind, count in self.kinds.most_common())
        fates = f"{rows['changed']:,} rows are cleaned, {rows['unchanged']:,} unchanged"
        lines = [f"{fates} and {rows['dropped']:,} dropped."]
        lines += [f"  Dropped: {count:,} that {reason}." for reason, count in self._dropped.most_common()]
        if kinds:
            lines.append(f"  Replaced, counting each once a row: {kinds}.")
        if self._replies:
            lines.append(f"  {self._replies:,} turn(s) that gave a person's details became the reply.")
        if self._sentences:
            lines.append(f"  {self._sentences:,} sentence(s) with private words are left out.")
        return lines

    def _asked_in(self, document: Document) -> dict[Phrase, Mark]:
        sightings = self._asked.in_row(document) if self._asked else []
        values = [
            Phrase(texts_of(body)[at][span.start : span.end], span.kind) for _, body, at, span in sightings
        ]
        return {phrase: Mark(0, 0, 0, phrase.kind, phrase.value) for phrase in values}

    def _drop(self, reason: str) -> None:
        self.rows["dropped"] += 1
        self._dropped[reason] += 1

    def _rewritten(self, row: Any, marked: Sequence[Marked], values: Mapping[Phrase, Mark]) -> Any:
        """A cell or a stretch that is a whole turn is rewritten as one, and anywhere else the same values
        get the same stand-ins."""
        stand_ins = Fictional(self._rng, (phrase.value for phrase in values), self._people)
        proper = proper_nouns(marked)
        turns, words, told = dict[str, str](), dict[Phrase, Mark](), dict[Phrase, Mark]()
        for found in sorted(marked, key=lambda found: not found.plain):  # a conversation has the last word
            marks = [m._replace(kind="name") if m.rare and m.key in proper else m for m in found.marks]
            words |= {Phrase(found.spelling(mark)): mark for mark in marks if mark.rare}
            told |= {(phrase := Phrase(found.spelling(m))): words[phrase] for m in found.listed if m.rare}
            told |= {Phrase(found.spelling(m)): m for m in marks if m.rare and m.key in proper}
            declined = self._declined(found)
            cleaned = replied(replace(found, marks=marks), declined, self._reply or "")
            cleaned = swapped(cleaned, stand_ins, gap=LEFT_OUT)
            turns |= {
                old["content"].strip(): new.strip()
                for old, new in zip(found.turns, fluent(cleaned), strict=True)
                if old["content"] != new
            }
        for old, new in turns.items():
            self._replies += new == self._reply
            lost = len(SENTENCE.findall(old)) - len(SENTENCE.findall(new))
            self._sentences += 0 if new == self._reply else max(0, lost)
        return _Rewriter(row, turns, {**told, **values}, words, stand_ins).cell(row)

    def _declined(self, found: Marked) -> set[int]:
        """The turns that become the reply. Once one has, a later turn with its value recalls that too."""
        declined = set[int]()
        while self._reply and (
            more := {turn for turn in found.telling if not CALL.search(found.turns[turn]["content"])}
        ):
            found, declined = replied(found, more, self._reply), declined | more
        return declined


def _spellings(phrase: Phrase) -> list[Phrase]:
    """Another column may have a number without its separators."""
    bare = bare_text(phrase.value)
    return (
        [phrase, Phrase(bare, phrase.kind)] if KINDS[phrase.kind].grouped and len(bare) >= SHORT else [phrase]
    )


def _holds(row: Any, values: Iterable[Phrase]) -> bool:
    """Also where a value is split over the parts of a turn, or stands in a key."""
    columns = defaultdict(list)
    for key, cell in leaves(row):
        columns[key].append(str(cell))
    parts = [text for key, cells in columns.items() for text in (str(key), *cells, "".join(cells))]
    text = _APART.join(parts)
    return any(Phrases(values).find(readable(text), text))


class _Rewriter:
    """`values` are replaced in any cell, and `words` only in the pieces of a turn."""

    def __init__(
        self,
        row: Any,
        turns: Mapping[str, str],
        values: Mapping[Phrase, Mark],
        words: Mapping[Phrase, Mark],
        stand_ins: StandIns,
    ) -> None:
        self._turns, self._marks, self._stand_ins = turns, {**words, **values}, stand_ins
        self._values, self._words = Phrases(values), Phrases(words)
        self._parts = {
            part: m for p, m in values.items() if p.kind == "name" for part in TOKEN.findall(p.value)
        }
        cells = {cell.strip() for _, cell in leaves(row) if isinstance(cell, str)}
        self._stretches = [turn for turn in turns if turn not in cells]
        self._divided = [turn for turn in turns if turn not in cells or turn.startswith(("{", "["))]

    def cell(self, cell: Any) -> Any:
        cell = cell.tolist() if hasattr(cell, "tolist") else cell
        if isinstance(cell, Mapping):
            return {
                self._key(key): item if key in _LABELS and self._is_label(item) else self.cell(item)
                for key, item in cell.items()
            }
        if isinstance(cell, list | tuple):
            return type(cell)(map(self.cell, cell))
        if isinstance(cell, str):
            return self._text(cell)
        if cell is None or (new := self._replaced(str(cell))) == str(cell):
            return cell
        if isinstance(cell, datetime.date):
            return type(cell).fromisoformat(new)
        return type(cell)(re.sub(r"\D" if isinstance(cell, int) else r"[^\d.]", "", new))

    def _is_label(self, cell: Any) -> bool:
        """Not a sender's name."""
        return str(cell).isalpha() and (str(cell).islower() or self._replaced(str(cell)) == cell)

    def _key(self, key: Any) -> Any:
        return key if isinstance(key, str) and re.fullmatch(r"[a-z_]\w*", key) else self.cell(key)

    def _text(self, text: str) -> str:
        if len(core := text.strip()) > 1 and core in self._parts:  # as in a column of first names
            return text.replace(core, self._stand_ins(core, self._parts[core]) or LEFT_OUT)
        with suppress(BadRow):  # a tool's arguments, or turns in a string
            if core.startswith(("{", "[")) and isinstance(inner := parse_embedded(core, ""), dict | list):
                if (new := self.cell(inner)) == inner:
                    return text
                is_json = not re.match(r"[\[{(\s]*'", core)
                return json.dumps(new, ensure_ascii=False, default=float) if is_json else repr(new)
        return text.replace(core, self._turns[core]) if core in self._turns else self._replaced(text)

    def _replaced(self, text: str) -> str:
        view = readable(text)
        piece = not _IDENTIFIER.fullmatch(text) and any(text.strip() in turn for turn in self._divided)
        phrases = [*self._values.find(view, text), *(self._words.find(view, text) if piece else ())]
        marks = {Span(start, end, phrase.kind): self._marks[phrase] for start, end, phrase in phrases}
        turns = {
            Span(*match.span(), ""): self._turns[turn]
            for turn in self._stretches
            if turn in text
            for match in re.finditer(rf"(?<!\w){re.escape(turn)}(?!\w)", text)
        }
        pieces, at = [], 0
        for span in without_overlaps([*turns, *marks]):
            old = text[span.start : span.end]
            pieces += [
                text[at : span.start],
                turns.get(span) or self._stand_ins(old, marks[span]) or LEFT_OUT,
            ]
            at = span.end
        return "".join(pieces) + text[at:]
