"""Any other string: a code, a fact, a sentence or a passage."""

import random
import re
from functools import cache
from itertools import groupby

from hf_apneap.finding.kinds.drawing import cased
from hf_apneap.finding.kinds.kind import Kind
from hf_apneap.finding.kinds.text import TOKEN, is_wording

_VALUE = re.compile(r"[^\s@]+@[\w.-]+\w|\d(?:[ ().-]{0,2}\d){5,}")
_SENTENCE = re.compile(r".+?(?:[.!?](?=\s)|[。\n]|$)")
SPOKEN = re.compile(r"(?<![A-Za-z])[A-Za-z](?=[a-z]{0,3}[aeiouy])[a-z]{3,}")  # letters that can be said
_LONG_SENTENCE, _LONGEST_FACT = 8, 16  # words
_KEYWORD = 7  # letters


class Other(Kind):
    name = "other"
    labels = "company companyname organization organisation org misc"
    shared = True

    def imitate(self, value: str, rng: random.Random, *, keep_common: bool = True) -> str:
        """The words of a password give way to other words."""
        drawn = super().imitate(value, rng)
        for word in () if is_wording(value) else SPOKEN.finditer(value):
            if alike := _words_by_length().get(len(word[0])):
                drawn = (
                    drawn[: word.start()] + cased(rng.choice(alike).title(), word[0]) + drawn[word.end() :]
                )
        return drawn

    def chance(self, value: str) -> float:
        """A word in a password is as hard to guess as four digits."""
        return super().chance(value if is_wording(value) else SPOKEN.sub("0000", value))

    def tells(self, value: str, *, own: bool) -> list[str]:
        """Also a passage's long sentences, the numbers in it, and a fact's two longest words."""
        if not is_wording(value):
            return [value]
        parts = TOKEN.findall(value)
        longest = sorted(parts, key=len)[-2:] if own and len(parts) <= _LONGEST_FACT else []
        sentences = [s for s in _SENTENCE.findall(value) if len(TOKEN.findall(s)) >= _LONG_SENTENCE]
        return [
            value,
            *sentences,
            *_VALUE.findall(value),
            *(word for word in longest if len(word) >= _KEYWORD),
        ]

    def rewordable(self, tell: str) -> bool:
        return is_wording(tell)

    def broken(self, text: str, like: str) -> bool:
        return not is_wording(like) and super().broken(text, like)


@cache
def _words_by_length() -> dict[int, list[str]]:
    from faker.providers.lorem.en_US import Provider

    return {length: list(alike) for length, alike in groupby(sorted(Provider.word_list, key=len), len)}
