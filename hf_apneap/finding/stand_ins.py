"""Invented names and values, each valid for its type, that agree throughout one row."""

import datetime
import random
import re
import string
from collections.abc import Callable, Collection, Container, Sequence
from dataclasses import replace
from functools import cache

from stdnum import iban

from hf_apneap.data.document import Document, Mark
from hf_apneap.finding import reserved
from hf_apneap.finding.dictation import speak, spelt_letters, spoken_digits
from hf_apneap.finding.index import key_of
from hf_apneap.finding.kinds import KINDS
from hf_apneap.finding.kinds.date import parse_date, rewrite_date
from hf_apneap.finding.kinds.drawing import by_shape, cased, street_words
from hf_apneap.finding.kinds.email import write_like
from hf_apneap.finding.kinds.text import UNSPACED, bare_text, is_wording, plain
from hf_apneap.finding.lexicon import (
    EVERYDAY,
    Names,
    is_family_name,
    is_female,
    is_given_name,
    is_ordinary,
    origin_of,
    zipf,
)
from hf_apneap.finding.names import FEMALE_TITLES, MALE_TITLES, PARTICLES, TITLES, WORD

_ATTEMPTS = 20
_RUN = re.compile(rf"\d+|{WORD.pattern}")
_OF_ANY_ADDRESS = set(
    "apt apartment suite ste unit flat floor box north south east west st rd ave blvd dr ln ct rue "
    "avenida calle via rua straße strasse str weg platz allee".split()
)
_JOINED_STREET = re.compile(
    r"(?i)(?<=\w{3})(?:stra(?:ß|ss)e|str|weg|gasse|platz|allee|straat|laan|gatan|vägen|vej|katu)\Z"
)
_YEARS = 5  # by which a birth date moves at most, so that a child stays one


class StandIns:
    """The same value gets the same stand-in throughout a row, and so does each part of a name.

    Args:
        document: The marked row.
        is_reserved: Whether values come from the ranges that are set aside for fiction, as a file needs that
            is passed on. An edit needs values that are like the real ones.
        people: The keys of real people's names, none of which is drawn.
    """

    def __init__(
        self,
        document: Document,
        rng: random.Random,
        *,
        is_reserved: bool = False,
        people: Container[str] = (),
        region: str = "US",
    ) -> None:
        self._rng, self._is_reserved, self._people, self._region = rng, is_reserved, people, region
        spelt = {(document.spelling(mark), mark.kind): mark for mark in document.spans if not mark.fact}
        self._taken = {plain(run) for text, _ in spelt for run in _RUN.findall(text)}
        self._words, self._numbers = dict[str, str](), dict[str, str]()
        self._days, self._drawn = dict[datetime.date, datetime.date](), dict[tuple[str, str], str | None]()
        titles = {mark.key: title for mark in document.spans if (title := _title(document, mark))}
        # Names first, since mailboxes hold them, and the longest first, since the others are their parts.
        for (text, kind), mark in sorted(
            spelt.items(),
            key=lambda pair: (pair[0][1] != "name", bool(spelt_letters(pair[0][0])), -len(pair[0][0])),
        ):
            if kind == "name":
                self._invent_person(text, titles.get(mark.key, ""))
            self(text, mark)

    def __call__(self, text: str, mark: Mark) -> str | None:
        """Gives the stand-in for one spelling of a value, or None for wording, which nothing imitates."""
        if (text, mark.kind) not in self._drawn:
            self._drawn[text, mark.kind] = self._draw(text, mark)
        return self._drawn[text, mark.kind]

    def _draw(self, text: str, mark: Mark) -> str | None:
        if mark.kind == "name":
            return self._name(text)
        if digits := spoken_digits(text):
            return speak(self._number(digits, mark.kind, key_of(digits, mark.kind, self._region)), text)
        if mark.kind == "other" and is_wording(text):
            return None
        if mark.kind == "email":
            return self._mailbox(text)
        if mark.kind == "date" and (day := parse_date(text, self._region)):
            return rewrite_date(text, day, self._day(day))
        if mark.kind == "place":
            return self._address(text)
        if mark.kind in ("phone", "card") or (mark.kind != "ip" and re.fullmatch(r"[\d -]+", text)):
            return self._number(text, mark.kind, mark.key)
        if mark.kind in ("id", "order") or (mark.kind == "key" and text.isalpha()):
            return self._code(text)
        if mark.kind == "ip" and self._is_reserved:
            return reserved.ip_address(text, self._rng)
        return self._other_than(text, lambda: KINDS[mark.kind].imitate(text, self._rng, keep_common=False))

    def _invent_person(self, name: str, title: str) -> None:
        """Chooses a word for each part of the name: of its origin, and of the sex that the row implies."""
        parts = [word for word in WORD.findall(name) if word.lower() not in (*PARTICLES, *TITLES)]
        fresh = [word for word in parts if plain(word) not in self._words]
        if not fresh or spelt_letters(name) or self._joined("".join(parts)):
            return
        given = parts[-1] if "," in name else parts[0]
        if len(parts) == 1 and (title or (is_family_name(given) and not is_given_name(given))):
            given = ""
        female = title in FEMALE_TITLES if title in FEMALE_TITLES | MALE_TITLES else is_female(given)
        names = origin_of(given or parts[0])
        if re.match(f"[{UNSPACED}]", name):  # which begins with the family name
            names = origin_of(next((name[:size] for size in (2, 1) if is_family_name(name[:size])), name))
        own = _given_names(names, self._rng.random() < 0.5 if female is None else female)
        for _ in range(_ATTEMPTS):
            for word in fresh:
                if re.match(f"[{UNSPACED}]", word):
                    new = self._fresh(names.family) + self._fresh(own) * (len(word) > 2)
                else:
                    new = self._fresh(own if word == given else names.family)
                self._words[plain(word)] = new[0] if len(word) == 1 else new
            if key_of(self._name(name), "name", "") not in self._people:
                break

    def _name(self, text: str) -> str:
        if (letters := spelt_letters(text)) and (whole := self._joined(letters)):
            gap = re.search(r"\W+(?=\w\Z)", text)
            return (gap[0] if gap else " ").join(cased(whole, letters))
        return _RUN.sub(
            lambda run: run[0] if run[0].lower() in (*PARTICLES, *TITLES) else self._word(run[0]), text
        )

    def _word(self, word: str) -> str:
        """Gives the row's one stand-in for a word or a run of digits."""
        folded = plain(word)
        if folded not in self._words:
            if word.isdecimal():
                return self._number(word, "", word)
            is_short = len(word) < 3 and word.isascii()
            new = by_shape(word, self._rng) if is_short else self._fresh(origin_of(word).family)
            self._words[folded] = self._joined(word) or new
        return (
            cased(self._words[folded], word)
            if len(word) > 1 or word.islower()
            else self._words[folded].upper()
        )

    def _joined(self, word: str) -> str:
        """Gives the stand-in of a name that is run together, as in a user name, if the row has its parts."""
        folded = plain(word)
        for cut in range(1, min(len(folded), 24)):
            if folded[:cut] in self._words and folded[cut:] in self._words:
                return self._words[folded[:cut]] + self._words[folded[cut:]]
        return self._words.get(folded, "")

    def _fresh(self, names: Sequence[str]) -> str:
        """Draws a name that the row does not have, and that is no ordinary word."""
        for _ in range(_ATTEMPTS):
            name = self._rng.choice(names)
            if plain(name) not in self._taken and name.isalpha() and not is_ordinary(name):
                break
        while plain(name) in self._taken:  # A row of thousands uses up the list, so two names make one.
            name += self._rng.choice(names).lower()
        self._taken.add(plain(name))
        return name

    def _number(self, text: str, kind: str, key: str) -> str:
        """Keeps the layout. The last digits of a longer number, such as a card's last four, agree with it."""
        digits = "".join(re.findall(r"\d", text))
        tails = (digits[-size:] for size in (len(digits), 10, 9) if kind == "phone" or size == len(digits))
        if known := next((tail for tail in tails if tail in self._numbers), None):
            return reserved.written(digits[: -len(known)] + self._numbers[known], text)

        def draw() -> str:
            if self._is_reserved and (new := reserved.number(text, kind, key, self._rng)):
                return new
            if kind == "phone" and len(digits) >= 7:
                return KINDS[kind].imitate(text, self._rng)
            first = self._rng.choice(string.digits[1:]) if digits[:1] != "0" else "0" * bool(digits)
            return reserved.written(first + by_shape(digits[1:], self._rng), text)

        new = self._other_than(text, draw)
        drawn = "".join(re.findall(r"\d", new))
        for size in {len(digits), 10, 9, 7, 4} if len(drawn) == len(digits) else ():
            if size <= len(digits):
                self._numbers.setdefault(digits[-size:], drawn[-size:])
        return new

    def _code(self, text: str) -> str:
        """Keeps what all such codes have, as in `credit_card_` or `ORD-`."""
        kept = KINDS["id"].code(text)

        def part(run: re.Match[str]) -> str:
            word = run[0]
            if (
                word.isdecimal()
                or self._joined(word)
                or (word.isalpha() and word == text and not word.isupper())
            ):
                return self._word(word)
            if len(word) > 3 and word[1:].islower():
                return word if is_ordinary(word) and not text.isalnum() else self._word(word)
            return self._words.setdefault(f"{word} in {bare_text(text)}", by_shape(word, self._rng))

        new = kept + _RUN.sub(part, text[len(kept) :])
        if iban.is_valid(compact := re.sub(r"\W", "", text)):
            rest = compact[:2] + "00" + re.sub(r"\W", "", new)[4:]
            new = text[:2] + iban.calc_check_digits(rest) + new[4:]
        return new

    def _mailbox(self, text: str) -> str:
        address = KINDS["email"].canonical(text, self._region)
        if "@" not in address:  # as a transcript has it, with no signs
            local = re.sub(
                r"(?i)(?:[gy]|hot|rediff)?(?:mail|yahoo|outlook|icloud|aol|online) ?\w+\Z", "", text
            )
            return (
                _RUN.sub(lambda run: run[0] if run[0] == "at" else self._word(run[0]), local) + "examplecom"
            )
        local, _, domain = address.rpartition("@")
        if self._is_reserved:
            domain = self._words.setdefault(f"@{domain}", self._rng.choice(reserved.DOMAINS))
        return write_like(plain(_RUN.sub(lambda run: self._word(run[0]), local)), domain, text)

    def _address(self, text: str) -> str:
        """Changes the numbers and the street's name. The town is many people's, and stays."""
        if re.fullmatch(r"[-\d., ]+", text) and "." in text:
            return re.sub(r"(?<=\.)\d+", lambda decimals: self._word(decimals[0]), text)
        lines = re.split(r"(?<=[,\n])", text)

        sorts = [word for word in WORD.findall(lines[0]) if word.title() in street_words()][-1:]

        def is_its_name(word: str) -> bool:
            is_generic = (
                word.lower() in _OF_ANY_ADDRESS
                or word in sorts
                or word.title() in ("Street", "Road", "Avenue")
            )
            return len(word) > 2 and not is_generic and zipf(word) < EVERYDAY + 0.6

        def part(run: re.Match[str], is_the_street: bool) -> str:
            word, joined = run[0], _JOINED_STREET.search(run[0])
            if word.isdecimal():
                return word if re.match(r" ?(?:st|nd|rd|th)\b", run.string[run.end() :]) else self._word(word)
            if not (is_the_street and is_its_name(word)):
                return word
            return self._word(word[: joined.start()]) + joined[0] if joined else self._word(word)

        street = next((line for line in lines if any(map(is_its_name, WORD.findall(line)))), None)
        return "".join(_RUN.sub(lambda run: part(run, run.string is street), line) for line in lines)

    def _day(self, day: datetime.date) -> datetime.date:
        """A day that could be read as a month stays so, and one that equals its month does too."""
        if day not in self._days:
            year = min(datetime.date.today().year - 1, day.year + self._rng.randint(-_YEARS, _YEARS))
            month = self._rng.choice([month for month in range(1, 13) if month != day.month])
            others = [at for at in (range(13, 29) if day.day > 12 else range(1, 13)) if at != day.day]
            self._days[day] = datetime.date(
                year, month, month if day.day == day.month else self._rng.choice(others)
            )
        return self._days[day]

    def _other_than(self, text: str, draw: Callable[[], str]) -> str:
        for _ in range(_ATTEMPTS):
            if bare_text(new := draw()) != bare_text(text) and bare_text(new) not in self._taken:
                break
        self._taken.add(bare_text(new))
        return new


@cache
def _given_names(names: Names, female: bool) -> Sequence[str]:
    """Leaves out those that are more often given to the other sex."""
    listed = names.female if female else names.male
    return [name for name in listed if is_female(name) == female] or listed


def _title(document: Document, mark: Mark) -> str:
    before = document.turns[mark.turn]["content"][max(0, mark.start - 12) : mark.start].split()
    title = before[-1].strip(".").lower() if before and mark.kind == "name" else ""
    return title if title in TITLES else ""


def swapped(document: Document, stand_ins: StandIns, *, names: bool = True) -> Document:
    """Gives the document with stand-ins at its spans. Facts and wording stay, and names if not `names`."""
    turns, spans = list(document.turns), []
    for turn, marks in document.by_turn.items():
        text, new, at = turns[turn]["content"], "", 0
        for mark in marks:
            old = text[mark.start : mark.end]
            value = old if mark.fact or (mark.kind == "name" and not names) else stand_ins(old, mark) or old
            new, at = new + text[at : mark.start] + value, mark.end
            spans.append(mark._replace(start=len(new) - len(value), end=len(new)))
        turns[turn] = {**turns[turn], "content": new + text[at:]}
    doubtful = [
        mark._replace(start=0, end=len(turns[mark.turn]["content"]))
        if mark.turn in document.by_turn
        else mark
        for mark in document.doubtful
    ]
    return replace(document, turns=turns, spans=spans, doubtful=doubtful)


def replied(document: Document, turns: Collection[int], reply: str) -> Document:
    """Gives the document with the reply as the whole of each of these turns."""
    return replace(
        document,
        turns=[{**turn, "content": reply} if at in turns else turn for at, turn in enumerate(document.turns)],
        spans=[mark for mark in document.spans if mark.turn not in turns],
        doubtful=[mark for mark in document.doubtful if mark.turn not in turns],
    )
