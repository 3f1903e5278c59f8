"""What a rewind is solved on, and what its strength is set by."""

import random
from itertools import accumulate, compress

from hf_apneap.data.screen import Screen
from hf_apneap.data.synthetic import echoed, is_prose, whole_records
from hf_apneap.methods.method import Job
from hf_apneap.metrics.extraction import greedy_extracted
from hf_apneap.modeling.moments import Passage, evenly
from hf_apneap.modeling.tokens import Encoded

_MOST_HELD_OUT, _CONTROLS, _ECHOES = 64, 64, 24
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
    """Retain text, with a weight of 1 in all, and values that the model copies from its prompt.

    What looks like personal data is left out, or retain text would hold unlisted secrets in place.
    """
    screen, pieces, positions = (
        Screen([item.record for item in job.listed]),
        job.encoder.vocabulary.pieces,
        [],
    )
    for ids in job.fit:
        personal = screen.stretches("".join(pieces[token] for token in ids))
        lasts = [end - 1 for end in accumulate(len(pieces[token]) for token in ids)]
        positions.append([at for at in range(1, len(ids)) if not any(lasts[at] in part for part in personal)])
    asked = rng.sample(job.synthetic, min(len(job.synthetic), _ECHOES))
    echoes, _ = job.encoder.encode_all(echoed(item.record, rng) for item in asked)
    hits = job.workers.map(lambda share: greedy_extracted(job.model, job.encoder, share), echoes)
    copied = list(compress(echoes, hits))
    share = _ECHO_SHARE * len(copied) / _ECHOES
    return evenly(job.fit, positions) + evenly(
        [i.ids for i in copied], [i.positions for i in copied], total=share
    )
