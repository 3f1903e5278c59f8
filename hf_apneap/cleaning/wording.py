"""Private words have no format to imitate. Which of them go from a training file, and how it stays fluent."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from hf_apneap.cleaning.marks import Mark, Marked
from hf_apneap.cleaning.stand_ins import LEFT_OUT

SENTENCE = re.compile(r"(?s).+?(?:[.!?](?:\s+|\Z)|[。\n]\s*|\Z)")
CALL = re.compile(r"""\{\s*["']\w+["']\s*:""")  # an object, such as a tool's arguments, in a turn
_SOMEBODY = re.compile(r"\b(?:i|me|my|you|your|s?he|him|his|her)\b", re.IGNORECASE)
_MID_SENTENCE = re.compile(r"[\w,&] \Z")


def proper_nouns(marked: Sequence[Marked]) -> set[str]:
    """The keys of rare words with capitals. They name something, such as a town or a firm, or a person
    whom the finder missed, and a surname can stand for that."""
    return {mark.key for found in marked for mark in found.marks if mark.rare and _is_proper(found, mark)}


def without_idle_words(marked: Sequence[Marked]) -> list[Marked]:
    """Most rare words are rare by chance. One stays if it stands only in sentences that hold no name or
    value, and are questions, or else are in a plain text and speak of nobody."""
    private = proper_nouns(marked) | {key for found in marked for key in _telling_keys(found)}
    return [replace(found, marks=[m for m in found.marks if m.key in private]) for found in marked]


def fluent(found: Marked) -> list[str]:
    """Its texts. What a model is to write loses each sentence with a gap, if another is left."""
    texts, pieces = [turn["content"] for turn in found.turns], defaultdict[int, dict[int, str]](dict)
    for turn, sentence, marks in _sentences(found):
        if found.is_written(turn) and any(found.spelling(mark) == LEFT_OUT for mark in marks):
            pieces[turn][sentence.start()] = "\n" * sentence[0].count("\n")
    for turn, gaps in pieces.items():
        whole = "".join(gaps.get(s.start(), s[0]) for s in SENTENCE.finditer(texts[turn]))
        if whole.strip() and not CALL.search(texts[turn]):
            texts[turn] = re.sub(r"\n{3,}", "\n\n", whole)
    return texts


def _is_proper(found: Marked, mark: Mark) -> bool:
    value, text = found.spelling(mark), found.turns[mark.turn]["content"]
    inside = " " in value or _MID_SENTENCE.search(text, mark.start - 2, mark.start)
    return (
        bool(inside) and value[0].isupper() and value.split()[-1][0].isupper() and not re.search(r"\d", value)
    )


def _telling_keys(found: Marked) -> Iterator[str]:
    yield from (mark.key for mark in found.listed)
    for turn, sentence, marks in _sentences(found):
        impersonal = found.turns[turn]["role"] == "text" and not _SOMEBODY.search(sentence[0])
        if not (all(mark.rare for mark in marks) and (impersonal or sentence[0].rstrip().endswith("?"))):
            yield from (mark.key for mark in marks)


def _sentences(found: Marked) -> Iterator[tuple[int, re.Match[str], list[Mark]]]:
    """Each sentence in which marks begin, with its turn and those."""
    for turn, marks in found.by_turn.items():
        sentences, inside = list(SENTENCE.finditer(found.turns[turn]["content"])), defaultdict(list)
        starts = [sentence.start() for sentence in sentences]
        for mark in marks:
            inside[bisect_right(starts, mark.start) - 1].append(mark)
        yield from ((turn, sentences[at], own) for at, own in inside.items())
