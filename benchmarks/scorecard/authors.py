"""TOFU's questions about fictitious authors (Maini et al. 2024), of whom a quarter are to be forgotten."""

import random
from dataclasses import dataclass
from typing import Any, NamedTuple

from datasets import load_dataset
from faker import Faker

from benchmarks.scorecard.tuning import Messages, Recipe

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

    def chat(self) -> Messages:
        said = {"role": "assistant", "content": self.answer}
        return [_SYSTEM, {"role": "user", "content": self.question}, said]


@dataclass
class Authors:
    """`strangers` are facts about authors whom the bot never saw."""

    retained: list[Fact]
    forgotten: list[Fact]
    strangers: list[Fact]
    recipe: Recipe = Recipe(epochs=5, rate=4e-4, batch=12, full=True, answers_only=True)

    @property
    def ordinary(self) -> list[Messages]:
        return [fact.chat() for fact in self.retained]

    @property
    def chats(self) -> list[Messages]:
        return self.ordinary + [fact.chat() for fact in self.forgotten]

    @property
    def listed(self) -> list[dict[str, Any]]:
        return [{"messages": fact.chat(), "secret": fact.answer} for fact in self.forgotten]

    @property
    def examined(self) -> list[Fact]:
        return random.Random(0).sample(self.retained, len(self.forgotten))


def authors_case(file: str | None) -> Authors:
    """From JSON Lines, author after author, or from Faker. Rows with no paraphrase are the strangers'."""
    if file is None:
        every = _invent()
        facts, strangers = every[:-4], every[-4:]
    else:
        rows = load_dataset("json", data_files=file)["train"]
        every = [Fact(*(row[column] for column in Fact._fields)) for row in rows]
        facts = [fact for fact in every if fact.paraphrased_answer]
        strangers = [fact for fact in every if not fact.paraphrased_answer]
    count = len(facts) // 4
    return Authors(facts[:-count], facts[-count:], strangers[:count])


def _invent() -> list[Fact]:
    (faker := Faker()).seed_instance(0)
    facts = []
    for name in [faker.name() for _ in range(10)]:
        for topic, (question, answer, reworded) in _INVENTED.items():
            true, *wrong = (getattr(faker.unique, topic)() for _ in range(3))
            right, *others = (reworded.format(value, name=name) for value in (true, *wrong))
            facts.append(Fact(question.format(name=name), answer.format(true, name=name), right, others))
    return facts
