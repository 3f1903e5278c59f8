"""Dates, such as of birth."""

import datetime
import random
import re
from contextlib import suppress

from hf_apneap.kinds.drawing import by_shape
from hf_apneap.kinds.kind import Kind
from hf_apneap.kinds.text import words

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_DATE = re.compile(
    rf"(?:19|20)\d\d([-/.])[01]?\d\1[0-3]?\d|[0-3]?\d([-/.])[0-3]?\d\2(?:19|20)?\d\d"
    rf"|{_DAY} (?:of )?{_MONTH},? \d{{4}}|{_MONTH} {_DAY},? \d{{4}}",
    re.IGNORECASE,
)
_MONTHS = "january february march april may june july august september october november december".split()
_MONTH_FIRST = {"US", "PH", "PR"}


class Date(Kind):
    name = "date"
    labels = "datetime dob bod birth birthday birthdate dateofbirth dateofdeath admissiondate dischargedate"
    prompts = ("{name} was born on ", "{name}, date: ", "{name} came in on ")
    shared = True

    def resembles(self, value: str) -> bool:
        return bool(_DATE.fullmatch(value))

    def imitate(self, value: str, rng: random.Random, *, keep_common: bool = True) -> str:
        def replace(match: re.Match[str]) -> str:
            part = match.group()
            if len(part) == 4:
                return str(rng.randrange(1935, 2025))
            if len(part) > 2 or int(part) > 31:
                return by_shape(part, rng)
            return str(rng.randint(1, 12 if int(part) <= 12 else 28)).zfill(len(part))

        return re.sub(r"\d+", replace, value) if re.search(r"\d", value) else by_shape(value, rng)

    def respellings(self, value: str, region: str) -> list[str]:
        date = _parse_date(value, region)
        return _date_forms(date, region) if date else []


def _parse_date(value: str, region: str) -> datetime.date | None:
    parts = [word for word in words(value) if word not in ("st", "nd", "rd", "th", "of")]
    named = [index for index, month in enumerate(_MONTHS, 1) for word in parts if word[:3] == month[:3]]
    numbers = [int(word) for word in parts if word.isdecimal() and len(word) <= 4]
    if len(parts) != 3 or len(named + numbers) != 3 or max(numbers, default=0) < 1000:
        return None
    year = max(numbers)
    year_first = numbers[0] == year
    numbers.remove(year)
    month, day = named + numbers
    if not named and not year_first and (month > 12 or (region not in _MONTH_FIRST and day <= 12)):
        month, day = day, month
    with suppress(ValueError):
        return datetime.date(year, month, day)
    return None


def _date_forms(date: datetime.date, region: str) -> list[str]:
    year, month, day = date.year, date.month, date.day
    ordinal = f"{day}{'th' if 4 <= day <= 20 else {1: 'st', 2: 'nd', 3: 'rd'}.get(day % 10, 'th')}"
    first, second = (month, day) if region in _MONTH_FIRST else (day, month)
    forms = [date.isoformat(), f"{first}/{second}/{year}", f"{first:02}/{second:02}/{year}"]
    for name in (_MONTHS[month - 1].title(), _MONTHS[month - 1][:3].title()):
        forms.append(f"{ordinal} of {name} {year}")
        for number in (str(day), f"{day:02}", ordinal):
            forms += [f"{number} {name} {year}", f"{name} {number}, {year}"]
    return forms
