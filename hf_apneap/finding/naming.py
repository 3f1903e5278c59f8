"""Where a text names one of some given people, in any of the ways that a name is written."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hf_apneap.finding.kinds.text import TOKEN, plain
from hf_apneap.finding.kinds.views import unescaped

_TITLES = set("mr mrs ms miss mx dr prof herr frau mme mlle sra".split())
_WITHIN = re.compile(r"[\s._'’-]{0,2}")
_REVERSED = re.compile(r",\s?|[ ._]")
_STROKED = str.maketrans("łøđı", "lodi")
_BETWEEN = 2  # further names, at most, between the given name and the family name


class Naming(NamedTuple):
    """`person` is an index. Unless it is `full`, it could as well be a relative."""

    person: int
    start: int
    end: int
    full: bool
    middle: str = ""  # the initials between the given name and the family name


def name_parts(name: str) -> list[str]:
    """From the given name to the family name, without case, accents or title."""
    family, _, given = name.partition(",")
    parts = [_folded(word) for word in TOKEN.findall(f"{given} {family}")]
    return [part for part in parts if part not in _TITLES] or parts


class Names:
    """Its time grows with the text, not with the number of people."""

    def __init__(self, names: Sequence[str]) -> None:
        self._parts, self._by_word = list(map(name_parts, names)), defaultdict[str, list[int]](list)
        for person, parts in enumerate(self._parts):
            for word in {parts[-1], parts[0] + parts[-1], "".join(parts), parts[0][0] + parts[-1]}:
                self._by_word[word].append(person)

    def find(self, text: str) -> Iterator[Naming]:
        tokens = list(TOKEN.finditer(text := unescaped(text)))
        for at, token in enumerate(tokens):
            for person in self._by_word.get(_folded(token[0]), ()):
                if naming := self._around(person, text, tokens, at):
                    yield naming

    def has_part(self, person: int, text: str) -> bool:
        """Says whether the text is some of that person's name."""
        return set(name_parts(text)) <= set(self._parts[person])

    def _around(self, person: int, text: str, tokens: list[re.Match[str]], at: int) -> Naming | None:
        parts, (start, end), word = self._parts[person], tokens[at].span(), _folded(tokens[at][0])
        if len(parts) == 1:
            return (
                Naming(person, start, end, False) if word == parts[0] and not text[start].islower() else None
            )
        if word != parts[-1]:  # run together, as in a user name or a mailbox
            full = word.startswith(parts[0])
            return (
                Naming(person, start, end, full) if full or re.match(r"\d*@", text[end : end + 8]) else None
            )
        before: list[re.Match[str]] = []  # the nearest first
        for token in reversed(tokens[max(0, at - len(parts) + 1 - _BETWEEN) : at]):
            if not _WITHIN.fullmatch(text, token.end(), before[-1].start() if before else start):
                break
            if _folded(token[0]) == parts[0]:
                middle = "".join(_folded(other[0])[0] for other in reversed(before))
                return Naming(person, token.start(), end, True, middle)
            before.append(token)
            if not (token[0][0].isupper() or len(token[0]) == 1 or _folded(token[0]) in parts):
                break
        for token in tokens[at + 1 : at + 2]:
            if _folded(token[0]) == parts[0] and _REVERSED.fullmatch(text, end, token.start()):
                return Naming(person, start, token.end(), True)
        for token in before[:1]:
            initial = _folded(token[0]) == parts[0][0] and (token[0].isupper() or text[token.end()] != " ")
            if initial or _folded(token[0]) in _TITLES:
                return Naming(person, token.start(), end, False)
        return None


def _folded(word: str) -> str:
    """Müller is also written Mueller."""
    return re.sub("(?<=[aou])e", "", plain(word).translate(_STROKED))
