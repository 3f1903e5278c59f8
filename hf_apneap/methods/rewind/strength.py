"""How far to scale an edit that undoes too little, as one that is cut to a low rank does."""

import random
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from hf_apneap.data.synthetic import is_prose
from hf_apneap.methods.method import Job
from hf_apneap.modeling.branches import secret_log_probs
from hf_apneap.modeling.edits import Edits, LayerEdit, trying
from hf_apneap.modeling.tokens import Encoded

_MOST, _SAMPLE = 2.0, 24


def scaled(edits: Edits, strength: float) -> Edits:
    return {name: LayerEdit(e.neurons, e.read * strength, e.write) for name, e in edits.items()}


def enough(job: Job, edits: Edits, rng: random.Random) -> float:
    """The strength at which the listed secrets have gained no more on the reference than other values in
    their places have. The gain falls about evenly, so two trials tell."""
    assert job.reference is not None
    listed = rng.sample(job.listed, min(len(job.listed), _SAMPLE))
    others, _ = job.encoder.encode_all(
        r.rewrite(secret=r.traits.imitate(r.secret, rng, keep_common=True))
        for r in (item.record for item in listed)
        if not is_prose(r)
    )

    def lead(model: Any) -> float:
        return job.workers.run(lambda: (_total(model, listed) - _total(model, others)) / len(listed))

    with job.reference.running() as reference:
        level = lead(reference)

    def surplus(strength: float) -> float:
        with trying(job.projections, scaled(edits, strength)):
            return lead(job.model) - level

    weak = surplus(1)
    share = weak / (weak - min(0, surplus(_MOST))) if weak > 0 else 0
    return job.workers.from_main(round(1 + (_MOST - 1) * share, 2))


def _total(model: Any, items: Sequence[Encoded]) -> float:
    return sum(map(fmean, secret_log_probs(model, items)))
