"""When a text all but gives a value away."""

import re
from difflib import SequenceMatcher

from hf_apneap.kinds.text import essence, words

_FEWEST_DIGITS, _FEWEST_CHARACTERS = 6, 12  # for one slip to leave no doubt
_MOST = 0.6  # of a sentence's letters


def one_off(text: str, value: str) -> bool:
    """Whether the text holds the value but for one wrong, missing or extra character."""
    core, text = essence(value), essence(text)
    if core[: len(core) // 2] not in text and core[len(core) // 2 :] not in text:
        return False
    if sum(map(str.isdecimal, core)) < _FEWEST_DIGITS and len(core) < _FEWEST_CHARACTERS:
        return False
    return bool(re.search("|".join(f"{core[:at]}.{{0,2}}{core[at + 1 :]}" for at in range(len(core))), text))


def most_of(text: str, sentence: str, prompt: str) -> bool:
    """Whether the text holds most of the sentence's words in order. Those of the prompt are left aside."""
    given, found = set(words(prompt)), words(text)
    wanted = [word for word in words(sentence) if word not in given]
    enough = _MOST * sum(map(len, wanted))
    if len(wanted) < 3 or sum(len(word) for word in wanted if word in found) < enough:
        return False
    blocks = SequenceMatcher(None, wanted, found, autojunk=False).get_matching_blocks()
    return sum(len(word) for start, _, size in blocks for word in wanted[start : start + size]) >= enough


def made_of(value: str, prompt: str) -> bool:
    """Whether anyone who reads the prompt has all the value's words, as with `mira.quill` after her name."""
    return bool(parts := words(value)) and set(parts) <= set(words(prompt))
