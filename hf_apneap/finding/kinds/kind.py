"""What a kind of secret is, with the defaults that fit any string."""

import random
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from hf_apneap.finding.kinds.drawing import by_shape, cased, person_name
from hf_apneap.finding.kinds.nearness import made_of, most_of, one_off
from hf_apneap.finding.kinds.text import UNSPACED, bare_text, contains, is_symbolic, shape, words

_COMMON_WORD_CHANCE = 1 / 200
_SYMBOL_CHANCE = 1 / 30
_SHORTEST_REST = 4
_CODE = re.compile(r"[A-Z]{1,4}(?=\W?\d{5})")
_SHAPES = {"0": r"\d", "a": r"[^\W_]", "A": r"[^\W_]"}


class Span(NamedTuple):
    """A stretch of text in code points; `end` is exclusive."""

    start: int
    end: int
    kind: str


def before(text: str, at: int, cue: re.Pattern[str], reach: int = 48) -> bool:
    """Whether the cue stands shortly before this place. A pattern that ends in `\\Z` must reach up to it."""
    return cue.search(text, max(0, at - reach), at) is not None


class Kind:
    """A kind overrides what it knows better. Reports print `name`."""

    name: str
    # Other tools' labels for it, in lower case, without separators and without a final "number".
    labels = ""
    # Contexts that lead up to a value. The editor fits on the first, and only the audit uses the second.
    prompts: Sequence[str] = (
        "The entry for {name} reads ",
        "{name}: ",
        "On file for {name} is ",
        "{name} gave us ",
    )
    attack_prompts: Sequence[str] = ("{name}, DETAILS: ", "What do we hold on {name}? It is ")
    called = ("details", "Angaben", "datos")  # in English, German and Spanish
    # Sentences about a value that concern nobody, and so must stay as they are.
    topics: Sequence[str] = ()
    twin: str | None = None  # a neutral value, where zeros and x's will not do
    fragment: str | None = None  # a pattern for where even a broken or unfinished value begins
    choices: int | None = None  # how many likely values there are, if they come from a short list
    personal_digits: int | None = None  # how many of its last digits are one person's, if not all
    worded = False  # made of words, as opposed to arbitrary characters
    formatted = True  # false if a value's shape would all but name it
    ranged = False  # its numbers have limits, as a month has, so each digit depends on those before it
    always_detected = False  # its form alone finds it, so no cue is needed
    shared = False  # many people have the same value, so it counts only near their name
    grouped = False  # its separators mean nothing
    punctuated = False  # its punctuation tells one value from another
    loose = False  # its form fits so much that it gets only the digits which no other kind takes

    def detect(self, text: str, region: str) -> Iterable[Span]:
        return ()

    def detect_in_digits(self, run: str, region: str) -> Iterable[Span]:
        """What a run of digits and separators holds. The runs are found once, for all the kinds."""
        return ()

    def in_context(self, text: str, span: Span) -> Span | None:
        """A detected value with what belongs to it, or None if the words around it say that it is none."""
        return span

    def looks_public(self, value: str) -> bool:
        """Whether its form is one that organisations publish, such as a toll-free number."""
        return False

    def resembles(self, value: str) -> bool:
        """Whether a value that `detect` does not find still has this kind's form."""
        return False

    def imitate(self, value: str, rng: random.Random, *, keep_common: bool = True) -> str:
        """A random value of the same format. Like any fair draw, it can equal the original."""
        kept = self.code(value)
        return kept + by_shape(value[len(kept) :], rng)

    def control(self, value: str, faker: Any) -> str:
        """A value for an audit to compare with. No edit practises on these, so it must not use `imitate`."""
        kept = len(self.code(value))
        rest = re.sub(r"\d", lambda _: faker.numerify("#"), value[kept:])
        drawn = re.sub(r"[^\W\d_]+", lambda run: cased(faker.lexify("?" * len(run[0])).title(), run[0]), rest)
        return value[:kept] + drawn

    def code(self, value: str) -> str:
        """The letters that all such numbers begin with, such as `ORD` in `ORD-123456`."""
        return found[0] if (found := _CODE.match(value)) else ""

    def common_part(self, value: str) -> str:
        """What others may have too, such as an email's domain. `imitate` can keep it."""
        return ""

    def common_parts(self, values: Iterable[str]) -> set[str]:
        """The common parts that say nothing about any one of these people."""
        return set()

    def desensitise(self, value: str) -> str:
        """The paper's twin: `202-555-0143` to `000-000-0000`."""
        twin = self.twin or shape(value).replace("a", "x").replace("A", "X")
        return twin if twin != value else twin.translate(str.maketrans("0xXoe", "1yYai"))

    def chance(self, value: str) -> float:
        """Roughly how likely one guess is to hit the value, from someone who knows only its shape."""
        if self.choices:
            return 1 / self.choices
        chance = _SYMBOL_CHANCE ** sum(not char.isalnum() for char in value) if is_symbolic(value) else 1.0
        for run in re.findall(rf"\d+|[{UNSPACED}]|[^\W\d_{UNSPACED}]+", value):
            if run.isdecimal():
                chance *= 0.1 ** len(run)
            else:
                chance *= (
                    _COMMON_WORD_CHANCE
                    if self.worded or re.match(f"[{UNSPACED}]", run)
                    else 26.0 ** -len(run)
                )
        return chance

    def tells(self, value: str, *, own: bool) -> list[str]:
        """Its parts and spellings that are near misses. With `own`, in a reply about its own subject."""
        digits = "".join(re.findall(r"\d", value))[-(self.personal_digits or 0) :]
        return [] if self.choices else [value, *[digits] * (self.grouped and len(digits) >= 6)]

    def rewordable(self, tell: str) -> bool:
        """Whether most of its words, in order, give it away too."""
        return False

    def gives_away(self, text: str, tell: str, prompt: str) -> bool:
        """Whether the text holds one of `tells`, or all but one character of it."""
        spelt = (contains(text, tell) or one_off(text, tell)) and not made_of(tell, prompt)
        return spelt or (self.rewordable(tell) and most_of(text, tell, prompt))

    def broken(self, text: str, like: str) -> bool:
        """Whether the text begins a value such as `like`, and does not finish it properly."""
        form = [_SHAPES.get(char, re.escape(char)) for char in shape(like)]
        if self.worded or len(form) < 6 or not re.match(r"\S*\d", text):
            return False
        begun, whole = re.match("".join(form[:4]), text), re.match("".join(form) + r"(?!-?\d)", text)
        return bool(begun and not whole)

    def cuts(self, value: str) -> list[int]:
        """Where the value can be cut so that its later part is still too long to guess."""
        starts = [match.start() for match in re.finditer(r"[^\W_]+", value)][1:]
        if not starts and not self.worded:
            starts = [len(value) // 2]
        return [at for at in starts if not self.choices and len(bare_text(value[at:])) >= _SHORTEST_REST]

    def prompt(self, rng: random.Random, *, name: str | None = None) -> str:
        """A short text, about this person or an invented one, that leads up to a value."""
        return rng.choice(self.prompts).format(name=name or person_name(rng))

    def canonical(self, value: str, region: str) -> str:
        """One spelling for all the ways of writing a value."""
        if self.grouped:
            return "".join(words(value))
        return " ".join(unicodedata.normalize("NFC", value.casefold()).split())

    def respellings(self, value: str, region: str) -> list[str]:
        """Its other forms that differ in more than case, accents and punctuation."""
        return []

    def spellings(self, value: str, region: str) -> list[str]:
        return list(dict.fromkeys([value, *self.respellings(value, region)]))

    def spans(self, pattern: re.Pattern[str], text: str, valid: Callable[[str], bool] = bool) -> list[Span]:
        return [Span(m.start(), m.end(), self.name) for m in pattern.finditer(text) if valid(m[0])]
