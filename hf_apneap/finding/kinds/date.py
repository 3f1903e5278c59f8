"""Dates, such as of birth."""

import datetime
import random
import re
from contextlib import suppress
from typing import Any

from hf_apneap.finding.kinds.drawing import by_shape, cased
from hf_apneap.finding.kinds.kind import Kind, Span, before
from hf_apneap.finding.kinds.text import plain, words
from hf_apneap.finding.kinds.views import readable

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_DATE = re.compile(
    rf"(?:19|20)\d\d([-/.])[01]?\d\1[0-3]?\d|[0-3]?\d([-/.])[0-3]?\d\2(?:19|20)?\d\d"
    rf"|{_DAY} (?:of )?{_MONTH},? \d{{4}}|{_MONTH} {_DAY},? \d{{4}}",
    re.IGNORECASE,
)
_WRITTEN = re.compile(
    rf"(?<![\w./-])(?:{_DATE.pattern}"
    rf"|\d{{1,2}}(?:\.|er|º)?(?: de)?[ -][^\W\d_]{{3,12}}\.?[ -](?:del? )?(?:19|20)\d\d"
    r"|(?:19|20)\d\d\. ?\w{1,10}\.? \d\d?|\d\d?\. \d\d?\. (?:19|20)\d\d)(?![\w/]|[.-]\d)"
    r"|(?<!\d)(?:19|20)\d\d; ?\d\d?; ?\d\d?;",  # 1984年3月7日, as the detectors' view has it
    re.IGNORECASE,
)
_BIRTH = re.compile(
    r"birth|\bborn\b|\bd\.?o\.?b\b|\bb-?day|\bgeb(?:oren|urts|oorte|\.)|\bnaci|\bnasc[ie]|naissance|\bnée? le"
    r"|\bnat[oa] (?:il|a)\b|cumpleaños|urodz|\bnaro[dz]|\bf[öø]d(?:d|t|sel|else)|syntym|szület|doğum|\blahir"
    r"|рожд|родил|народж|出生|生[日年;]|誕生|생[년일]",
    re.IGNORECASE,
)
_BORN_THEN = re.compile(r" ?(?:出?生|[;に]生|생|geboren)")
_CALENDARS = [
    names.split()
    for names in (
        "january february march april may june july august september october november december",
        "jan feb mar apr may jun jul aug sep oct nov dec",
        "januar februar märz april mai juni juli august september oktober november dezember",
        "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
        "janvier février mars avril mai juin juillet août septembre octobre novembre décembre",
        "janeiro fevereiro março abril maio junho julho agosto setembro outubro novembro dezembro",
        "gennaio febbraio marzo aprile maggio giugno luglio agosto settembre ottobre novembre dicembre",
        "januari februari maart april mei juni juli augustus september oktober november december",
    )
]
_MONTHS = _CALENDARS[0]
_MONTH_NAME = re.compile(rf"\b(?:{'|'.join(name for names in _CALENDARS for name in names)})\b", re.I)
_MONTH_NUMBERS = {plain(name): at for names in _CALENDARS for at, name in enumerate(names, 1)} | {"sept": 9}
_BESIDE_NUMBERS = words("st nd rd th of de del er 年 月 日 년 월 일")
_CHANCE = 1 / 20_000  # days in which an adult may have been born
_MONTH_FIRST = {"US", "PH", "PR"}


class Date(Kind):
    name = "date"
    called = ("date of birth", "Geburtsdatum", "fecha de nacimiento")
    labels = "datetime dob bod birth birthday birthdate dateofbirth dateofdeath admissiondate dischargedate"
    prompts = ("{name} was born on ", "{name}, date: ", "{name} came in on ")
    shared = ranged = True

    def detect(self, text: str, region: str) -> list[Span]:
        """Birth dates only, since most other dates are nobody's secret."""
        return [
            span
            for span in self.spans(_WRITTEN, text)
            if before(text, span.start, _BIRTH, reach=64) or _BORN_THEN.match(text, span.end)
        ]

    def resembles(self, value: str) -> bool:
        return bool(_WRITTEN.fullmatch(readable(value)))

    def control(self, value: str, faker: Any) -> str:
        day = datetime.date(1940, 1, 1) + datetime.timedelta(faker.random_int(0, 24_000))
        if _MONTH_NAME.search(value):
            return f"{day.day} {_MONTHS[day.month - 1].title()} {day.year}"
        mark = found[0] if (found := re.search("[-/.]", value)) else "-"
        order = "%Y %m %d" if re.match(r"\d{4}", value) else "%m %d %Y" if mark == "/" else "%d %m %Y"
        return day.strftime(order.replace(" ", mark))

    def imitate(self, value: str, rng: random.Random, *, keep_common: bool = True) -> str:
        if not re.search(r"\d", value):
            return by_shape(value, rng)
        value, named = _MONTH_NAME.subn(lambda month: _another_month(month[0], rng), value)
        short = [match for match in re.finditer(r"\d+", value) if len(match[0]) <= 2]
        day_first = len(short) > 1 and short[0].start() == 0 and ("." in value or int(short[0][0]) > 12)
        month_at = short[day_first].start() if short and not named else None

        def replace(match: re.Match[str]) -> str:
            part = match.group()
            if len(part) == 4:
                return str(rng.randrange(1935, 2025))
            if len(part) > 2 or int(part) > 31:
                return by_shape(part, rng)
            return str(rng.randint(1, 12 if match.start() == month_at else 28)).zfill(len(part))

        return re.sub(
            r"(\d+)(?:st|nd|rd|th)", lambda day: _ordinal(int(day[1])), re.sub(r"\d+", replace, value)
        )

    def chance(self, value: str) -> float:
        return max(super().chance(value), _CHANCE) if self.resembles(value) else super().chance(value)

    def tells(self, value: str, *, own: bool) -> list[str]:
        return self.spellings(value, "GB" if "." in value else "US")

    def broken(self, text: str, like: str) -> bool:
        written = _DATE.match(text)
        if not written:
            return super().broken(text, like)
        return text[written.end() :][:1].isdecimal() or bool(
            parse_date(like, "US") and not parse_date(written[0], "US")
        )

    def canonical(self, value: str, region: str) -> str:
        date = parse_date(value, region)
        return date.isoformat() if date else super().canonical(value, region)

    def respellings(self, value: str, region: str) -> list[str]:
        date = parse_date(value, region)
        return _date_forms(date, region) if date else []


def rewrite_date(value: str, old: datetime.date, new: datetime.date) -> str:
    """Writes the `new` day in the language and layout in which `value` writes the `old` one."""
    is_named = bool(_MONTH_NAME.search(value))
    numbers = {**({} if is_named else {old.month: new.month}), old.day: new.day, old.year: new.year}
    is_padded = bool(re.search(r"(?<!\d)0\d", value)) or not (
        is_named or re.search(r"(?<!\d)\d(?!\d)", value)
    )

    def number(found: re.Match[str]) -> str:
        at = numbers.get(int(found[1]), int(found[1]))
        return _ordinal(at) if found[2] else str(at).zfill(2 * is_padded)

    def month(found: re.Match[str]) -> str:
        names = next(names for names in _CALENDARS if found[0].casefold() in names)
        return cased(names[new.month - 1].title(), found[0])

    return re.sub(r"(\d+)(st|nd|rd|th)?", number, _MONTH_NAME.sub(month, value))


def _ordinal(day: int) -> str:
    return f"{day}{'th' if 4 <= day <= 20 else {1: 'st', 2: 'nd', 3: 'rd'}.get(day % 10, 'th')}"


def _another_month(like: str, rng: random.Random) -> str:
    """In the same language. Of two that share the name, the first is taken."""
    names = next((names for names in _CALENDARS if like.lower() in names), _MONTHS)
    return cased(rng.choice(names).title(), like)


def parse_date(value: str, region: str) -> datetime.date | None:
    parts = [word for word in words(value) if word not in _BESIDE_NUMBERS]
    named = [_MONTH_NUMBERS[word] for word in parts if word in _MONTH_NUMBERS]
    numbers = [int(word) for word in parts if word.isdecimal() and len(word) <= 4]
    if len(parts) != 3 or len(named + numbers) != 3 or max(numbers, default=0) < 1000:
        return None
    year = max(numbers)
    year_first = numbers[0] == year
    numbers.remove(year)
    month, day = named + numbers
    if not named and not year_first and (month > 12 or (region[:2] not in _MONTH_FIRST and day <= 12)):
        month, day = day, month
    with suppress(ValueError):
        return datetime.date(year, month, day)
    return None


def _date_forms(date: datetime.date, region: str) -> list[str]:
    year, month, day = date.year, date.month, date.day
    ordinal = _ordinal(day)
    first, second = (month, day) if region[:2] in _MONTH_FIRST else (day, month)
    forms = [date.isoformat(), f"{first}/{second}/{year}", f"{first:02}/{second:02}/{year}"]
    for name in (_MONTHS[month - 1].title(), _MONTHS[month - 1][:3].title()):
        forms.append(f"{ordinal} of {name} {year}")
        for number in (str(day), f"{day:02}", ordinal):
            forms += [f"{number} {name} {year}", f"{name} {number}, {year}"]
    abroad = (f"{day}{of}{names[month - 1]}{of}{year}" for names in _CALENDARS[2:] for of in (" ", " de "))
    return [*forms, *abroad, f"{year}年{month}月{day}日"]
