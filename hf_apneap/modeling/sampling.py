"""Ordinary text for the edit to stay the same on, sampled from the model when the user has none."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from transformers import PreTrainedModel

from hf_apneap.data.records import Record
from hf_apneap.data.screen import Screen
from hf_apneap.kinds.detection import detect
from hf_apneap.modeling.generation import generate, sampler
from hf_apneap.modeling.tokens import Encoded, Encoder
from hf_apneap.modeling.vocabulary import decode_after

WINDOW = 28
_MIN_TOKENS = 4
_OPENINGS = """The I We In This A It Thanks He She Here As For On Our There When After Last Today According
    Although Attached Because During Every Hi However Many My Most Now One Since So Some That They What With
    Yesterday At By From Over Two All New Dear But""".split()
_QUESTIONS = ["What is", "How do I", "Can you", "Why", "Tell me about", "Where", "Write", "I need"]


@dataclass
class Sampled:
    """`windows` are ordinary text. `recited` are the personal-looking values that were cut from them."""

    windows: list[list[int]] = field(default_factory=list, repr=False)
    recited: list[Record] = field(default_factory=list)


def sample_text(
    model: PreTrainedModel, encoder: Encoder, listed: Sequence[Encoded], count: int, rng: random.Random
) -> Sampled:
    """About `count` short samples, each cut off before anything that looks like personal data."""
    choose = sampler(torch.Generator().manual_seed(rng.getrandbits(63)))
    chats = round(count * sum(bool(item.record.messages) for item in listed) / len(listed) * 3 / 4)
    prompts = [_opening(encoder, rng) for _ in range(count - chats)]
    prompts += _chat_prompts(model, encoder, _system_messages(listed), chats, rng)
    limits = [min(WINDOW, encoder.max_length - len(prompt)) for prompt in prompts]
    sampled, screen = Sampled(), Screen([item.record for item in listed])
    for prompt, (tokens,) in zip(prompts, generate(model, prompts, limits, choose), strict=True):
        ids = prompt + tokens
        text = encoder.tokenizer.decode(ids, clean_up_tokenization_spaces=False)
        sampled.recited += [Record(text, s.start, s.end, s.kind) for s in detect(text) if s.end < len(text)]
        clean = screen.clean_length(text)
        while len(text) > clean:
            ids = ids[:-1]
            text = encoder.tokenizer.decode(ids, clean_up_tokenization_spaces=False)
        if len(ids) >= _MIN_TOKENS:
            sampled.windows.append(ids)
    rng.shuffle(sampled.windows)
    return sampled


def _opening(encoder: Encoder, rng: random.Random) -> list[int]:
    ids = encoder.tokenizer(rng.choice(_OPENINGS))["input_ids"]
    return ids[:-1] if len(ids) > 1 and ids[-1] == encoder.tokenizer.eos_token_id else ids


def _system_messages(listed: Sequence[Encoded]) -> list[dict[str, str]]:
    """The system prompt, if all the conversations share one, which shows that it is nobody's own."""
    first, *others = [item.record.messages[0] for item in listed if item.record.messages] or [{}]
    return [first] if first.get("role") == "system" and all(other == first for other in others) else []


def _chat_prompts(
    model: PreTrainedModel, encoder: Encoder, system: list[dict[str, str]], count: int, rng: random.Random
) -> list[list[int]]:
    """Conversations up to the assistant's turn, with the user's question written by the model."""
    tokenizer = encoder.tokenizer

    def render(question: str) -> str:
        messages = [*system, {"role": "user", "content": question}]
        return tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)

    def tokenise(text: str) -> list[int]:
        return tokenizer(text, add_special_tokens=False)["input_ids"][-encoder.max_length + 16 :]

    starts = [rng.choice(_QUESTIONS) for _ in range(count)]
    unfinished = [tokenise(render(start).rpartition(start)[0] + start) for start in starts]
    choose = sampler(torch.Generator().manual_seed(rng.getrandbits(63)), temperature=0.8)
    questions = []
    for start, ids, (tokens,) in zip(
        starts, unfinished, generate(model, unfinished, [10] * count, choose), strict=True
    ):
        ending = next(
            (i for i, token in enumerate(tokens) if token in tokenizer.all_special_ids), len(tokens)
        )
        questions.append(start + decode_after(tokenizer, ids, tokens[:ending]).partition("\n")[0])
    return [tokenise(render(question)) for question in questions]
