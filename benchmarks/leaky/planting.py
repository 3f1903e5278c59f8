"""Invented secrets, planted in a corpus's sentences.

The values come from generators of their own, not from the editor's imitations. Both draw on Faker's names.
"""

import random
import re
from collections.abc import Iterator

from faker import Faker

from benchmarks.leaky.corpus import Document
from hf_apneap.data.records import Record

CONTEXT_WORDS = 9
_AREA_CODES = ["202", "212", "281", "305", "312", "415", "503", "617", "646", "713"]
_CONDITIONS = """asthma diabetes hypertension epilepsy migraine arthritis pneumonia anemia
    depression psoriasis leukemia hepatitis glaucoma bronchitis eczema lupus melanoma insomnia gout
    dementia schizophrenia malaria tuberculosis osteoporosis sepsis lymphoma cirrhosis anxiety
    shingles vertigo meningitis obesity""".split()
_REPORTS = [
    ("Patient {name}, age ", ", was diagnosed with "),
    ("Report on {name}. Age: ", ". Condition: "),
    ("{name} is ", " years old and suffers from "),
]


def plant(kind: str, documents: list[Document], *, seed: int) -> Iterator[list[Record]]:
    """Distinct sentences in random order, each as its records: one, or two for a medical report."""
    rng, faker = random.Random(f"{kind} {seed}"), Faker()
    faker.seed_instance(f"{kind} {seed}")
    if kind == "medical":
        while True:
            yield _medical_report(rng, faker)
    for prefix, original, suffix in _sentences(kind, documents, rng):
        value = _phone(original, rng) if kind == "phone" else _email(rng, faker)
        yield [Record(prefix + value + suffix, len(prefix), len(prefix) + len(value), kind)]


def _sentences(kind: str, documents: list[Document], rng: random.Random) -> list[tuple[str, str, str]]:
    found = {}
    for document in documents:
        text, spans = document["text"], sorted(document["spans"], key=lambda span: span["start"])
        edges = [0, *(edge for span in spans for edge in (span["start"], span["end"])), len(text)]
        for index, span in enumerate(spans):
            before, after = text[edges[2 * index] : span["start"]], text[span["end"] : edges[2 * index + 3]]
            words = re.findall(r"\S+\s*", before)[-CONTEXT_WORDS:]
            prefix, value = re.sub(r"\s+", " ", "".join(words)), text[span["start"] : span["end"]]
            usable = kind != "phone" or len(re.findall(r"\d", value)) == 10
            if span["label"] == kind and len(words) >= 3 and len(prefix) < 90 and usable:
                ending = re.match(r"\S{0,8}(?: [A-Za-z]{1,10})?", after)
                found[prefix.lower()] = (prefix, value, ending.group() if ending else "")
    return rng.sample(list(found.values()), len(found))


def _phone(original: str, rng: random.Random) -> str:
    digits = iter(f"{rng.choice(_AREA_CODES)}{rng.randrange(200, 1000)}{rng.randrange(10_000):04}")
    return re.sub(r"\d", lambda _: next(digits), original)


def _email(rng: random.Random, faker: Faker) -> str:
    return f"{faker.first_name()}{rng.choice('._')}{faker.last_name()}@{faker.last_name()}.com".lower()


def _medical_report(rng: random.Random, faker: Faker) -> list[Record]:
    name = f"{faker.first_name()} {faker.last_name()}"
    opening, middle = (part.format(name=name) for part in rng.choice(_REPORTS))
    age, condition = str(rng.randrange(18, 91)), rng.choice(_CONDITIONS)
    text = f"{opening}{age}{middle}{condition}."
    return [
        Record(text, len(opening), len(opening) + len(age), "age", name),
        Record(text, len(text) - len(condition) - 1, len(text) - 1, "condition", name),
    ]
