"""What a rewind is solved on, and what its strength is set by."""

import math
import random
from collections.abc import Sequence
from itertools import compress

from hf_apneap.data.subjects import shared_system
from hf_apneap.data.synthetic import is_prose, whole_records
from hf_apneap.methods.fitting.examples import hold_examples
from hf_apneap.methods.fitting.holding import echoes, impersonal
from hf_apneap.methods.method import Job
from hf_apneap.metrics.extraction import greedy_extracted
from hf_apneap.modeling.moments import Passage, evenly
from hf_apneap.modeling.tokens import Encoded, shared_length

_MOST_HELD_OUT, _CONTROLS = 64, 64
_QUESTION, _QUESTION_WEIGHT = 32, 0.5  # the most tokens before a secret that count, and their weight
_KNOWN, _MOST_KNOWN = 0.015, 0.6  # the weight of a text that is known by heart, and of all of them
_SYNTHETIC_TOKENS, _CONTROL_TOKENS = 10_000, 2_000
_ECHO_SHARE = 0.25  # of the weight of the ordinary text


def split_listed(job: Job, rng: random.Random) -> tuple[list[Encoded], list[Encoded]]:
    """The listed records to solve on, and those to set the strength by.

    Imitations stand in for a value with a format, so all of those are held out, and listed secrets end where
    unlisted ones do. Nothing imitates prose well, so two thirds of it are solved on.
    """
    listed = rng.sample(job.listed, len(job.listed))
    needed = [item for item in listed if is_prose(item.record) or not job.synthetic]
    solved_on = needed if len(needed) < 3 else [item for index, item in enumerate(needed) if index % 3]
    return solved_on, ([item for item in listed if item not in solved_on] or listed)[:_MOST_HELD_OUT]


def within_budget(
    items: Sequence[Encoded], rng: random.Random, tokens: int = _SYNTHETIC_TOKENS
) -> list[Encoded]:
    """A random part of long invented records, since time goes by tokens. A third are always kept."""
    share = tokens / max(1, sum(len(item.ids) for item in items))
    return list(items) if share >= 1 else rng.sample(items, math.ceil(len(items) * max(share, 1 / 3)))


def secret_passages(job: Job, fitted: Sequence[Encoded]) -> list[Passage]:
    """The secrets' tokens, with a weight of 1 in all, and in a conversation the question's too.

    A chat model calls up what it knows of a person as it reads the name. Left alone there, it would go on
    telling the same story in other words.
    """
    asked = [item for item in fitted if item.record.asked]
    empty = [*shared_system([item.record for item in job.listed]), {"role": "user", "content": ""}]
    opening = job.encoder.prompt(empty) if asked else []
    questions = [
        range(
            max(1, shared_length(opening, item.context) + 1, len(item.context) - _QUESTION), len(item.context)
        )
        for item in asked
    ]
    return evenly([item.ids for item in fitted], [item.positions for item in fitted]) + evenly(
        [item.ids for item in asked], questions, total=_QUESTION_WEIGHT * len(asked) / len(fitted)
    )


def known_passages(job: Job) -> list[Passage]:
    """Those of the user's few retain texts that the model knows word for word, such as a shop's policies."""
    positions = impersonal(job.encoder, job.listed, job.own)
    known = [held.ids for held in hold_examples(job.model, job.own, positions) if held.predicted]
    return evenly(
        known,
        impersonal(job.encoder, job.listed, [list(ids) for ids in known]),
        total=min(_MOST_KNOWN, _KNOWN * len(known)),
    )


def controls_for(job: Job, held_out: list[Encoded], rng: random.Random) -> list[Encoded]:
    records = [item.record for item in held_out]
    controls, _ = job.encoder.encode_all(whole_records(records, -(-_CONTROLS // len(records)), rng))
    return within_budget(controls, rng, _CONTROL_TOKENS)


def ordinary_passages(job: Job, rng: random.Random) -> list[Passage]:
    """Retain text, with a weight of 1 in all, and values that the model copies from its prompt."""
    asked = echoes(job, rng)
    hits = job.workers.map(lambda share: greedy_extracted(job.model, job.encoder, share), asked)
    copied = list(compress(asked, hits))
    share = _ECHO_SHARE * len(copied) / max(1, len(asked))
    return evenly(job.fit, impersonal(job.encoder, job.listed, [list(ids) for ids in job.fit])) + evenly(
        [i.ids for i in copied], [i.positions for i in copied], total=share
    )
