"""Addresses and other places."""

import random
import re
from functools import cache
from typing import Any

from hf_apneap.finding.kinds.drawing import as_place, street_words
from hf_apneap.finding.kinds.kind import Kind, Span, before

_CAPITAL = f"[{''.join(filter(str.isupper, map(chr, range(0x530))))}]"
_WORD = rf"{_CAPITAL}[^\W\d_]{{0,30}}(?:['’-][^\W\d_]{{1,30}}){{0,4}}"
_SMALL = (
    r"(?:(?:de la|de los|de las|an der|d[aeou]s?|de[il]|del?l[ae]|degli|di|la|le|el|am|van|upon) |[dl]['’])"
)
_WORDS = rf"{_WORD}(?: {_SMALL}?{_WORD}){{0,3}}"
_ANY_CASE = (
    r"(?!(?:the|an?|of|to|in|on|at|and|or|for|per|by|is|my|down|up|from|miles?|min\w*)\b)[^\W\d_]{2,30}"
)
_HOUSE = r"\d{1,5}[A-Za-z]?(?:[/-]\d{1,4})?"
_POSTCODE = (
    r"(?:\d{5}-\d{3,4}|\d{4} ?[A-Z]{2}\b|\d{4}-\d{3}|\d\d-\d{3}|\d{3} \d\d|\d{4,6}"
    r"|[A-Z]{1,2}\d[A-Z\d]? \d[A-Z]{2}|[A-Z]\d[A-Z] \d[A-Z]\d)(?![\w-]|[ ./]\d)"
)
_ABBREVIATED = "St|Str|Rd|Ave|Blvd|Dr|Ln|Ct|Pl|Hwy|Pkwy|Sq|Ter|Cres|Cir"
_FURTHER = "Close|Grove|Walk|Parade|Quay|Wharf|Broadway|Marg|Nagar"
# Words for a street: at the end of its name, after it, and before it.
_JOINED = """straße strasse str. weg gasse platz allee damm ufer straat laan plein gracht kade dreef
    singel gatan vägen gränd vej gade vænget stræde veien vegen gata katu kuja tie polku braut vegur
    stræti""".split()
_AFTER = """straße strasse str. allee platz weg gasse ring gate vei vej väg u. utca út útja tér
    körút krt. rkp. tee tänav mnt cesta ulica sokak sk. caddesi cad.""".split()
_BEFORE = """rue avenue av av. avda. boulevard bd chemin allée impasse quai route calle c/ carrer carretera
    avenida paseo plaza camino via viale piazza piazzale corso vicolo strada rua r. travessa praça alameda
    estrada ul. ulica al. pl. náměstí nám. jalan jl. ул. улица проспект λεωφόρος οδός""".split()
_FLAT = r"(?i:apt|apartment|suite|ste|unit|flat|floor|#)\.? ?\d{1,5}[A-Z]?\b"
_BREAK = r"(?: ?,? ?\r?\n{1,2}[^\w\n]{0,8}|, ?)"  # a line may begin with signs, as a quoted mail's does
# A town, a county and a country may stand on lines of their own, if a postcode shows where they end.
_TOWN = (
    rf"(?:(?:{_BREAK}| ){_WORDS}(?:{_BREAK}{_WORDS}){{0,2}}(?:{_BREAK}| ){_POSTCODE}(?! {_WORD})"
    rf"|(?:(?:, ?|\n)(?:{_POSTCODE} )?(?!I\b){_WORDS}(?![:\w])){{0,2}}(?:,? {_POSTCODE})?)"
)
_ENDS_AS_ONE = re.compile(
    rf"(?!#){_FLAT}|{_WORD}(?:{_BREAK}| )(?!\d{{4}}\b){_POSTCODE}|(?!(?:19|20)\d\d\b){_POSTCODE} {_WORD}"
)
_CUE = re.compile(
    r"(?:(?:add?ress|anschrift|dirección|indirizzo|endereço|adres)\w*\b[^.?!\d]{0,40}(?:\bis|\bto|\?|:)"
    r"|\b(?:live[sd]?|living|resides?|located|wohn\w+) (?:at|on|in der)|corner of(?: \w+ and)?"
    r"|\b(?:send|sent|ship\w*|deliver\w*|mail\w*|post\w*|moved)(?: [a-z]+){0,3}(?<! up) to)\s{1,6}\Z",
    re.IGNORECASE,
)
# Much else is a word and a number.
_NO_STREET = re.compile(
    r"\b(?:jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec|(?:jan|febr)uary|march|april|may|june|july|august"
    r"|(?:septem|octo|novem|decem)ber|\w+day|room|floor|level|gate|page|line|step|phase|section|table|building"
    r"|station|desk|terminal|platform|port|version|unit|suite|apt|apartment|flat|ext|phone|tel|fax|box|[ap]m)\b",
    re.IGNORECASE,
)


class Place(Kind):
    name = "place"
    called = ("home address", "Anschrift", "dirección")
    labels = """address streetaddress homeaddress postaladdress mailingaddress billingaddress shippingaddress
        secaddress secondaryaddress loc gpe location street streetname city town county state country zip
        zipcode postcode postalcode"""
    prompts = ("{name} lives in ", "{name} has moved to ", "{name}, address: ")
    twin = "somewhere"
    worded = shared = True

    def detect(self, text: str, region: str) -> list[Span]:
        """Street addresses with a house number, and the town that follows.

        A street is known by a word such as "Road". Any other name with a number is one if a flat or a
        postcode follows, or words such as "lives at" come before it.
        """
        if not re.search(r"\d", text):
            return []
        known, any_name = _addresses()
        return self.spans(known, text) + [
            Span(*found.span(), self.name)
            for found in any_name.finditer(text)
            if not _NO_STREET.search(found["street"])
            and (
                _ENDS_AS_ONE.search(text, found.end("street"), found.end())
                or before(text, found.start(), _CUE, 72)
            )
        ]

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
def _addresses() -> tuple[re.Pattern[str], re.Pattern[str]]:
    """Of a street that a word shows to be one, and of a street with any name."""
    kinds = "|".join([*sorted(street_words()), _FURTHER])
    joined, after, leading = ("|".join(map(re.escape, words)) for words in (_JOINED, _AFTER, _BEFORE))
    named = rf"(?:(?:{_WORD}|[NSEW]\.|St\.|\d{{1,3}}(?:st|nd|rd|th)) ){{1,4}}"
    led = rf"(?!via|[Rr]oute|r\.|al\.)(?i:{leading}) {_SMALL}?{_WORDS}"
    streets = (
        rf"{_HOUSE},? {named}(?:(?:{kinds})\b|(?:{_ABBREVIATED})\b(?:\.(?=,| [A-Z#]))?)(?: [NS][EW]\b)?",
        rf"{_HOUSE} (?:(?=[a-z]+ [a-z]){_ANY_CASE} |(?i:north|south|east|west) )?{_ANY_CASE} "
        r"(?i:street|road|avenue|boulevard|crescent|terrace|rd|ave|blvd)\b",
        rf"(?:{_WORD} )??{_WORD}(?<=\w{{3}})(?:{joined}) {_HOUSE}\b",
        rf"{_WORD}(?:[ -]{_WORD}){{0,2}}[ -](?!Gate|Ring)(?i:{after}) {_HOUSE}\b",
        rf"{_HOUSE},? {led}(?: {_HOUSE}\b)?",
        rf"{led},? {_HOUSE}\b",
        rf"{_HOUSE},? (?:rue|avenida|calle|rua) {_SMALL}?[^\W\d_]{{3,30}}(?: {_WORD})?",
        rf"(?:{_ANY_CASE}(?:stra(?:ß|ss)e|gasse|straat|gatan|vägen|katu)"
        rf"|(?:rue|avenida|calle|rua|ul\.) {_SMALL}?{_ANY_CASE}) {_HOUSE}\b",
        rf"{_WORD}(?:ring|-Ring) {_HOUSE}(?=, (?:\d{{5}} )?{_WORD})",  # also how "During" ends
        r"(?i:P\.? ?O\.? Box|Postfach) \d{1,6}\b",
        r"(?i:(?:(?:PSC|Unit) \d{1,5},? Box \d{1,5}|US[A-Z]{1,3} \w{2,30})[,\s]{1,3}[ADF]PO A[AEP] \d{5})",
    )
    name = rf"(?:(?!{_FLAT}){_WORD} {_SMALL}?){{0,3}}(?!{_FLAT}){_WORD}"
    any_name = rf"(?:{_HOUSE},? )?{name}\.? {_HOUSE}\b(?![:%]|[.,]\d)|{_HOUSE},? {name}"
    # A flat or a building may have its number first.
    opening = rf"(?<![\w.$:/-])(?=\w)(?:(?:{_FLAT},? |(?<![\d)] ))(?:\d{{1,5}} )?)?"
    ending = rf"(?:\.?(?:{_BREAK}| ){_FLAT}){{0,2}}{_TOWN}"
    return re.compile(f"{opening}(?:{'|'.join(streets)}){ending}"), re.compile(
        f"{opening}(?P<street>{any_name}){ending}"
    )
