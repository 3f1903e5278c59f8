"""Addresses and other places."""

import random
import re
from functools import cache
from typing import Any

from hf_apneap.kinds.drawing import as_place, street_words
from hf_apneap.kinds.kind import Kind, Span

_WORD = r"[A-ZÀ-Þ][^\W\d_]{0,30}(?:['’-][^\W\d_]{1,30}){0,4}"
_WORDS = rf"{_WORD}(?: (?:(?:de|del|la|le|du|des|am|an der|upon) )?{_WORD}){{0,3}}"
_HOUSE = r"\d{1,5}[A-Za-z]?(?:[/-]\d{1,4})?"
_POSTCODE = r"(?:\d{5}(?:-\d{4})?|\d{4}|[A-Z]{1,2}\d[A-Z\d]? \d[A-Z]{2}|[A-Z]\d[A-Z] \d[A-Z]\d)(?![\w-])"
_ABBREVIATED = "St|Rd|Ave|Blvd|Dr|Ln|Ct|Pl|Hwy|Pkwy|Sq|Ter"
_FURTHER = "Close|Grove|Walk|Parade|Quay|Wharf|Broadway"
_JOINED = "straße|strasse|weg|gasse|platz|allee|damm|ufer|straat|laan|gatan|vägen|vej|gade|veien|katu"
_LEADING = "[Rr]ue|[Aa]venue|[Bb]oulevard|[Cc]hemin|[Cc]alle|[Aa]venida|Via|Viale|Piazza|Rua|ul\\."
_FLAT = r"(?:,? (?:Apt|Apartment|Suite|Ste|Unit|Flat|Floor|#)\.? ?\d{1,5}[A-Z]?\b)?"
_TOWN = rf"(?:(?:, ?|\n)(?:{_POSTCODE} )?(?!I\b){_WORDS}(?![:\w])){{0,2}}(?:,? {_POSTCODE})?"


class Place(Kind):
    name = "place"
    called = ("home address", "Anschrift", "dirección")
    labels = """address streetaddress homeaddress postaladdress mailingaddress billingaddress shippingaddress
        secaddress secondaryaddress loc gpe location street streetname city town county state country zip
        zipcode postcode postalcode"""
    prompts = ("{name} lives in ", "{name} has moved to ", "{name}, address: ")
    twin = "somewhere"
    worded = shared = cued = True

    def detect(self, text: str) -> list[Span]:
        """Street addresses with a house number, and the town that follows."""
        return self.spans(_address(), text) if re.search(r"\d", text) else []

    def control(self, value: str, faker: Any) -> str:
        street = f"{faker.random_int(1, 199)} {faker.street_name()}" if re.search(r"\d", value) else ""
        return ", ".join(filter(None, [street, faker.city() if "," in value or not street else ""]))

    def imitate(self, value: str, rng: random.Random, *, keep_common: bool = True) -> str:
        return as_place(value, rng)

    def tells(self, value: str, *, own: bool) -> list[str]:
        """The street without its town and, of its own subject, also without its number."""
        street = next(
            (line for line in re.split(r"[,\n]", value) if re.search(r"\d.*[^\W\d]{3}|[^\W\d]{3}.*\d", line)),
            "",
        )
        name = re.sub(r"\S*\d\S*", "", street).strip()
        return [part for part in (value, street, name * (own and len(name) >= 8)) if part]

    def broken(self, text: str, like: str) -> bool:
        """An address that runs on."""
        return re.split(r"[.!?](?:\s|$)|\n", text)[0].count(",") > like.count(",") + 2


@cache
def _address() -> re.Pattern[str]:
    kinds = "|".join([*sorted(street_words()), _FURTHER])
    named = rf"(?:(?:{_WORD}|[NSEW]\.|\d{{1,3}}(?:st|nd|rd|th)) ){{1,4}}"
    streets = (
        rf"{_HOUSE},? {named}(?:(?:{kinds})\b|(?:{_ABBREVIATED})\b(?:\.(?=,| [A-Z#]))?)(?: [NS][EW]\b)?",
        rf"{_WORD}(?:{_JOINED}|str\.|[ -](?:Straße|Strasse|Str\.|Allee|Platz|Weg|Gasse)|-Ring) {_HOUSE}\b",
        rf"{_HOUSE},? (?:{_LEADING}) (?:(?:de la|de|du|des) )?{_WORDS}",
        rf"(?:{_LEADING}) (?:(?:de la|del|de) )?{_WORDS},? {_HOUSE}\b",
        rf"{_WORD}ring {_HOUSE}(?=, (?:\d{{5}} )?{_WORD})",  # also how "During" ends
        r"P\.? ?O\.? Box \d{1,6}\b",
    )
    return re.compile(rf"(?<![\w.$-])(?=[\dA-ZÀ-Þracbu])(?:{'|'.join(streets)}){_FLAT}{_TOWN}")
