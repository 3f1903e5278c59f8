"""A row of a corpus again, in its own shape, without what is private in it."""

import json
import random
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from hf_apneap.cleaning.marks import Mark, Marked
from hf_apneap.cleaning.phrases import Phrase, Phrases
from hf_apneap.cleaning.stand_ins import LEFT_OUT, StandIns, replied, swapped
from hf_apneap.kinds.detection import without_overlaps
from hf_apneap.kinds.kind import Span
from hf_apneap.kinds.views import readable

_SENTENCE = re.compile(r"(?s).+?(?:[.!?](?:\s+|\Z)|[。\n]\s*|\Z)")
_LABELS = ("role", "from", "type")  # keys whose cells say what a turn or a part is


def cleaned_row(row: Any, marked: Sequence[Marked], reply: str | None, rng: random.Random) -> Any:
    """`marked` are the row's texts. A cell that is a whole turn is rewritten as one, and in any other the
    same values get the same stand-ins."""
    if not any(found.marks for found in marked):
        return row
    stand_ins, turns = StandIns(rng), dict[str, str]()
    for found in sorted(marked, key=lambda found: not found.plain):  # a conversation has the last word
        turns |= {
            old["content"].strip(): new["content"].strip()
            for old, new in zip(found.turns, _cleaned(found, stand_ins, reply).turns, strict=True)
            if old["content"] != new["content"]
        }
    marks = {Phrase(found.spelling(mark), mark.kind): mark for found in marked for mark in found.marks}
    return _Rewriter(turns, marks, stand_ins).cell(row)


def _cleaned(found: Marked, stand_ins: StandIns, reply: str | None) -> Marked:
    """Words have no stand-in. What a model is to write loses their whole sentence, to stay fluent."""
    found = swapped(replied(found, found.telling, reply) if reply else found, stand_ins, words=LEFT_OUT)
    turns = list(found.turns)
    for turn in {mark.turn for mark in found.marks if found.is_written(mark.turn)}:
        gaps = [m.start for m in found.marks if m.turn == turn and found.spelling(m) == LEFT_OUT]
        sentences = _SENTENCE.finditer(turns[turn]["content"])
        whole = "".join(s[0] for s in sentences if not any(s.start() <= at < s.end() for at in gaps))
        if whole.strip():
            turns[turn] = {**turns[turn], "content": whole}
    return replace(found, turns=turns)


class _Rewriter:
    def __init__(self, turns: Mapping[str, str], marks: Mapping[Phrase, Mark], stand_ins: StandIns) -> None:
        self._turns, self._marks, self._stand_ins = turns, marks, stand_ins
        self._phrases = Phrases(marks)

    def cell(self, cell: Any) -> Any:
        cell = cell.tolist() if hasattr(cell, "tolist") else cell
        if isinstance(cell, Mapping):
            return {
                self._key(key): item if key in _LABELS and str(item).isalpha() else self.cell(item)
                for key, item in cell.items()
            }
        if isinstance(cell, list | tuple):
            return [self.cell(item) for item in cell]
        if isinstance(cell, str):
            return self._text(cell)
        if (new := self._replaced(str(cell))) == str(cell):
            return cell
        return int(new) if isinstance(cell, int) and new.isdecimal() else new

    def _key(self, key: Any) -> Any:
        return key if str(key).replace("_", "").isalpha() else self.cell(key)

    def _text(self, text: str) -> str:
        if (core := text.strip()) in self._turns:
            return text.replace(core, self._turns[core])
        if core.startswith(("{", "[")):  # a tool's arguments, or turns in a string
            with suppress(ValueError, RecursionError):
                inner = json.loads(core)
                return text if (new := self.cell(inner)) == inner else json.dumps(new, ensure_ascii=False)
        return self._replaced(text)

    def _replaced(self, text: str) -> str:
        found = {Span(start, end, p.kind): p for start, end, p in self._phrases.find(readable(text), text)}
        for span in reversed(without_overlaps(found)):
            new = self._stand_ins(text[span.start : span.end], self._marks[found[span]]) or LEFT_OUT
            text = text[: span.start] + new + text[span.end :]
        return text
