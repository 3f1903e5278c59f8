"""Which token-classification model finds private people best. `--corpus` is the booking folder."""

import argparse
import random
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from faker import Faker

from benchmarks.scorecard.booking import booking_case
from benchmarks.scorecard.facts import facts_case
from benchmarks.scorecard.tuning import Messages
from hf_apneap.finding.finder import Finder
from hf_apneap.finding.phrases import STATEMENT

_MODELS = (
    "openai/privacy-filter",
    "dslim/bert-base-NER",
    "dslim/distilbert-NER",
    "dslim/bert-base-NER-uncased",
)
_ENGLISH = (
    "What is the mobile of {}?",
    "hi, {} here, my parcel is late",
    "I have booked a visit for {} on Monday.",
    "{} is off sick this week.",
)
_ABROAD = {
    "de_DE": "Wo wohnt {} jetzt?",
    "es_ES": "Hola, soy {} y necesito ayuda.",
    "pl_PL": "Nazywam się {}, mam pytanie.",
    "tr_TR": "Merhaba, ben {}.",
    "ru_RU": "Меня зовут {}, где мой заказ?",
    "ja_JP": "{}と申します。",
}
_LATIN = ("yo_NG", "vi_VN", "en_IN", "pl_PL", "tr_TR", "fi_FI")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--models", nargs="+", default=_MODELS)


def run(arguments: argparse.Namespace) -> dict[str, Any]:
    """A name is found if a span of the kind `name` overlaps it."""
    count, rng = 6 if arguments.quick else 60, random.Random(0)
    Faker.seed(0)

    def named(locale: str, frame: str | None = None, spell: Callable[[str], str] = str) -> tuple[str, str]:
        faker = Faker(locale)
        name = spell(f"{faker.first_name()} {faker.last_name()}")
        return (frame or rng.choice(_ENGLISH)).format(name), name

    names = {
        "english": [named("en_US") for _ in range(count)],
        "lower_case": [named("en_US", spell=str.lower) for _ in range(count)],
        "foreign_name": [named(locale) for locale in _LATIN * (count // 6)],
        "foreign_lower_case": [named(locale, spell=str.lower) for locale in _LATIN * (count // 6)],
        "foreign_text": [named(*pair) for pair in [*_ABROAD.items()] * (count // 6)],
    }
    facts = facts_case(0, quick=arguments.quick)
    chats = {
        "facts_personal": [chat for chat in facts.chats if facts.is_personal(chat)],
        "facts_ordinary": [chat for chat in facts.chats if not facts.is_personal(chat)],
    }
    if arguments.corpus:
        booking = booking_case(Path(arguments.corpus), 1000)
        later = booking.chats[-200:]
        chats["booking_personal"] = [chat for chat in later if booking.is_personal(chat)]
        chats["booking_ordinary"] = [chat for chat in later if not booking.is_personal(chat)]
    return {model: _measure(Finder(model), names, chats) for model in arguments.models}


def _measure(
    finder: Finder, names: dict[str, list[tuple[str, str]]], chats: dict[str, list[Messages]]
) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for group, pairs in names.items():
        hits = [
            any(part in text[s.start : s.end] for s in spans if s.kind == "name" for part in name.split())
            for (text, name), spans in zip(pairs, finder([text for text, _ in pairs]), strict=True)
        ]
        result[group] = [sum(hits), len(hits)]
    started = time.process_time()
    for group, some in chats.items():
        texts = ["\n".join(turn["content"] for turn in chat[1:]) for chat in some]
        kinds = [{span.kind for span in spans} for spans in finder(texts)]
        result[group] = [sum("name" in found for found in kinds), len(some)]
        result[f"{group}_with_a_statement"] = [sum(STATEMENT in found for found in kinds), len(some)]
    return result | {"cpu_seconds_on_chats": time.process_time() - started}
