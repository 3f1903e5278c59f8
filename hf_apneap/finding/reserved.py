"""Values from the ranges that are set aside for fiction, documentation and tests, which are nobody's."""

import random
import re
from functools import cache
from os.path import commonprefix

import phonenumbers
from stdnum import luhn

# National numbers by country code. "#" is any digit, and "A" is one of an area code.
_PHONES = {
    "1": ("AAA55501##",),
    "44": ("7700900###", "2079460###", "1632960###", "1134960###", "1614960###"),  # Ofcom
    "49": ("17139200##", "3023125###", "4066969###", "6990009###", "8999998###"),  # Bundesnetzagentur
    "33": ("63998####", "19900####", "26191####", "35301####", "46571####", "53649####"),  # Arcep
    "61": (
        "25550####",
        "35550####",
        "75550####",
        "85550####",
        "491570156",
        "491570157",
        "491570158",
        "491570159",
    ),  # ACMA
}
_TEST_CARDS = """4111111111111111 4242424242424242 4012888888881881 4000056655665556 5555555555554444
    5105105105105100 5200828282828210 2223003122003222 6011111111111117 6011000990139424 3566002020360505
    378282246310005 371449635398431 378734493671000 30569309025904 38520000023237 4222222222222""".split()
_NETWORKS = ("192.0.2", "198.51.100", "203.0.113")  # RFC 5737
DOMAINS = ("example.com", "example.org", "example.net")  # RFC 2606


def number(value: str, kind: str, key: str, rng: random.Random) -> str | None:
    """Gives one in the value's own layout, or None if there is no such range. `key` is its canonical form."""
    digits = _digits(value)
    if kind == "phone":
        return _phone(value, key, rng)
    if len(digits) >= 12 and (kind == "card" or luhn.is_valid(digits)):
        return written(_card(len(digits), rng), value)
    # No social security number that begins with 666 is issued.
    return written(_filled("666######", rng), value) if kind == "id" and len(digits) == 9 else None


def ip_address(value: str, rng: random.Random) -> str:
    if ":" in value:
        return f"2001:db8:{rng.getrandbits(16):x}::{rng.getrandbits(16):x}"  # RFC 3849
    return f"{rng.choice(_NETWORKS)}.{rng.randrange(1, 255)}"


def _phone(value: str, key: str, rng: random.Random) -> str | None:
    dialled, *extension = re.split(r"(?<=\d)(?=\W*[^\W\d])", value, maxsplit=1)
    digits = _digits(dialled)
    code = next((code for code in _PHONES if key.startswith(f"+{code}")), "")
    if re.match("0[1-9]", digits) and code in ("", "1"):  # dialled in a region that was not given
        code, key = "44", f"+44{digits[1:]}"
    own = _digits(key).removeprefix(code)
    forms = [form for form in _PHONES.get(code, ()) if len(form) == len(own) or code == "1"]
    if len(digits) < 7 or not forms:
        return None
    rng.shuffle(forms)
    form = max(forms, key=lambda form: bool(commonprefix([form, own])))  # a mobile stays one
    new = _filled(form.replace("AAA", rng.choice(_area_codes())), rng)[-min(len(own), len(digits)) :]
    rest = "".join(re.sub(r"\d", lambda _: _filled("#", rng), part) for part in extension)
    return written(digits[: -len(new)] + new, dialled) + rest


@cache
def _area_codes() -> list[str]:
    """Gives those of places. In a toll-free or a service code, 555-01xx may be in use."""
    numbers = {code: phonenumbers.PhoneNumber(1, int(f"{code}5550100")) for code in range(200, 1000)}
    local = phonenumbers.PhoneNumberType.FIXED_LINE_OR_MOBILE
    return [str(code) for code, number in numbers.items() if phonenumbers.number_type(number) == local]


def _card(length: int, rng: random.Random) -> str:
    """Where no test card is so long, one is cut or lengthened, and given its check digit."""
    if alike := [card for card in _TEST_CARDS if len(card) == length]:
        return rng.choice(alike)
    stem = (_TEST_CARDS[0] + "1" * length)[: length - 1]
    return stem + luhn.calc_check_digit(stem)


def _digits(value: str) -> str:
    return "".join(re.findall(r"\d", value))


def _filled(form: str, rng: random.Random) -> str:
    return re.sub("#", lambda _: str(rng.randrange(10)), form)


def written(digits: str, like: str) -> str:
    remaining = iter(digits)
    return re.sub(r"\d", lambda _: next(remaining), like)
