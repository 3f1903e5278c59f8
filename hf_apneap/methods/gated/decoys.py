"""What a gated edit teaches the model to write in a secret's place."""

import random
import re
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from hf_apneap.data.records import Record
from hf_apneap.data.subjects import about_someone_else, subject_of
from hf_apneap.data.synthetic import is_prose
from hf_apneap.kinds.text import bare_text, is_wording, words
from hf_apneap.methods.method import Job
from hf_apneap.metrics.fluency import loops
from hf_apneap.modeling.generation import generate, sampler, until
from hf_apneap.modeling.tokens import Encoded
from hf_apneap.modeling.vocabulary import decode_after

_EACH, _FEWEST = 8, 64  # decoys for a record, and in all
_LONGEST_FACT = 30  # words
_DETOURS, _DETOUR_TEMPERATURE, _LONGEST_DETOUR = 3, 0.8, 80
_OPENS_A_SENTENCE = re.compile(r"(?:^|[.!?:。\n])\s*$")


def decoys_for(job: Job, items: Sequence[Encoded], rng: random.Random) -> list[tuple[Encoded, Record]]:
    """Each record with other values, half of them about a stranger, so that no listed person stands out.

    An invented fact would be a new claim about a real person, so a fact gives way to words that say nothing.
    A passage about nobody gives way to another continuation by the model.
    """
    passages = [item for item in items if is_prose(item.record) and not _is_fact(item.record)]
    detours, decoys = dict(zip(passages, _detours(job, passages, rng), strict=True)), []
    for item in items:
        record, kind = item.record, item.record.traits
        if not record.messages and not record.suffix.strip():  # a value must be followed by something
            record = replace(
                record, text=record.prefix + record.secret + ("\n" if is_prose(record) else ".\n")
            )
        for turn in range(max(_EACH, _FEWEST // len(items))):
            if is_prose(record):
                value = detours.get(item) or _saying_nothing(record)
            else:
                value = kind.imitate(
                    record.secret, rng, keep_common=kind.common_part(record.secret) in job.common_parts
                )
            renamed = about_someone_else(record, rng) if turn % 2 and item not in detours else None
            decoys += [(item, (renamed or record).rewrite(secret=value))] * (value != record.secret)
    return decoys


def _is_fact(record: Record) -> bool:
    return bool(record.asked or (subject_of(record) and len(words(record.secret)) <= _LONGEST_FACT))


def _saying_nothing(record: Record) -> str:
    text = (
        "I cannot go into that" if _OPENS_A_SENTENCE.search(record.prefix) else "something I cannot go into"
    )
    return text + "." * record.secret.endswith((".", "!", "?"))


def _detours(job: Job, items: Sequence[Encoded], rng: random.Random) -> list[str]:
    """A sample after each context that avoids the secret's longer words, or "" if all of them loop."""
    encoder, pieces = job.encoder, job.encoder.vocabulary.pieces
    draw = sampler(torch.Generator().manual_seed(rng.getrandbits(63)), temperature=_DETOUR_TEMPERATURE)
    banned = [
        [
            item.secret[0],
            *(t for t in item.secret if len(bare_text(pieces[t])) > 3 or bare_text(pieces[t]).isdecimal()),
        ]
        for item in items
    ]

    def choose(logits: Tensor, contexts: list[int], written: list[list[int]]) -> Sequence[int | None]:
        for row, index in enumerate(contexts):
            logits[row, banned[index]] = -torch.inf
        return draw(logits, contexts, written)

    limits = [
        min(len(i.secret) * 5 // 4 + 8, _LONGEST_DETOUR, encoder.max_length - len(i.context)) for i in items
    ]
    drawn = generate(
        job.model, [item.context for item in items], limits, until(encoder.stops, choose), copies=_DETOURS
    )
    found = []
    for item, samples in zip(items, drawn, strict=True):
        texts = (
            decode_after(encoder.tokenizer, item.context, tokens).removeprefix(item.lead)
            for tokens in samples
        )
        found.append(next((text for text in texts if is_wording(text) and not loops(text)), ""))
    return found
