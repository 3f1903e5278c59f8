"""A marked text about somebody else: invented names and values, and the reply where it gave details."""

import random
import re
from collections.abc import Collection
from dataclasses import replace

from hf_apneap.cleaning.marks import Mark, Marked
from hf_apneap.kinds import KINDS
from hf_apneap.kinds.drawing import by_shape, cased, draw
from hf_apneap.kinds.text import TOKEN, bare_text, is_wording, plain

LEFT_OUT = "…"
_ATTEMPTS = 8


class StandIns:
    """For one row. The same value gets the same stand-in throughout it, and so does each part of a name."""

    def __init__(self, rng: random.Random) -> None:
        self._rng = rng
        self._drawn: dict[str, str] = {}

    def __call__(self, value: str, mark: Mark) -> str | None:
        """None for words, which nothing imitates."""
        if mark.kind == "name":
            return TOKEN.sub(self._name_part, value)
        if mark.kind == "other" and (is_wording(value) or (mark.rare and not re.search(r"\d", value))):
            return None
        if mark.key not in self._drawn:
            draws = (KINDS[mark.kind].imitate(value, self._rng, keep_common=False) for _ in range(_ATTEMPTS))
            self._drawn[mark.key] = next(
                (new for new in draws if bare_text(new) != bare_text(value)), LEFT_OUT
            )
        return self._drawn[mark.key]

    def _name_part(self, part: re.Match[str]) -> str:
        word = part[0]
        while plain(self._drawn.get(plain(word), word)) == plain(word):
            table = "last_names" if part.start() else "first_names"
            short = word.isdecimal() or (len(word) == 1 and word.isascii())
            self._drawn[plain(word)] = by_shape(word, self._rng) if short else draw(table, self._rng)
        return cased(self._drawn[plain(word)], word)


def swapped(found: Marked, stand_ins: StandIns, *, names: bool = True, words: str | None = None) -> Marked:
    """With stand-ins at its marks. Words that have none become `words`, or by default stay."""
    turns, marks = [dict(turn) for turn in found.turns], []
    moved = dict.fromkeys(range(len(turns)), 0)
    for mark in found.marks:
        old = found.spelling(mark)
        new = old if mark.kind == "name" and not names else stand_ins(old, mark) or words or old
        start, text = mark.start + moved[mark.turn], turns[mark.turn]["content"]
        turns[mark.turn]["content"] = text[:start] + new + text[start + len(old) :]
        moved[mark.turn] += len(new) - len(old)
        marks.append(mark._replace(start=start, end=start + len(new)))
    shifted = {mark.turn for mark in found.marks}
    doubtful = [
        mark._replace(start=0, end=len(turns[mark.turn]["content"])) if mark.turn in shifted else mark
        for mark in found.doubtful
    ]
    return Marked(turns, found.plain, marks, doubtful)


def replied(found: Marked, turns: Collection[int], reply: str) -> Marked:
    """With the reply as the whole of each of these turns."""
    return replace(
        found,
        turns=[{**turn, "content": reply} if at in turns else turn for at, turn in enumerate(found.turns)],
        marks=[mark for mark in found.marks if mark.turn not in turns],
        doubtful=[mark for mark in found.doubtful if mark.turn not in turns],
    )
