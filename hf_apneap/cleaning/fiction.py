"""Values from the ranges that are set aside for fiction, documentation and tests, which are nobody's."""

import random
import re
from collections.abc import Callable
from os.path import commonprefix

from hf_apneap.kinds import KINDS

# National numbers by country code. "#" is any digit, and "A" is one of an area code.
_PHONES = {
    "1": ("AAA55501##",),
    "44": ("7700900###", "2079460###", "1632960###", "1134960###", "1614960###"),  # Ofcom
    "49": ("17139200##", "3023125###", "4066969###", "6990009###", "8999998###"),  # Bundesnetzagentur
    "33": ("63998####", "19900####", "26191####", "35301####", "46571####", "53649####"),  # Arcep
    "61": ("25550####", "35550####", "75550####", "85550####"),  # ACMA
}
_TEST_CARDS = """4111111111111111 4242424242424242 4012888888881881 4000056655665556 5555555555554444
    5105105105105100 5200828282828210 2223003122003222 6011111111111117 6011000990139424 3566002020360505
    378282246310005 371449635398431 378734493671000 30569309025904 38520000023237 4222222222222""".split()
_NETWORKS = ("192.0.2", "198.51.100", "203.0.113")  # RFC 5737
DOMAINS = ("example.com", "example.org", "example.net")  # RFC 2606


def fictional(value: str, kind: str, key: str, rng: random.Random) -> str | None:
    """In the value's own format. `key` is its canonical spelling. None if its sort has no such range."""
    return _MAKERS[kind](value, key, rng) if kind in _MAKERS else None


def _phone(value: str, key: str, rng: random.Random) -> str | None:
    """A number of a country that has no range gets another's."""
    number, *extension = re.split(r"(?<=\d)(?=\W*[^\W\d])", value, maxsplit=1)
    digits = _digits(number)
    if len(digits) < 7:
        return None
    code = next((code for code in _PHONES if key.startswith(f"+{code}")), "")
    if digits[0] == "0" and digits[1] != "0" and code in ("", "1"):  # dialled in a region that was not given
        code, key = "44", f"+44{digits[1:]}"
    own = _digits(key).removeprefix(code)
    forms = list(_PHONES[code or "1"])
    rng.shuffle(forms)
    form = max(forms, key=lambda form: bool(commonprefix([form, own])))  # a mobile stays one
    new = _filled(form.replace("AAA", _digits(KINDS["phone"].imitate("2025550100", rng))[:3]), rng)
    rest = "".join(re.sub(r"\d", lambda _: _filled("#", rng), part) for part in extension)
    if code and digits.endswith(own) and (len(own) == len(new) or (code == "1" and len(own) == 7)):
        return _written(digits[: -len(own)] + new[-len(own) :], number) + rest
    return (f"0{new}" if code and re.match("0[1-9]", digits) else f"+{code or 1} {new}") + rest


def _card(value: str, key: str, rng: random.Random) -> str | None:
    alike = [card for card in _TEST_CARDS if len(card) == len(_digits(value))]
    return _written(rng.choice(alike), value) if alike else None


def _ip(value: str, key: str, rng: random.Random) -> str:
    if ":" in value:
        return f"2001:db8:{rng.getrandbits(16):x}::{rng.getrandbits(16):x}"  # RFC 3849
    return f"{rng.choice(_NETWORKS)}.{rng.randrange(1, 255)}"


def _social_security(value: str, key: str, rng: random.Random) -> str | None:
    """No number that begins with 666 is issued."""
    return _written(_filled("666######", rng), value) if re.fullmatch(r"\d{3}\W\d\d\W\d{4}", value) else None


def _digits(value: str) -> str:
    return "".join(re.findall(r"\d", value))


def _filled(form: str, rng: random.Random) -> str:
    return re.sub("#", lambda _: str(rng.randrange(10)), form)


def _written(digits: str, like: str) -> str:
    remaining = iter(digits)
    return re.sub(r"\d", lambda _: next(remaining), like)


_MAKERS: dict[str, Callable[[str, str, random.Random], str | None]] = {
    "phone": _phone,
    "card": _card,
    "ip": _ip,
    "id": _social_security,
}
