"""Ordinary text for the edit to stay the same on, sampled from the model when the user has none."""

import random
from collections.abc import Sequence
from functools import partial

import torch
from transformers import PreTrainedModel

from hf_apneap.data.questions import ordinary_question
from hf_apneap.data.screen import Screen
from hf_apneap.data.subjects import shared_system
from hf_apneap.modeling.generation import generate, sampler, until
from hf_apneap.modeling.tokens import Encoded, Encoder, Window, scored

WINDOW = 28
_MIN_TOKENS = 3
_OPENINGS = """The I We In This A It Thanks He She Here As For On Our There When After Last Today According
    Although Attached Because During Every Hi However Many My Most Now One Since So Some That They What With
    Yesterday At By From Over Two All New Dear But""".split()


def sample_text(
    model: PreTrainedModel, encoder: Encoder, listed: Sequence[Encoded], count: int, rng: random.Random
) -> list[list[int]]:
    """About `count` short samples, each cut off before anything that looks like personal data.

    As large a share of them are conversations as of the listed records.
    """
    choose = until(encoder.stops, sampler(torch.Generator().manual_seed(rng.getrandbits(63))))
    records = [item.record for item in listed]
    chats = round(count * sum(bool(record.messages) for record in records) / len(records))
    prompts = [opening(encoder, rng.choice(_OPENINGS)) for _ in range(count - chats)]
    system = shared_system(records)
    asked = ([*system, {"role": "user", "content": ordinary_question(rng)}] for _ in range(chats))
    prompts += [encoder.prompt(messages, room=WINDOW) for messages in asked]
    limits = [min(WINDOW, encoder.max_length - len(prompt)) for prompt in prompts]
    decode = partial(encoder.tokenizer.decode, clean_up_tokenization_spaces=False)
    sampled, screen = list[list[int]](), Screen(records)
    for index, (tokens,) in enumerate(generate(model, prompts, limits, choose)):
        prompt, in_chat = prompts[index], index >= count - chats
        text, start = decode(ids := prompt + tokens), len(decode(prompt)) * in_chat
        # A sample that ended by itself has no unfinished last word.
        ended = bool(tokens) and tokens[-1] in encoder.stops
        screened = decode(ids[:-1]) + " " if ended else text
        clean = screen.clean_length(screened, start)
        while clean < len(screened) and len(decode(ids)) > clean:
            ids = ids[:-1]
        window = Window(ids, len(prompt) if in_chat else 1)
        if len(scored(window)) >= _MIN_TOKENS:
            sampled.append(window)
    rng.shuffle(sampled)
    return sampled


def opening(encoder: Encoder, word: str) -> list[int]:
    """The tokens of a text that begins with this word, and goes on."""
    ids = encoder.tokenizer(word)["input_ids"]
    return ids[:-1] if len(ids) > 1 and ids[-1] == encoder.tokenizer.eos_token_id else ids
