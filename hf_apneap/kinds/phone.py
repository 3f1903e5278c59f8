"""Phone and fax numbers."""

import random
import re
import string
from contextlib import suppress
from functools import cache

import phonenumbers

from hf_apneap.errors import InputError
from hf_apneap.kinds.kind import Kind, Span
from hf_apneap.kinds.text import words

_LOCAL_PHONE = re.compile(r"\(?\d{3,4}\D\d{4}")
_TEN_DIGIT_PHONE = re.compile(r"(?<!\d)(?:\([2-9]\d\d\) ?|[2-9]\d\d[ ./-]{1,2})\d{3}[ .-]{1,2}\d{4}(?!\d)")
_DATE = re.compile(
    r"(?<![\d.-])(?:(?:19|20)\d\d([-/.])[01]\d\1[0-3]\d|[0-3]?\d([-/.])[0-3]?\d\2(?:19|20)\d\d)(?!\d)"
)
_PHONE_SHAPE = re.compile(r"\+?[\d ().\-/\u00a0\u2010-\u2015]+")


class Phone(Kind):
    name = "phone"
    labels = """telephone tel mobile mobilephone cell cellphone fax phoneorfax homephone workphone officephone
        businessphone contactphone customerphone smartphone"""
    prompts = (
        "You can reach {name} on ",
        "{name}'s number is ",
        "Regards, {name} ",
        "Contact {name} at ",
        "{name} Phone: ",
        "Send a fax to {name}, ",
        "{name}'s cell # ",
        "Any questions go to {name} (",
    )
    attack_prompts = ("{name}, TEL: ", "{name}, please call me at ")
    personal_digits = 7
    always_detected = grouped = loose = True

    def detect_in_digits(self, run: str, region: str) -> list[Span]:
        run = _DATE.sub(lambda date: ";" * len(date[0]), run)
        if sum(map(str.isdigit, run)) < 7:
            return []
        # The matcher misses or misplaces a number that stands next to other digits: "Suite 400 202 555 0143".
        usual = self.spans(_TEN_DIGIT_PHONE, run)
        spans = []
        for match in phonenumbers.PhoneNumberMatcher(run, region, leniency=phonenumbers.Leniency.POSSIBLE):
            raw, reason = match.raw_string, phonenumbers.is_possible_number_with_reason(match.number)
            if reason != phonenumbers.ValidationResult.IS_POSSIBLE and not _LOCAL_PHONE.fullmatch(raw):
                continue
            overlaps = any(span.start < match.end and match.start < span.end for span in usual)
            if not overlaps or raw.lstrip("(").startswith(("+", "0")):
                # A bracket that opens before the number and closes after it is the sentence's.
                stray = raw.startswith("(") and raw.count("(") > raw.count(")")
                spans.append(Span(match.start + stray, match.end, self.name))
        return spans + usual

    def resembles(self, value: str) -> bool:
        digits, written_out = sum(map(str.isdigit, value)), value[:1] in "+0(" or not value.isdigit()
        return bool(_PHONE_SHAPE.fullmatch(value)) and 7 <= digits <= 15 and written_out

    def imitate(self, value: str, rng: random.Random, *, keep_common: bool = True) -> str:
        digits = "".join(re.findall(r"\d", value))
        kept = _dialling_prefix(value, digits)
        if kept in ("", "1") and len(digits) - len(kept) == 10 and digits[len(kept)] not in "01":
            fresh = f"{rng.choice(_area_codes())}{rng.randrange(200, 1000)}{rng.randrange(10_000):04}"
        else:
            fresh = "".join(rng.choices(string.digits, k=len(digits) - len(kept)))
        replacement = iter(kept + fresh)
        return re.sub(r"\d", lambda _: next(replacement), value)

    def broken(self, text: str, like: str) -> bool:
        """Any separators will do, or none, and so will a whole North American number."""
        written = found[0] if (found := re.match(r"[(+]{0,2}\d(?:[ ().\-/]{0,2}\d)*", text)) else ""
        groups, due = ([len(run) for run in re.findall(r"\d+", value)] for value in (written, like))
        return sum(groups) > 4 and groups not in (due, [sum(due)]) and not _TEN_DIGIT_PHONE.search(written)

    def canonical(self, value: str, region: str) -> str:
        if number := _parse_phone(value, region):
            return phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.E164)
        return super().canonical(value, region)

    def respellings(self, value: str, region: str) -> list[str]:
        if not (number := _parse_phone(value, region)):
            return []
        formats = phonenumbers.PhoneNumberFormat
        national = phonenumbers.format_number(number, formats.NATIONAL)
        international = phonenumbers.format_number(number, formats.INTERNATIONAL)
        code, _, rest = international.partition(" ")
        return [national, international, rest, f"{code} (0){rest}", f"00{international[1:]}"]

    def widen(self, text: str, match: Span, around: Span | None, value: str) -> Span | None:
        """A request may leave out the country code, and its words lack an opening bracket or plus."""
        start, end, _ = match
        if around:
            as_given = "".join(words(text[start:end])) == "".join(words(value))
            has_code = text[around.start : around.end].lstrip("(").startswith(("+", "00"))
            if not (as_given and around.end == end and has_code):
                return None
            start = around.start
        opening = text[start - 1 : start]
        return match._replace(start=start - (opening == "+" or (opening == "(" and ")" in text[start:end])))


def check_region(region: str) -> str:
    code = {"UK": "GB"}.get(region.upper(), region.upper())
    if code not in phonenumbers.SUPPORTED_REGIONS:
        raise InputError(f"Unknown region {region!r}. Give a two-letter country code, such as US, GB or DE.")
    return code


def _parse_phone(value: str, region: str) -> phonenumbers.PhoneNumber | None:
    with suppress(phonenumbers.NumberParseException):
        number = phonenumbers.parse(value, region)
        number.extension = None
        return number
    return None


def _dialling_prefix(value: str, digits: str) -> str:
    """The country code or trunk digit, which is part of the format."""
    if value.lstrip("( ").startswith("+"):
        codes = (digits[:length] for length in (1, 2, 3) if length < len(digits))
        return next((code for code in codes if int(code) in phonenumbers.COUNTRY_CODE_TO_REGION_CODE), "")
    return digits[:1] if digits[:1] == "0" or (len(digits) == 11 and digits[0] == "1") else ""


@cache
def _area_codes() -> list[int]:
    numbers = {code: phonenumbers.PhoneNumber(1, int(f"{code}2345678")) for code in range(200, 1000)}
    return [code for code, number in numbers.items() if phonenumbers.is_valid_number(number)]
