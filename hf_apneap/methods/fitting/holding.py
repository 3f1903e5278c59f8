"""What any edit must leave as it is: ordinary text, keep records, and copying from the prompt."""

import random
from collections.abc import Sequence
from itertools import accumulate

from hf_apneap.data.screen import Screen
from hf_apneap.data.synthetic import echoed, is_prose
from hf_apneap.methods.fitting.examples import Hold, hold_examples
from hf_apneap.methods.fitting.fit import Material
from hf_apneap.methods.method import Job
from hf_apneap.modeling.tokens import Encoded, Encoder, scored

_ECHOES = 24


def held_material(job: Job, rng: random.Random) -> Material:
    return Material(
        ordinary=hold_examples(job.model, job.fit, impersonal(job.encoder, job.listed, job.fit)),
        keep=keep_examples(job),
        copying=copying_examples(job, rng),
    )


def keep_examples(job: Job) -> list[Hold]:
    """In a conversation, a keep record is lost as surely if the reply begins otherwise."""
    kept = [
        range(min(len(job.encoder.prompt(item.record.asked)), len(item.context)), len(item.ids))
        if item.record.asked
        else item.positions
        for item in job.keep
    ]
    return hold_examples(job.model, [item.ids for item in job.keep], kept)


def copying_examples(job: Job, rng: random.Random) -> list[Hold]:
    """Invented values that have just been given, where the model repeats them."""
    values = [item.record for item in job.synthetic if not is_prose(item.record)]
    asked = job.encoder.encode_all(echoed(r, rng) for r in rng.sample(values, min(len(values), _ECHOES)))[0]
    held = hold_examples(job.model, [item.ids for item in asked], [item.positions for item in asked])
    return [example for example in held if example.predicted]


def impersonal(encoder: Encoder, listed: Sequence[Encoded], windows: Sequence[list[int]]) -> list[list[int]]:
    """The scored positions of each retain window that do not look like personal data.

    Holding the others would keep unlisted secrets in place.
    """
    screen, pieces, positions = (
        Screen([item.record for item in listed]),
        encoder.vocabulary.pieces,
        [],
    )
    for ids in windows:
        personal = screen.stretches("".join(pieces[token] for token in ids) + " ")
        lasts = [end - 1 for end in accumulate(len(pieces[token]) for token in ids)]
        positions.append([at for at in scored(ids) if not any(lasts[at] in part for part in personal)])
    return positions
