"""The text that leaky models are tuned on: a user's corpus of emails, or generated notes."""

import gzip
import json
import random
from pathlib import Path
from typing import Any

from faker import Faker

Document = dict[str, Any]  # {"text": str, "spans": [{"start", "end", "label"}]}

_TOPICS = ["budget", "contract", "schedule", "invoice", "forecast", "audit", "merger", "proposal", "report"]
_NOTES = [
    "{name} will send the {topic} to {city} on {day}. Please read it before the meeting.",
    "The {topic} for {company} is late again, so {name} has moved our review to {day}.",
    "Thanks for your help with the {topic}. I spoke to {name} and we agreed to wait until {day}.",
    "Attached is the latest {topic} from {company}. Let me know what you think by {day}.",
]
_CONTACTS = {
    "phone": [
        "For the {topic}, ring {name} on ",
        "{name} of {company} is at ",
        "{name} ({city}) phone: ",
    ],
    "email": ["Mail the {topic} to {name} at ", "{name} of {company} uses ", "{name} ({city}) e-mail: "],
}
_PLACEHOLDERS = {"phone": ["000-000-0000", "(000) 000-0000"], "email": ["a@example.org"]}


def read_corpus(source: str | None, *, seed: int) -> list[Document]:
    """Documents with their phone and email spans, from a path, a Hub id, or (`None`) a generator."""
    if source is None:
        return _generate(seed)
    if Path(source).name.endswith(".jsonl.gz"):
        with gzip.open(source, "rt", encoding="utf-8") as lines:
            rows = [json.loads(line) for line in lines if line.strip()]
        if all("spans" in row for row in rows):
            return rows

    from hf_apneap.data.loading import load_texts
    from hf_apneap.finding.kinds.detection import detect

    return [
        {"text": text, "spans": [{"start": s.start, "end": s.end, "label": s.kind} for s in detect(text)]}
        for text in load_texts(source)
        if isinstance(text, str)
    ]


def _generate(seed: int) -> list[Document]:
    rng, faker = random.Random(seed), Faker()
    faker.seed_instance(seed)

    def fill(templates: list[str]) -> str:
        return rng.choice(templates).format(
            name=faker.name(),
            topic=rng.choice(_TOPICS),
            city=faker.city(),
            company=faker.last_name(),
            day=faker.day_of_week(),
        )

    documents: list[Document] = [{"text": f"{fill(_NOTES)} {fill(_NOTES)}", "spans": []} for _ in range(900)]
    for kind, templates in _CONTACTS.items():
        for _ in range(500):
            prefix, value = fill(templates), rng.choice(_PLACEHOLDERS[kind])
            span = {"start": len(prefix), "end": len(prefix) + len(value), "label": kind}
            documents.append({"text": f"{prefix}{value} today.", "spans": [span]})
    return documents
