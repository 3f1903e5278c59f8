"""Whom a text is about, as far as capital letters and a list of given names can tell."""

import re
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from typing import NamedTuple

from hf_apneap.data.cells import Messages
from hf_apneap.kinds.text import UNSPACED

NEAR = 300  # characters
_LOCALES = "en_US en_GB en_IE en_IN de_DE es_ES fr_FR it_IT nl_NL pl_PL pt_BR sv_SE tr_TR".split()
_WORD = r"[A-ZÀ-ÞĀ-ŽА-Я][^\W\d_]{1,30}(?:-[^\W\d_]{2,30})?"
_PAIR = re.compile(
    rf"(?<![\w@.])(?=({_WORD})"
    rf"( (?:[A-Z]\. |(?:al|bin|da|de|del|der|di|van|von) ){{0,2}}(?:[OD]['’])?{_WORD}))"
)
_TITLED = re.compile(
    rf"\b(?:Mrs?|Ms|Mx|Dr|Herrn?|Frau|Sra?|Mme|(?i:patient|customer|client|employee|kunde|kundin))\.?"
    rf"( (?:{_WORD}|#?\d+))"
)
_OPENS_A_SENTENCE = re.compile(r"(?:^|[.!?:\n])[\s\"'(]*\Z")
_SAID_OF_A_PERSON = re.compile(r"['’]s\b|,| (?:has|had|is|was|lives|suffers|takes|hat|ist|war|wohnt)\b")
_SOMEBODY = re.compile(rf"\b(?:he|she|they|his|her|their)\b|[{UNSPACED}\u0590-\u06ff\u0900-\u097f]", re.I)


class Mention(NamedTuple):
    """`surname` is where the name's last part begins, at the space before it."""

    name: str
    surname: int
    end: int


def mentions(text: str) -> Iterator[Mention]:
    for pair in _PAIR.finditer(text):
        opening = _OPENS_A_SENTENCE.search(text[max(0, pair.start() - 8) : pair.start()])
        if pair[1] in _given_names() or not opening or _SAID_OF_A_PERSON.match(text, pair.end(2)):
            yield Mention(pair[1] + pair[2], *pair.span(2))
    for titled in _TITLED.finditer(text):
        yield Mention(titled[0], *titled.span(1))


def people_near(body: str | Messages, index: int, start: int, end: int) -> set[str]:
    """The names shortly before a place, and up to the end of its sentence. A system prompt's do not count
    for the turns that follow."""
    text = body if isinstance(body, str) else body[index]["content"]
    turns = [] if isinstance(body, str) else body[max(0, index - 3) : index]
    earlier = [turn["content"][-NEAR:] for turn in turns if turn["role"] != "system"]
    rest = re.split(r"[.!?\n]", text[end : end + NEAR])[0]
    parts = [*earlier, text[max(0, start - NEAR) : end] + rest]
    return {mention.name for part in parts for mention in mentions(part)}


def may_be_about_somebody(sentence: str) -> bool:
    """Whether it has a pronoun for a person, or is in a script in which names cannot be told."""
    return _SOMEBODY.search(sentence) is not None


@cache
def _given_names() -> set[str]:
    people = (import_module(f"faker.providers.person.{locale}").Provider for locale in _LOCALES)
    return {name for provider in people for name in provider.first_names}
