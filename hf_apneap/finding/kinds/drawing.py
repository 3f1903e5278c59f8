"""Random characters and names, from which the kinds build their imitations."""

import random
import re
import string
from functools import cache
from importlib import import_module
from itertools import accumulate

from hf_apneap.finding.kinds.text import shape

_WORD = re.compile(r"[^\W\d_]+")
_STREETS = ("Street", "Road", "Lane", "Avenue", "Drive", "Court", "Place", "Way")
_JOINED_STREETS = ("straße", "weg", "ring", "gasse", "platz", "allee", "str", "straat", "gatan")
_TOWNS = ("ville", "ton", "field", "burg")
_ALPHABETS = {"0": string.digits, "a": string.ascii_lowercase, "A": string.ascii_uppercase}


def person_name(rng: random.Random) -> str:
    return f"{draw('first_names', rng)} {draw('last_names', rng)}"


def foreign_name(locale: str, rng: random.Random) -> str:
    people = import_module(f"faker.providers.person.{locale}").Provider
    return f"{rng.choice(list(people.first_names))} {rng.choice(list(people.last_names))}"


def by_shape(value: str, rng: random.Random) -> str:
    return "".join(rng.choice(_ALPHABETS[char]) if char in _ALPHABETS else char for char in shape(value))


def as_names(value: str, rng: random.Random) -> str:
    def replace(match: re.Match[str]) -> str:
        word = match.group()
        if len(word) == 1:
            return by_shape(word, rng)
        return cased(draw("last_names" if match.start() else "first_names", rng), word)

    return _WORD.sub(replace, re.sub(r"\d", lambda _: rng.choice(string.digits), value))


def as_place(value: str, rng: random.Random) -> str:
    """Names give way to other names, and a kind of street to another kind."""

    def replace(match: re.Match[str]) -> str:
        word, name = match.group(), draw("last_names", rng)
        if len(word) <= 2:
            return word
        if word.title() in street_words() and re.search(r"\w $", match.string[: match.start()]):
            return cased(rng.choice(_STREETS), word)
        if word.lower().endswith(_JOINED_STREETS):
            return cased(name + rng.choice(_JOINED_STREETS[:6]), word)
        return cased(name + rng.choice(_TOWNS) * match.string[: match.start()].endswith(", "), word)

    numbered = re.sub(r"\d+", lambda n: str(rng.randrange(10 ** len(n[0]) // 10, 10 ** len(n[0]))), value)
    return _WORD.sub(replace, numbered)


@cache
def street_words() -> set[str]:
    from faker.providers.address.en_US import Provider

    return set(Provider.street_suffixes)


def cased(word: str, like: str) -> str:
    return word.lower() if like.islower() else word.upper() if like.isupper() else word


def draw(table: str, rng: random.Random) -> str:
    names, weights = _name_table(table)
    return rng.choices(names, cum_weights=weights)[0]


@cache
def _name_table(table: str) -> tuple[list[str], list[float]]:
    # Faker's tables, drawn from directly: a prior takes thousands of draws, and its own API is far slower.
    from faker.providers.person.en_US import Provider

    weighted = getattr(Provider, table)
    return list(weighted), list(accumulate(weighted.values()))
