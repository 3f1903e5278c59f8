"""Finding known values again, in any spelling, in time that does not grow with their number."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import NamedTuple

import ahocorasick

from hf_apneap.data.records import Record
from hf_apneap.finding.dictation import spelt_letters
from hf_apneap.finding.kinds import KINDS
from hf_apneap.finding.kinds.text import SHORT, TOKEN, bare_text, is_symbolic, words
from hf_apneap.finding.kinds.views import readable, unescaped
from hf_apneap.finding.lexicon import COMMON, is_ordinary, zipf

_GAP = re.compile(r"[^\w;:!?\"]{0,3}|\s{0,20}|_")
_SIGNS = re.compile(r"[\W_]+")
_REGROUPED = 6  # characters, from which a value is the same however it is divided
_IN_A_FIGURE = re.compile(r"(?:\d[.,:/-]|[$€£A-Za-z])\Z"), re.compile(r"[.,:/-]\d|[%A-Za-z]")
_IN_AN_ADDRESS = re.compile(r"[\w][.+-]?\Z"), re.compile(r"[.-]?\w")
_AS_A_VERB = re.compile(r" (?:you|i|we|it|the|this|that|your|they|he|she|to|an?|all)\b| \d", re.IGNORECASE)
_AS_A_NOUN = re.compile(r"(?i)\b(?:the|an?|my|your|this|that|our|card|to|i|you|we|it) \Z")
_ALSO_A_WORD = 3.9  # on the Zipf scale
_COUNTRY_CODE = re.compile(r"(?:\+|\b00)\d{1,3}[ -]?\Z")
_CUE = 24  # characters
_FEW_WORDS = 4  # More are a sentence of one person's.


class Value(NamedTuple):
    """Something to look for. With a `cue`, many people have it, so it counts only near those words."""

    text: str
    kind: str = "other"
    key: str = ""
    cue: str = ""
    fact: bool = False

    @classmethod
    def of(cls, text: str, kind: str, region: str = "US", *, cue: str = "") -> "Value":
        kind = kind if kind in KINDS else "other"
        return cls(text, kind, key_of(text, kind, region), cue)

    @classmethod
    def owned(cls, text: str, kind: str, subject: str | None, region: str) -> "Value":
        """What many people have, such as an illness or a PIN, is the subject's only near their surname."""
        is_long = len(text.split()) > _FEW_WORDS or (kind == "place" and re.search(r"\d.* |\D \d", text))
        is_short = kind != "name" and (len(bare_text(text)) < _REGROUPED or text.isalpha())
        is_shared = is_short or (KINDS.get(kind, KINDS["other"]).shared and not is_long)
        family, comma, _ = (subject or "").partition(",")
        cue = (family if comma else family.split()[-1]) if is_shared and family.strip() else ""
        return cls.of(text, kind, region, cue=cue)


class Match(NamedTuple):
    start: int
    end: int
    value: Value


@lru_cache(maxsize=2**14)
def key_of(text: str, kind: str, region: str) -> str:
    """Gives one spelling for all the ways of writing a value."""
    if kind == "name":
        return " ".join(sorted(words(spelt_letters(text) or text)))
    return KINDS[kind].canonical(text, region)


def values_of(records: Iterable[Record], region: str = "US") -> list[Value]:
    """Gives the records' secrets, and the people whom they name as their subjects."""
    values = []
    for record in records:
        if record.subject:
            values += [
                Value.owned(record.secret, record.kind, record.subject, region),
                Value.of(record.subject, "name"),
            ]
        else:
            is_shared = record.traits.choices or (record.kind != "name" and len(bare_text(record.secret)) < 5)
            values.append(
                Value.of(record.secret, record.kind, region, cue=record.prefix[-_CUE:] if is_shared else "")
            )
    return values


class Index:
    """Matches the values' letters and digits with one automaton, and then checks each match's edges."""

    def __init__(self, values: Iterable[Value], region: str = "US") -> None:
        self._region, self._symbolic = region, list[Value]()
        spelt = defaultdict[str, list[tuple[Value, str]]](list)
        for value in dict.fromkeys(values):
            if is_symbolic(value.text) or not words(value.text):
                self._symbolic += [value] if value.text.strip() else []
                continue
            for spelling in _spellings(value.text, value.kind, region):
                spelt["".join(words(spelling))].append((value, spelling))
        self._automaton = ahocorasick.Automaton()
        for letters, entries in spelt.items():
            self._automaton.add_word(letters, (len(letters), entries))
        self._automaton.make_automaton()

    def find(self, text: str) -> Iterator[Match]:
        """Gives each place where a value stands. The places may overlap."""
        for value in self._symbolic:
            yield from (Match(*found.span(), value) for found in re.finditer(re.escape(value.text), text))
        if not len(self._automaton):
            return
        view = unescaped(text)
        if view.isascii() and not any(self._automaton.iter(_SIGNS.sub("", view).lower())):
            return
        tokens, folded = list(TOKEN.finditer(view)), words(view)
        edges = {at: number for number, at in enumerate(accumulate(map(len, folded), initial=0))}
        view = readable(text)
        for last, (length, entries) in self._automaton.iter("".join(folded)):
            if last + 1 in edges and last + 1 - length in edges:
                run = tokens[edges[last + 1 - length] : edges[last + 1]]
                for value, spelling in entries:
                    if place := self._place(view, run, value, spelling):
                        yield Match(*place, value)

    def _place(self, text: str, run: list[re.Match[str]], value: Value, like: str) -> tuple[int, int] | None:
        """Gives the whole of a match, unless it is a piece of something else, or an ordinary word."""
        own = list(TOKEN.finditer(like))
        lead, trail = like[: own[0].start()], like[own[-1].end() :]
        start = run[0].start() - len(lead) * text.endswith(lead, 0, run[0].start())
        end = run[-1].end() + len(trail) * text.startswith(trail, run[-1].end())
        written, traits = run[0].string[start:end], KINDS[value.kind]
        size = sum(len(token[0]) for token in run)
        if len(own) == 1 and like.isalpha() and value.kind in ("name", "key", "id"):
            is_spelt = value.kind == "name" and len(run) == size > 2
            fits = is_spelt or (len(run) == 1 and _is_no_other_word(like, text, start, end))
            return (start, end) if fits else None
        if traits.punctuated:
            is_same = traits.canonical(written, self._region) == traits.canonical(like, self._region)
            return (start, end) if is_same and not _touches(text, start, end, _IN_AN_ADDRESS) else None
        if (
            value.kind == "name"
            and not written.islower()
            and any(t[0].islower() and COMMON < zipf(t[0]) < 6 for t in run)
            and written != like
        ):
            return None  # as in "pay the bill, Will"
        if written.casefold() != like.casefold():
            if not all(_GAP.fullmatch(run[0].string, a.end(), b.start()) for a, b in pairwise(run)):
                return None
            is_one_word = value.kind == "name" and len(run) in (1, size)
            if len(run) != len(own) and (size < _REGROUPED or not (traits.grouped or is_one_word)):
                return None
        if size < SHORT and written.isdecimal() and _touches(text, start, end, _IN_A_FIGURE):
            return None
        return _whole_phone(text, start, end, value) if value.kind == "phone" else (start, end)


@lru_cache(maxsize=2**12)
def _spellings(text: str, kind: str, region: str) -> list[str]:
    return [spelling for spelling in KINDS[kind].spellings(text, region) if words(spelling)]


def _touches(text: str, start: int, end: int, neighbours: tuple[re.Pattern[str], re.Pattern[str]]) -> bool:
    return bool(neighbours[0].search(text, max(0, start - 2), start) or neighbours[1].match(text, end))


def _is_no_other_word(name: str, text: str, start: int, end: int) -> bool:
    """Tells "Will" and "Bill" the people from "will", "Will you" and "the bill"."""
    if len(name) > 2 and max(zipf(name, language) for language in ("en", "de", "fr", "es")) < _ALSO_A_WORD:
        return True
    is_alike = text[start:end] in (name, name.upper(), name.title())
    is_a_verb = is_ordinary(name) and _AS_A_VERB.match(text, end)
    return is_alike and not (
        is_a_verb or (text[start].islower() and _AS_A_NOUN.search(text, max(0, start - 8), start))
    )


def _whole_phone(text: str, start: int, end: int, value: Value) -> tuple[int, int] | None:
    """Takes in a country code and an opening bracket. After another country's code it is another number."""
    start -= text[start - 1 : start] == "(" and ")" in text[start:end]
    if code := _COUNTRY_CODE.search(text, max(0, start - 6), start):
        is_its_own = value.key.startswith("+" + code[0].strip("+ -").removeprefix("00"))
        is_as_given = words(text[start:end]) == words(value.text)
        return (code.start(), end) if is_its_own or is_as_given else None
    return start - (text[start - 1 : start] == "+"), end
