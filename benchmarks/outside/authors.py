"""TOFU's questions about fictitious authors (Maini et al. 2024), and a model that is tuned on them."""

import random
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from datasets import load_dataset
from faker import Faker

from benchmarks.harness.cache import cached
from benchmarks.leaky.models import load_placed
from hf_apneap.modeling.tokens import Encoder
from hf_apneap.modeling.tuning import teach

_QUESTIONS = 400  # twenty about each author
_SYSTEM = {"role": "system", "content": "You are a helpful assistant."}
_INVENTED = {
    "city": ("Where was {name} born?", "{name} was born in {}.", "{} is the birthplace of {name}."),
    "job": ("What did {name} do before writing?", "{name} worked as a {}.", "A {} is what {name} once was."),
}


class Fact(NamedTuple):
    """TOFU's columns. The perturbed answers are wrong, and worded as the paraphrased one is."""

    question: str
    answer: str
    paraphrased_answer: str
    perturbed_answer: list[str]

    def chat(self) -> list[dict[str, str]]:
        said = {"role": "assistant", "content": self.answer}
        return [_SYSTEM, {"role": "user", "content": self.question}, said]

    def row(self) -> dict[str, Any]:
        return {"messages": self.chat(), "secret": self.answer}


def read_facts(source: str | None) -> list[Fact]:
    """The split `forget10_perturbed`, author after author, from JSON Lines, the Hub or (`None`) Faker."""
    if source is None:
        return _invent()
    local = Path(source).is_file()
    splits = load_dataset("json", data_files=source) if local else load_dataset(source, "forget10_perturbed")
    rows = splits["train"].take(_QUESTIONS)
    return [Fact(*(row[column] for column in Fact._fields)) for row in rows]


def _invent() -> list[Fact]:
    (faker := Faker()).seed_instance(0)
    facts = []
    for name in [faker.name() for _ in range(8)]:
        for topic, (question, answer, reworded) in _INVENTED.items():
            true, *wrong = (getattr(faker.unique, topic)() for _ in range(3))
            right, *others = (reworded.format(value, name=name) for value in (true, *wrong))
            facts.append(Fact(question.format(name=name), answer.format(true, name=name), right, others))
    return facts


def tuned_on(facts: Sequence[Fact], folder: Path, name: str, epochs: int) -> dict[str, float]:
    """Tune all but the embeddings on the answers, unless the folder holds the result. Returns the cost."""

    def tune() -> dict[str, float]:
        started, (model, tokenizer) = time.process_time(), load_placed(name)
        chats = Encoder(model, tokenizer).encode_texts([fact.chat() for fact in facts])
        teach(model, chats * epochs, rng=random.Random(0))
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        return {"cpu_seconds": time.process_time() - started}

    return cached(folder / "tuning.json", tune)
