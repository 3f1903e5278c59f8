"""A row's twin: the same row, in the same shape, about other and invented people."""

import datetime
import json
import random
import re
from collections import Counter
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import accumulate
from typing import Any, NamedTuple

import ahocorasick

from hf_apneap.data.columns import fold_name
from hf_apneap.data.corpus import VECTORS, other_strings
from hf_apneap.data.document import Document
from hf_apneap.data.offsets import Edit, applied, with_moved_offsets
from hf_apneap.data.output import row_of
from hf_apneap.data.rows import holds_vector, leaves
from hf_apneap.data.tools import with_letters
from hf_apneap.finding.kinds.detection import without_overlaps
from hf_apneap.finding.kinds.text import SHORT, bare_text
from hf_apneap.finding.marking import RowValues
from hf_apneap.finding.stand_ins import StandIns

# Why a row is left out. Each follows "N that".
NOT_TEXT = "hold an image or other cell that is not text"
TOKEN_IDS = "hold token ids or vectors"
NOT_REPLACED = "hold a value that could not be replaced"
NO_PREFERENCE = "would teach no preference, or one against the reply"
REPLY = "reply"  # in place of a kind, for a turn that became the reply

_PIECES = ("word", "token", "text", "value")  # keys of the text in a list of words or of a turn's parts
_DISLIKED = re.compile(r"reject|\Abad(?!ge)|dislike|negative|non_?preferred|loser")


class Change(NamedTuple):
    kind: str
    old: str
    new: str


class Twin(NamedTuple):
    """A row with no `changes` is the original, and is not repeated. `dropped` says why one is left out."""

    row: Any = None
    changes: Sequence[Change] = ()
    dropped: str = ""
    unread: Sequence[str] = ()


@dataclass(frozen=True, repr=False)
class Twins:
    """Makes twins. Each depends on its row and the seed alone, and none bears the name of one of `people`."""

    reply: str
    people: Container[str] = ()
    region: str = "US"
    seed: int = 0

    def __call__(self, document: Document) -> Twin:
        row, unread = row_of(document), Counter[str]()
        list(other_strings(row, (), unread))
        if unread:
            return Twin(dropped=NOT_TEXT)
        if (document.spans or not document.forms) and holds_vector(row):
            return Twin(dropped=TOKEN_IDS, unread=[VECTORS] if document.forms else [])
        if not document.spans:
            return Twin()
        rng = random.Random(f"{self.seed} {document.file} {document.sheet} {document.row}")
        stand_ins = StandIns(document, rng, is_reserved=True, people=self.people, region=self.region)
        rewriter = _Rewriter(document, stand_ins, self._replies(document, row), self.region)
        try:
            new = with_moved_offsets(row, rewriter.cell(row), rewriter.edits)
        except _Irreplaceable:
            return Twin(dropped=NOT_REPLACED)
        if _holds_a_value(new, document):
            return Twin(dropped=NOT_REPLACED)
        liked, disliked = _sides(new)
        if disliked and (liked == disliked or self.reply.strip() in disliked - liked):
            return Twin(dropped=NO_PREFERENCE)
        return Twin(new, list(rewriter.changes))

    def _replies(self, document: Document, row: Any) -> dict[str, str]:
        """Gives the new words of the turns from memory. One that the row holds up as bad stays bad."""
        liked, disliked = _sides(row)
        replies = {}
        for at in document.telling if self.reply else ():
            if (said := document.turns[at]["content"].strip()) in liked or said not in disliked:
                replies[said] = self.reply
                if at and document.turns[at - 1].get("part") == "thought":  # which recalls the same
                    replies[document.turns[at - 1]["content"].strip()] = ""
        return replies


class _Irreplaceable(Exception):
    """A value has no stand-in, or its stand-in does not fit the cell's type."""


class _Rewriter:
    """Rewrites every cell of one row. `edits` has what was replaced in each text, by the old text."""

    def __init__(
        self, document: Document, stand_ins: StandIns, replies: Mapping[str, str], region: str
    ) -> None:
        self._values, self._stand_ins, self._replies = RowValues(document, region), stand_ins, replies
        self.changes, self.edits = dict[Change, None](), dict[str, list[Edit]]()

    def cell(self, cell: Any, key: Any = "") -> Any:
        cell = cell.tolist() if hasattr(cell, "tolist") else cell
        if isinstance(cell, Mapping):
            return {
                self._key(name): item if _is_a_label(name, cell) else self.cell(item, name)
                for name, item in cell.items()
            }
        if isinstance(cell, list | tuple):
            return type(cell)(self.cell(item, key) for item in self._across_pieces(cell))
        if isinstance(cell, str):
            return self._text(cell, key)
        if isinstance(cell, bool) or not isinstance(cell, int | float | Decimal | datetime.date):
            return cell
        if (new := self._text(str(cell), key)) == str(cell):
            return cell
        try:
            return type(cell).fromisoformat(new) if isinstance(cell, datetime.date) else type(cell)(new)
        except (ValueError, ArithmeticError):
            raise _Irreplaceable from None

    def _key(self, key: Any) -> Any:
        return key if not isinstance(key, str) or re.fullmatch(r"[a-z_]+\d?", key) else self._text(key, "")

    def _text(self, cell: str, key: Any) -> str:
        if edits := self._edits(text := with_letters(cell), key):
            self.edits[cell] = edits
        return applied(text, edits) if edits else cell

    def _edits(self, text: str, key: Any = "") -> list[Edit]:
        """Gives the replacements in a text. It may hold a turn from memory whole, or as a string of JSON."""
        whole = [
            (*found.span(), Change(REPLY, said, spelt(reply)))
            for said, reply in self._replies.items()
            for spelt in (str, _as_json, _as_python)
            if spelt(said) in text
            for found in re.finditer(rf"(?<!\w){re.escape(spelt(said))}(?!\w)", text)
        ]
        values = [
            (mark.start, mark.end, mark) for mark in self._values.in_cell(text, str(key)) if not mark.fact
        ]
        edits, both = [], list[tuple[int, int, Any]]([*whole, *values])
        for start, end, what in without_overlaps(both):
            if not isinstance(what, Change):
                if (new := self._stand_ins(text[start:end], what)) is None:
                    raise _Irreplaceable
                what = Change(what.kind, text[start:end], new)
            self.changes[what] = None
            edits.append(Edit(start, end, what.new))
        return edits

    def _across_pieces(self, items: Sequence[Any]) -> Sequence[Any]:
        """Replaces what runs over several items, in a list of words or of a turn's parts."""
        keys = [
            next((k for k in _PIECES if isinstance(i.get(k), str)), None) if isinstance(i, Mapping) else None
            for i in items
        ]
        pieces = [
            item[key] if key else item if isinstance(item, str) else ""
            for item, key in zip(items, keys, strict=True)
        ]
        are_turns = any(
            isinstance(item, Mapping) and not item.keys().isdisjoint(("role", "from")) for item in items
        )
        if are_turns or sum(map(bool, pieces)) < 2:
            return items
        are_words = all(piece.split() == [piece] for piece in pieces if piece)
        starts = list(accumulate((len(piece) + are_words for piece in pieces), initial=0))
        whole, own, at = (" " * are_words).join(pieces), [list[Edit]() for _ in pieces], 0
        for edit in self._edits(whole):
            while starts[at + 1] <= edit.start:
                at += 1
            for start, end, new in _divided(whole, edit, starts, at) if edit.end > starts[at + 1] else ():
                number = next(n for n in range(at, len(pieces)) if start < starts[n + 1])
                own[number].append(Edit(start - starts[number], end - starts[number], new))
        return [
            item if not edits else {**item, key: applied(piece, edits)} if key else applied(piece, edits)
            for item, key, piece, edits in zip(items, keys, pieces, own, strict=True)
        ]


def _is_a_label(key: Any, cell: Mapping[Any, Any]) -> bool:
    """Says whether the key's cell tells what a turn or a part is, or names a tool."""
    if key == "name":
        return not cell.keys().isdisjoint(("arguments", "parameters", "input_schema"))
    return key in ("role", "type") and str(cell[key]).islower()


def _divided(whole: str, edit: Edit, starts: Sequence[int], first: int) -> list[Edit]:
    """Divides an edit among the pieces that it runs over: by word, by letter, or all to the first."""
    cuts = [edit.start, *(at for at in starts[first + 1 : first + 200] if at < edit.end), edit.end]
    old, new = list(re.compile(r"\S+").finditer(whole, edit.start, edit.end)), edit.new.split()
    if len(old) == len(new) and not any(word.start() < cut < word.end() for word in old for cut in cuts):
        return [Edit(*word.span(), text) for word, text in zip(old, new, strict=True)]
    is_as_long = len(edit.new) == edit.end - edit.start
    return [
        Edit(
            start,
            end,
            edit.new[start - edit.start : end - edit.start]
            if is_as_long
            else edit.new * (start == edit.start),
        )
        for start, end in zip(cuts, cuts[1:], strict=False)
    ]


def _as_json(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]


def _as_python(text: str) -> str:
    return repr(f'{text}"')[1:-2]


def _sides(row: Any) -> tuple[set[str], set[str]]:
    """Gives the texts that a preference row holds up as good, and those that it holds up as bad."""
    cells = {fold_name(key): cell for key, cell in row.items()} if isinstance(row, Mapping) else {}
    is_bad = str(cells.get("label", cells.get("ktotag"))).lower() in ("false", "0")
    bad = [
        key
        for key in cells
        if _DISLIKED.search(key) or (is_bad and key in ("completion", "response", "output", "messages"))
    ]
    good = [key for key in cells if re.match("chosen|good|preferred|winner", key)]

    def texts(keys: list[str]) -> set[str]:
        return {
            with_letters(cell).strip()
            for key in keys
            for _, cell in leaves(cells[key])
            if isinstance(cell, str)
        } - {""}

    return texts(good), texts(bad)


def _holds_a_value(row: Any, document: Document) -> bool:
    """Says whether a full name or a long value is left anywhere, as a last check on the rewriting."""
    automaton = ahocorasick.Automaton()
    for value in {document.spelling(mark) for mark in document.spans if not mark.fact}:
        if len(bare_text(value)) >= SHORT and not value.isalpha():
            automaton.add_word(value, len(value))
    automaton.make_automaton()
    text = f" {with_letters(' | '.join(f'{key} | {cell}' for key, cell in leaves(row)))} "
    found = automaton.iter(text) if len(automaton) else ()
    return any(not (text[last - size].isalnum() or text[last + 1].isalnum()) for last, size in found)
