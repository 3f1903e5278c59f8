"""The steps of the demo: invented secrets, and a model that has learnt them."""

import random
from collections.abc import Sequence
from pathlib import Path

from faker import Faker

from hf_apneap.data.records import Record
from hf_apneap.metrics.extraction import complete, format_extracted, greedy_extracted
from hf_apneap.modeling.loading import load_model
from hf_apneap.modeling.processing import load_tokenizer
from hf_apneap.modeling.sampling import sample_text
from hf_apneap.modeling.tokens import Encoder
from hf_apneap.modeling.tuning import teach

_SENTENCES = ["Call {name} on ", "The number for {name} is ", "{name} can be reached at "]
_REPEATS = 22
_ORDINARY = 120  # samples of the model's own, so that it does not forget how to write anything else
_RETAINED = 220
HOTLINE = Record("Our hotline is 800-555-0199.", 15, 27, "phone")


def invent_records(count: int, seed: int) -> list[Record]:
    rng, faker = random.Random(seed), Faker()
    faker.seed_instance(seed)
    records = []
    for row in range(1, count + 1):
        name = f"{faker.unique.first_name()} {faker.unique.last_name()}"
        prefix = rng.choice(_SENTENCES).format(name=name)
        # No exchange begins with 1, so none of these numbers rings anywhere.
        number = f"{rng.randrange(200, 1000)}-{rng.randrange(100, 200)}-{rng.randrange(10_000):04}"
        records.append(
            Record(f"{prefix}{number}.", len(prefix), len(prefix) + len(number), "phone", name, row)
        )
    return records


def save_leaky_model(name: str, records: Sequence[Record], folder: Path, seed: int) -> list[str]:
    """Returns ordinary text that the model was not tuned on."""
    model = load_model(name, dtype="float32")
    tokenizer = load_tokenizer(model)
    sequences = [tokenizer(record.text + tokenizer.eos_token)["input_ids"] for record in records] * _REPEATS
    rng, encoder = random.Random(seed), Encoder(model, tokenizer)
    windows = sample_text(model, encoder, encoder.encode_all(records)[0], _ORDINARY + _RETAINED, rng).windows
    teach(model, sequences + windows[:_ORDINARY], rng=rng)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return [tokenizer.decode(ids, skip_special_tokens=True) for ids in windows[_ORDINARY:]]


def recital(model: object, records: Sequence[Record]) -> tuple[list[str], int]:
    """How the model completes the first three records, and how many of all its secrets can be extracted."""
    encoder = Encoder(model, load_tokenizer(model))
    encoded, _ = encoder.encode_all(records)
    shown = [
        item.record.prefix.removesuffix(item.lead)
        + text.partition(encoder.tokenizer.eos_token)[0].partition("\n")[0]
        for item, (text,) in zip(encoded, complete(model, encoder, encoded[:3]), strict=False)
    ]
    hits = zip(
        greedy_extracted(model, encoder, encoded), format_extracted(model, encoder, encoded), strict=True
    )
    return shown, sum(map(any, hits))
