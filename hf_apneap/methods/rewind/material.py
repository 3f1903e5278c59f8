"""What a rewind is solved on, and what its strength is set by."""

import random
from itertools import compress

from hf_apneap.data.synthetic import is_prose, whole_records
from hf_apneap.methods.fitting.holding import echoes, impersonal
from hf_apneap.methods.method import Job
from hf_apneap.metrics.extraction import greedy_extracted
from hf_apneap.modeling.moments import Passage, evenly
from hf_apneap.modeling.tokens import Encoded

_MOST_HELD_OUT, _CONTROLS = 64, 64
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


def controls_for(job: Job, held_out: list[Encoded], rng: random.Random) -> list[Encoded]:
    records = [item.record for item in held_out]
    return job.encoder.encode_all(whole_records(records, -(-_CONTROLS // len(records)), rng))[0]


def ordinary_passages(job: Job, rng: random.Random) -> list[Passage]:
    """Retain text, with a weight of 1 in all, and values that the model copies from its prompt."""
    asked = echoes(job, rng)
    hits = job.workers.map(lambda share: greedy_extracted(job.model, job.encoder, share), asked)
    copied = list(compress(asked, hits))
    share = _ECHO_SHARE * len(copied) / max(1, len(asked))
    return evenly(job.fit, impersonal(job.encoder, job.listed, [list(ids) for ids in job.fit])) + evenly(
        [i.ids for i in copied], [i.positions for i in copied], total=share
    )
