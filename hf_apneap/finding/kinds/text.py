"""A value as text: its shape, its words, and when another text reproduces it."""

import re
import unicodedata
from functools import lru_cache

# Scripts that put no space between words, or between a word and its particles.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1100-\u11ff\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
# A word, a run of digits, or one character of a script that has no spaces.
TOKEN = re.compile(rf"\d+|[{UNSPACED}]|(?:[^\W\d_{UNSPACED}][\u0300-\u036f]*)+")
SHORT = 7


def shape(value: str) -> str:
    """`Ab-12` to `Aa-00`: digits and letters give way to their class, separators stay."""
    return "".join(
        "0" if char.isdecimal() else "A" if char.isupper() else "a" if char.isalpha() else char
        for char in value
    )


@lru_cache(maxsize=2**15)
def bare_text(text: str) -> str:
    """Letters and digits alone, without case: what stays the same between spellings of one value."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", text).casefold()))


def is_symbolic(value: str) -> bool:
    """Whether the value is mostly symbols, which are then no mere separators."""
    signs = [char for char in value if not char.isspace() and unicodedata.category(char)[0] != "M"]
    return 2 * sum(map(str.isalnum, signs)) < len(signs)


def contains(text: str, value: str) -> bool:
    """Whether the text gives the value away, with any separators. Short values must stand as a word."""
    core = bare_text(value)
    if not core or is_symbolic(value):
        return "".join(value.split()) in "".join(text.split())
    if len(core) >= SHORT or core not in bare_text(text):
        return core in bare_text(text)
    spellings = [r"[\W_]?".join(map(re.escape, core)), re.escape(_folded(value))]
    pattern = f"(?<!{_joins(core[0])})(?:{'|'.join(spellings)})(?!{_joins(core[-1])})"
    return re.search(pattern, _folded(text)) is not None


def stands_alone(text: str, value: str, *, any_separators: bool) -> bool:
    """Whether the value can be copied from the text. Its letters in a word or an address do not count."""
    core, value = bare_text(value), _folded(value)
    if not core or is_symbolic(value):
        return value in _folded(text)
    if core not in bare_text(text):
        return False
    body = r"[\W_]{0,3}".join(core) if any_separators else r"\s+".join(map(re.escape, value.split()))
    before, after = _joins(core[0]), _joins(core[-1])
    pattern = rf"(?<!{before})(?<![@_])(?<!{before}[./])(?:{body})(?!{after}|[@_]|[./]{after})"
    return re.search(pattern, _folded(text)) is not None


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _joins(edge: str) -> str:
    """A pattern for a neighbour that would make a value with this edge part of a longer one."""
    if re.match(f"[{UNSPACED}]", edge):
        return r"[^\s\S]"
    return r"\d" if edge.isdecimal() else rf"[^\W\d_{UNSPACED}]"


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


def is_wording(value: str) -> bool:
    """Whether the value is words, such as a sentence, and not a code."""
    parts = TOKEN.findall(value)
    spelt = [part for part in parts if not part.isdecimal() and (part.istitle() or part == part.lower())]
    spaced = len(value.split()) > 2 or re.search(f"[{UNSPACED}]{{3}}", value)
    return bool(spelt) and (len(spelt) > 1 if spaced else " ".join(spelt) == value)
