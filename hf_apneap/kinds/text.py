"""A value as text: its shape, its words, and when another text reproduces it."""

import re
import unicodedata

# Scripts that put no space between words, or between a word and its particles.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1100-\u11ff\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
# A word, a run of digits, or one character of a script that has no spaces.
TOKEN = re.compile(rf"\d+|[{UNSPACED}]|(?:[^\W\d_{UNSPACED}][\u0300-\u036f]*)+")
_SHORT = 7


def shape(value: str) -> str:
    """`Ab-12` to `Aa-00`: digits and letters give way to their class, separators stay."""
    return "".join(
        "0" if char.isdecimal() else "A" if char.isupper() else "a" if char.isalpha() else char
        for char in value
    )


def essence(text: str) -> str:
    """Letters and digits alone, without case: what stays the same between spellings of one value."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", text).casefold()))


def contains(text: str, value: str) -> bool:
    """Whether the text gives the value away, with any separators. Short values must stand as a word."""
    core = essence(value)
    if not core:
        return value in text
    if len(core) >= _SHORT:
        return core in essence(text)
    pattern = r"(?<![^\W_])" + r"[\W_]?".join(map(re.escape, core)) + r"(?![^\W_])"
    return re.search(pattern, unicodedata.normalize("NFKC", text).casefold()) is not None


def plain(token: str) -> str:
    """A token without case or accents."""
    if token.isascii():
        return token.lower()
    letters = unicodedata.normalize("NFKD", token.casefold())
    return "".join(
        str(unicodedata.decimal(letter, letter)) for letter in letters if not "\u0300" <= letter <= "\u036f"
    )


def words(value: str) -> list[str]:
    return [plain(token) for token in TOKEN.findall(value)]
