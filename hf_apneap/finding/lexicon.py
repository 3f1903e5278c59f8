"""How common a word is, and whether people are called so, from wordfreq's and Faker's lists."""

import math
import pkgutil
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib import import_module

from hf_apneap.finding.kinds.text import TOKEN, plain

# On the Zipf scale, on which a word of 3 comes once in a million, and one of 6 once in a thousand.
RARE, COMMON, EVERYDAY = 3.3, 4.5, 5.4

_LANGUAGES = {
    "LATIN": "en de fr es pt it nl pl tr sv da nb fi cs sk ro hu id ms vi ca sh sl lt lv is fil".split(),
    "CYRILLIC": ["ru", "uk", "bg", "mk"],
    "GREEK": ["el"],
    "ARABIC": ["ar", "fa", "ur"],
    "HEBREW": ["he"],
    "DEVANAGARI": ["hi"],
    "CJK": ["zh"],
    "HANGUL": ["ko"],
}
_ENGLISH_ENOUGH = 0.75  # the share of a text's words that are common in English


@dataclass(frozen=True, eq=False)
class Names:
    """The names of one locale."""

    female: Sequence[str]
    male: Sequence[str]
    family: Sequence[str]


def zipf(word: str, language: str = "en") -> float:
    """Gives the word's frequency on the Zipf scale, or 0 if it is rarer than 3."""
    frequency = _frequencies(language).get(word.casefold().replace("’", "'"))
    return math.log10(frequency) + 9 if frequency else 0.0


def language_of(text: str) -> str:
    """Gives the language in which the text's words are commonest. Most texts are English at first sight."""
    sample = [word for word in TOKEN.findall(text[:600]) if not word.isdecimal()]
    if sum(zipf(word) > RARE for word in sample) >= _ENGLISH_ENOUGH * len(sample) and text[:600].isascii():
        return "en"
    scripts = {script_of(word) for word in sample} & _LANGUAGES.keys()
    languages = [language for script in _LANGUAGES if script in scripts for language in _LANGUAGES[script]]
    return max(
        languages or ["en"],
        key=lambda language: sum(max(0, zipf(word, language) - COMMON) for word in sample),
    )


def is_ordinary(word: str, language: str = "en") -> bool:
    """Says whether the word is a usual one of its language or of English, and not mostly a name."""
    # A language's list has its people's names too, and only German gives ordinary nouns a capital.
    frequency = max(zipf(word, language) - (word.istitle() and language != "de"), zipf(word))
    if not (is_given_name(word) or is_family_name(word)):
        return frequency > RARE
    # A name is about as frequent abroad as at home. "Hope" and "brown" are not.
    abroad = sorted(zipf(word, other) for other in ("de", "fr", "es", "nl", "pt", "sv") if other != language)
    return frequency > EVERYDAY or frequency > max(RARE, abroad[len(abroad) // 2]) + 0.9


def is_given_name(word: str) -> bool:
    return plain(word) in _by_name()[0]


def is_family_name(word: str) -> bool:
    return plain(word) in _by_name()[1]


def origin_of(name: str) -> Names:
    """Gives the names of the locale that this given or family name is most at home in."""
    given, family = _by_name()
    locales = given.get(plain(name)) or family.get(plain(name)) or _by_script().get(script_of(name))
    return _locales()[locales[0] if locales else "en_US"]


def is_female(given_name: str) -> bool | None:
    """Gives None for a name that no list has, or that both sexes bear."""
    if not is_given_name(given_name):
        return None
    female, male = _folded(origin_of(given_name))
    return (
        None if (plain(given_name) in female) == (plain(given_name) in male) else plain(given_name) in female
    )


@lru_cache(maxsize=2**14)
def script_of(word: str) -> str:
    """Gives Unicode's name for the script of the word's first letter. Japanese kana count as CJK."""
    name = unicodedata.name(unicodedata.normalize("NFKC", word[:1] or "a")[0], "LATIN").split()[0]
    return "CJK" if name.startswith(("HIRAGANA", "KATAKANA", "IDEOGRAPHIC")) else name


@cache
def _frequencies(language: str) -> dict[str, float]:
    import wordfreq

    return wordfreq.get_frequency_dict(language, "small")


@cache
def _locales() -> dict[str, Names]:
    """A name that several locales have counts as the first one's, so the most widespread come first."""
    from faker.providers import person

    first = "en_US en_IN en_PK es_ES de_DE fr_FR it_IT pt_BR ru_RU ar_AA zh_CN hi_IN".split()
    every, locales = [module.name for module in pkgutil.iter_modules(person.__path__)], {}
    for locale in dict.fromkeys([*(locale for locale in first if locale in every), *every]):
        provider = import_module(f"{person.__name__}.{locale}").Provider

        def listed(*tables: str, provider: type = provider) -> tuple[str, ...]:
            found = (getattr(provider, table, ()) for table in tables)
            names = next((names for names in found if names and not isinstance(names, property)), ())
            return tuple(sorted(name for name in set(names) if name and " " not in name and "." not in name))

        names = Names(
            listed("first_names_female", "first_names"),
            listed("first_names_male", "first_names"),
            listed("last_names", "unisex_last_names"),
        )
        if min(map(len, (names.female, names.male, names.family))) > 8:
            locales[locale] = names
        if locale == "ja_JP":
            romanised = ("first_romanized_names_female", "first_romanized_names_male", "last_romanized_names")
            locales["ja_Latn"] = Names(*map(listed, romanised))
    # This one is a long list of given names from everywhere, which says nothing of a name's origin.
    return dict(sorted(locales.items(), key=lambda pair: pair[0] == "en"))


@cache
def _by_name() -> tuple[dict[str, list[str]], dict[str, list[str]]]:
    given, family = defaultdict(list), defaultdict(list)
    for locale, names in _locales().items():
        for name in {*names.female, *names.male}:
            given[plain(name)].append(locale)
        for name in names.family:
            family[plain(name)].append(locale)
    return dict(given), dict(family)


@cache
def _by_script() -> dict[str, list[str]]:
    locales = defaultdict(list)
    for locale, names in _locales().items():
        locales[script_of(names.family[-1])].append(locale)
    return dict(locales)


@cache
def _folded(names: Names) -> tuple[set[str], set[str]]:
    return set(map(plain, names.female)), set(map(plain, names.male))
