"""A marked text about somebody else: invented names and values, and the reply where it gave details."""

import random
import re
from collections.abc import Collection, Container, Iterable
from dataclasses import replace

from hf_apneap.cleaning.fiction import DOMAINS, fictional
from hf_apneap.cleaning.marks import Mark, Marked
from hf_apneap.kinds import KINDS
from hf_apneap.kinds.drawing import by_shape, cased, draw
from hf_apneap.kinds.text import TOKEN, bare_text, is_wording, plain, words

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
            return self.draw_name(value, "last_names" if mark.rare else "first_names")
        if mark.kind == "other" and (is_wording(value) or (mark.rare and not re.search(r"\d", value))):
            return None
        if mark.key not in self._drawn:
            draws = (self.draw_value(value, mark) for _ in range(_ATTEMPTS))
            self._drawn[mark.key] = next((new for new in draws if self.is_free(new, value)), LEFT_OUT)
        return self._drawn[mark.key]

    def draw_value(self, value: str, mark: Mark) -> str:
        return KINDS[mark.kind].imitate(value, self._rng, keep_common=False)

    def is_free(self, new: str, value: str) -> bool:
        return bare_text(new) != bare_text(value)

    def draw_name(self, value: str, opening: str) -> str:
        """`opening` is the table of names for its first part."""

        def part(match: re.Match[str]) -> str:
            word = match[0]
            short = word.isdecimal() or (len(word) == 1 and word.isascii())
            table = "last_names" if match.start() else opening
            draws = (by_shape(word, self._rng) if short else draw(table, self._rng) for _ in range(_ATTEMPTS))
            if plain(word) not in self._drawn:
                self._drawn[plain(word)] = next((new for new in draws if self.is_free(new, word)), "X")
            return cased(self._drawn[plain(word)], word)

        return TOKEN.sub(part, value)


class Fictional(StandIns):
    """For a file that is trained on: from the ranges that are reserved for fiction, where there are such.

    None is among the row's `own` words and values, or the corpus's `people`, which are given by their keys.
    """

    def __init__(self, rng: random.Random, own: Iterable[str], people: Container[str]) -> None:
        super().__init__(rng)
        self._own = {bare_text(part) for value in own for part in (value, *TOKEN.findall(value))}
        self._people = people

    def draw_value(self, value: str, mark: Mark) -> str:
        if mark.kind == "email":
            return f"{self.draw_name(mark.key.partition('@')[0], 'first_names')}@{self._rng.choice(DOMAINS)}"
        return fictional(value, mark.kind, mark.key, self._rng) or super().draw_value(value, mark)

    def is_free(self, new: str, value: str) -> bool:
        return super().is_free(new, value) and bare_text(new) not in self._own

    def draw_name(self, value: str, opening: str) -> str:
        fresh = set(words(value)) - set(self._drawn)
        for _ in range(_ATTEMPTS):
            for word in fresh:
                self._drawn.pop(word, None)
            if name_key(new := super().draw_name(value, opening)) not in self._people:
                break
        return new


def name_key(name: str) -> str:
    return " ".join(sorted(words(name)))


def swapped(found: Marked, stand_ins: StandIns, *, names: bool = True, gap: str | None = None) -> Marked:
    """With stand-ins at its marks. Words that have none become `gap`, or by default stay."""
    turns, marks = [dict(turn) for turn in found.turns], []
    moved = dict.fromkeys(range(len(turns)), 0)
    for mark in found.marks:
        old = found.spelling(mark)
        new = old if mark.kind == "name" and not names else stand_ins(old, mark) or gap or old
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
