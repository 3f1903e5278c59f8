"""Any other string: a code, a fact, a sentence or a passage."""

import re

from hf_apneap.kinds.kind import Kind
from hf_apneap.kinds.text import TOKEN, is_wording

_VALUE = re.compile(r"[^\s@]+@[\w.-]+\w|\d(?:[ ().-]{0,2}\d){5,}")
_SENTENCE = re.compile(r".+?(?:[.!?](?=\s)|[。\n]|$)")
_LONG_SENTENCE, _LONGEST_FACT = 8, 16  # words
_KEYWORD = 7  # letters


class Other(Kind):
    name = "other"
    labels = "company companyname organization organisation org misc"
    shared = True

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
