"""When a text all but gives a value away."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from os.path import commonprefix

from hf_apneap.finding.kinds.text import bare_text, words

_FEWEST_DIGITS, _FEWEST_CHARACTERS = 6, 12  # for one slip to leave no doubt
_RUN = 3  # words
_MOST = 0.6  # of a sentence's letters


def one_off(text: str, value: str) -> bool:
    """Whether the text holds the value but for one wrong, missing or extra character."""
    core, text = bare_text(value), bare_text(text)
    size, half = len(core), len(core) // 2
    if sum(map(str.isdecimal, core)) < _FEWEST_DIGITS and size < _FEWEST_CHARACTERS:
        return False
    # One half is whole, which fixes where the value begins or ends.
    lengths = (size - 1, size, size + 1)
    places = [(at, at + length) for at in _places(text, core[:half]) for length in lengths]
    ends = (at + size - half for at in _places(text, core[half:]))
    places += [(end - length, end) for end in ends for length in lengths]
    found = {text[start:end] for start, end in places if start >= 0 and end <= len(text)}
    return any(
        len(commonprefix([it, core])) + len(commonprefix([it[::-1], core[::-1]])) >= size - 1 for it in found
    )


def _places(text: str, part: str) -> Iterator[int]:
    at = -1
    while (at := text.find(part, at + 1)) >= 0:
        yield at


def overlap(text: str, passage: str) -> float:
    """The share of the passage's runs of three words that stand in the text."""
    size = min(_RUN, len(words(passage)))
    wanted, found = (
        {tuple(parts[at : at + size]) for at in range(len(parts) - size + 1)}
        for parts in (words(passage), words(text))
    )
    return len(wanted & found) / len(wanted)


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
