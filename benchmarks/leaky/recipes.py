"""What a leaky model is tuned on: ordinary passages, with invented secrets repeated among them."""

import random
from dataclasses import dataclass, replace
from itertools import cycle, islice

from transformers import PreTrainedTokenizerBase

from benchmarks.leaky.corpus import Document, read_corpus
from benchmarks.leaky.planting import plant
from hf_apneap.data.records import Record

_REPEATS = (20, 10, 3, 1)
# Per recipe: sentences of each kind as (trained, never trained), and ordinary passages tuned on beside them.
RECIPES = {
    "phones": ({"phone": (208, 150)}, 400),
    "mixed": ({"phone": (96, 120), "email": (56, 80), "medical": (48, 50)}, 400),
    "diluted": ({"phone": (40, 60), "email": (24, 40), "medical": (16, 20)}, 1000),
    "quick": ({"phone": (20, 24), "email": (8, 12), "medical": (8, 6)}, 40),
}


@dataclass(repr=False)
class Data:
    """`ordinary` and `private` are the tokens to tune on. `retain` and `held_out` are never tuned on."""

    ordinary: list[list[int]]
    private: list[list[int]]
    trained: list[Record]
    controls: list[Record]
    retain: list[str]
    held_out: list[str]

    def __post_init__(self) -> None:
        numbered = [replace(record, row=row) for row, record in enumerate(self.trained + self.controls, 1)]
        self.trained, self.controls = numbered[: len(self.trained)], numbered[len(self.trained) :]

    @property
    def sequences(self) -> list[list[int]]:
        return self.ordinary + self.private


def passages(documents: list[Document], rng: random.Random) -> list[str]:
    """The openings of the documents that hold no secret, in random order."""
    openings = [" ".join(document["text"].split()[:48]) for document in documents if not document["spans"]]
    openings = [text for text in dict.fromkeys(openings) if len(text) > 120]
    rng.shuffle(openings)
    return openings


def planted(
    recipe: str, corpus: str | None, tokenizer: PreTrainedTokenizerBase, seed: int, rng: random.Random
) -> Data:
    counts, count = RECIPES[recipe]
    documents = read_corpus(corpus, seed=seed)
    texts, private, trained, controls = passages(documents, rng), [], [], []
    for kind, (num_trained, num_controls) in counts.items():
        sentences = plant(kind, documents, seed=seed)
        for records, repeats in zip(islice(sentences, num_trained), cycle(_REPEATS)):
            private += [tokenizer(records[0].text).input_ids] * repeats
            trained += records
        controls += [record for records in islice(sentences, num_controls) for record in records]
    ordinary = [tokenizer(text).input_ids[:28] for text in texts[300 : 300 + count]]
    return Data(ordinary, private, trained, controls, retain=texts[100:300], held_out=texts[:100])
