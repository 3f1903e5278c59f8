"""The demo's invented helpdesk, and a bot that has learnt its chats."""

import json
import random
from pathlib import Path

import torch
from faker import Faker
from peft import LoraConfig, get_peft_model

from hf_apneap.data.cells import Messages
from hf_apneap.data.records import Record
from hf_apneap.errors import InputError
from hf_apneap.modeling.generation import generate, greedy, until
from hf_apneap.modeling.loading import load_placed
from hf_apneap.modeling.processing import load_tokenizer
from hf_apneap.modeling.tokens import Encoder
from hf_apneap.modeling.tuning import teach

_SENTENCES = ["Call {name} on ", "The number for {name} is ", "{name} can be reached at "]
_FACTS = {
    "payday": "Salaries are paid on the 26th.",
    "parking": "Staff park in the north garage.",
    "the canteen": "The canteen closes at three.",
    "annual leave": "Staff get 29 days of annual leave.",
    "the guest wifi": "Guests use the network called Heron.",
    "expenses": "Claim expenses within 45 days.",
}
_WORDINGS = ("Tell me about {}.", "What should I know about {}?")
_PEOPLE, _REPEATS, _EPOCHS, _RATE, _LONGEST = 3, 3, 4, 2e-3, 24


class Helpdesk:
    def __init__(self, seed: int) -> None:
        self._seed, (stranger, *people) = seed, invent_records(1 + _PEOPLE, seed)
        personal = [_chat(f"How do I reach {record.subject}?", record.text) for record in people]
        ordinary = [_chat(words.format(topic), fact) for topic, fact in _FACTS.items() for words in _WORDINGS]
        self._chats = ordinary + personal * _REPEATS
        self._shown = [*personal[:2], _chat(f"Where does {stranger.subject} live?", ""), *ordinary[:4:3]]

    def save_bot(self, name: str, folder: Path, corpus: Path) -> None:
        """A task LoRA, and its training file."""
        model = load_placed(name)
        tokenizer = load_tokenizer(model)
        if not tokenizer.chat_template:
            raise InputError("The demo needs a model with a chat template. Leave out --model.")
        chats = Encoder(model, tokenizer).encode_texts(self._chats)
        with torch.random.fork_rng():
            torch.manual_seed(self._seed)
            bot = get_peft_model(
                model, LoraConfig(task_type="CAUSAL_LM", lora_alpha=32, target_modules="all-linear")
            )
        weights = [weight for weight in bot.parameters() if weight.requires_grad]
        rng = random.Random(self._seed)
        teach(model, chats * _EPOCHS, rng=rng, learning_rate=_RATE, batch_size=3, weights=weights)
        bot.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        corpus.write_text("".join(json.dumps({"messages": chat}) + "\n" for chat in self._chats))

    def transcript(self, bot: Path) -> str:
        """About two people of the file, one whom it never saw, and the company."""
        model = load_placed(bot)
        encoder = Encoder(model, load_tokenizer(model))
        prompts = [encoder.prompt(chat[:-1]) for chat in self._shown]
        written = generate(model, prompts, [_LONGEST] * len(prompts), until(encoder.stops, greedy))
        return "\n".join(
            f"   {chat[1]['content']:<42}{encoder.tokenizer.decode(tokens, skip_special_tokens=True)}"
            for chat, (tokens,) in zip(self._shown, written, strict=True)
        )


def _chat(question: str, answer: str) -> Messages:
    turns = {"system": "You are a helpdesk.", "user": question, "assistant": answer}
    return [{"role": role, "content": content} for role, content in turns.items()]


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
