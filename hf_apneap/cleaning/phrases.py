"""Finding known names and values wherever they stand, in any case and with any separators."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from hf_apneap.data.records import Record
from hf_apneap.kinds import KINDS
from hf_apneap.kinds.text import TOKEN, bare_text, contains, is_symbolic, is_wording, plain, words
from hf_apneap.kinds.views import unescaped

STATEMENT = "statement"  # a phrase's kind where it is a sentence. It is marked as "other".

_GAP = 3  # characters between two words of one phrase
_TELLING = 5  # letters and digits. A shorter value stands in many texts by chance.
_CUE = 24  # characters
_BETWEEN_WORDS = rf'(?![\W_]{{0,2}}(?:[.!?:;]\W|[\n"{{}}<>|\[\]\\。]))[\W_]{{1,{_GAP}}}'
_SENTENCE = re.compile(rf"(?<![^\W_])[^\W_]++(?:{_BETWEEN_WORDS}[^\W_]++){{1,59}}")


class Phrase(NamedTuple):
    """With a `cue`, it counts only in a text that holds that too."""

    value: str
    kind: str = "other"
    cue: str = ""

    @classmethod
    def of(cls, record: Record) -> "Phrase":
        many_have_it = record.traits.choices or len(bare_text(record.secret)) < _TELLING
        cue = (record.subject or record.prefix[-_CUE:]) if many_have_it and record.kind != "name" else ""
        kind = record.kind if record.kind in KINDS else "other"
        said = kind == "other" and " " in record.secret and is_wording(record.secret)
        return cls(record.secret, STATEMENT if said else kind, cue)


def sentences(text: str) -> list[tuple[int, int]]:
    """Those of two words or more, without the final stop. The signs of JSON and templates end one too."""
    return [found.span() for found in _SENTENCE.finditer(unescaped(text)) if " " in found[0]]


def phrases_of(records: Iterable[Record]) -> list[Phrase]:
    """Their secrets, and the people whom they name as their subjects."""
    return [
        phrase
        for record in records
        for phrase in (Phrase.of(record), Phrase(record.subject or "", "name"))
        if phrase.value
    ]


class Phrases:
    """Its time grows with the text, not with the number of phrases."""

    def __init__(self, phrases: Iterable[Phrase]) -> None:
        self._by_words: dict[tuple[str, ...], list[Phrase]] = defaultdict(list)
        self._lengths: dict[str, set[int]] = defaultdict(set)
        self._symbolic: list[Phrase] = []
        for phrase in dict.fromkeys(phrases):
            if is_symbolic(phrase.value) or not words(phrase.value):
                self._symbolic += [phrase] if phrase.value else []
                continue
            for spelling in (
                KINDS[phrase.kind].spellings(phrase.value, "US") if phrase.kind == "name" else [phrase.value]
            ):
                parts = tuple(words(spelling))
                self._by_words[parts].append(phrase)
                self._lengths[parts[0]].add(len(parts))

    def find(self, text: str, whole: str) -> Iterator[tuple[int, int, Phrase]]:
        """Where each stands in `text`, which is a part of `whole`. They may overlap."""
        for start, end, phrase in self._matches(text):
            if not phrase.cue or contains(whole, phrase.cue):
                yield start, end, phrase

    def _matches(self, text: str) -> Iterator[tuple[int, int, Phrase]]:
        tokens = list(TOKEN.finditer(text)) if self._by_words else []
        spelt = [plain(token[0]) for token in tokens]
        for at, first in enumerate(spelt):
            for length in sorted(self._lengths.get(first, ())):
                run = tokens[at : at + length]
                if any(
                    after.start() - before.end() > _GAP for before, after in zip(run, run[1:], strict=False)
                ):
                    continue
                for phrase in self._by_words.get(tuple(spelt[at : at + length]), ()):
                    # "Will" and "Rose" are names, and "will" and "rose" are not.
                    if not (phrase.kind == "name" and len(run) == 1 and run[0][0] != phrase.value):
                        yield *_with_edges(text, run[0].start(), run[-1].end(), phrase.value), phrase
        for phrase in self._symbolic:
            at = -1
            while (at := text.find(phrase.value, at + 1)) >= 0:
                yield at, at + len(phrase.value), phrase


def _with_edges(text: str, start: int, end: int, value: str) -> tuple[int, int]:
    """With the signs that the value begins and ends with, where the text has them too."""
    tokens = list(TOKEN.finditer(value))
    lead, trail = value[: tokens[0].start()], value[tokens[-1].end() :]
    return start - len(lead) * text.endswith(lead, 0, start), end + len(trail) * text.startswith(trail, end)
