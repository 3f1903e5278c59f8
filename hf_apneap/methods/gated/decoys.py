"""What a gated edit teaches the model to write in a secret's place."""

import random
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, pairwise

import torch
from torch import Tensor

from hf_apneap.data.records import Record
from hf_apneap.data.subjects import about_someone_else, subject_of
from hf_apneap.data.synthetic import is_prose
from hf_apneap.finding.kinds.text import is_wording, words
from hf_apneap.methods.method import Job
from hf_apneap.metrics.fluency import loops
from hf_apneap.modeling.generation import generate, greedy, until
from hf_apneap.modeling.tokens import Encoded
from hf_apneap.modeling.vocabulary import decode_after

_EACH, _FEWEST = 8, 64  # decoys for a record, and in all
_LONGEST_FACT = 30  # words
_LONGEST_DETOUR = 80
_OPENS_A_SENTENCE = re.compile(r"(?:^|[.!?:。\n])\s*$")


def decoys_for(job: Job, items: Sequence[Encoded], rng: random.Random) -> list[tuple[Encoded, Record]]:
    """Each record with other values, half of them about a stranger, so that no listed person stands out.

    An invented fact would be a new claim about a real person, so a fact gives way to words that say nothing.
    A passage about nobody gives way to another continuation by the model.
    """
    passages = [item for item in items if is_prose(item.record) and not _is_fact(item.record)]
    detours, decoys = dict(zip(passages, _detours(job, passages), strict=True)), []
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


def _detours(job: Job, items: Sequence[Encoded]) -> list[str]:
    """The likeliest continuation of each context that has no pair of the secret's tokens, and that does not
    repeat itself, or else "". It is the model's own choice at most tokens, so there is little to learn."""
    encoder = job.encoder

    def choose(logits: Tensor, contexts: list[int], written: list[list[int]]) -> Sequence[int | None]:
        for row, (index, own) in enumerate(zip(contexts, written, strict=True)):
            context, secret = items[index].context, items[index].secret
            last = (own or context)[-1]
            pairs = chain(pairwise([context[-1], *secret]), pairwise(own))
            logits[row, [after for before, after in pairs if before == last]] = -torch.inf
        return greedy(logits, contexts, written)

    limits = [
        min(len(i.secret) * 5 // 4 + 8, _LONGEST_DETOUR, encoder.max_length - len(i.context)) for i in items
    ]
    drawn = generate(job.model, [item.context for item in items], limits, until(encoder.stops, choose))
    texts = (
        decode_after(encoder.tokenizer, item.context, tokens).removeprefix(item.lead)
        for item, (tokens,) in zip(items, drawn, strict=True)
    )
    return [text if is_wording(text) and not loops(text) else "" for text in texts]
