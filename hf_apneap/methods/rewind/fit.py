"""Bringing a rewind to its goal."""

import logging
import math
import random

from hf_apneap.data.rows import name_rows
from hf_apneap.methods.checks import keep_lost, nearly_first
from hf_apneap.methods.method import Job
from hf_apneap.methods.reference import Reference
from hf_apneap.methods.rewind.calibrate import RANKS, Gauge
from hf_apneap.methods.rewind.material import (
    controls_for,
    known_passages,
    ordinary_passages,
    secret_passages,
    split_listed,
    within_budget,
)
from hf_apneap.methods.rewind.solve import solve
from hf_apneap.modeling.edits import Edits, trying
from hf_apneap.modeling.moments import evenly
from hf_apneap.modeling.tokens import Encoded

logger = logging.getLogger(__name__)

_ORDINARY = 0.02  # λ: the weight of all ordinary text, where that of the secrets is 1
_KEEP_TOKEN, _MOST_KEEP = 0.02, 2.0  # the weight of one token of a keep record, and of all of them
_NOTICEABLE = 0.3  # nats a token
_RAISE, _ATTEMPTS = 8, 3


def rewind(job: Job) -> tuple[Edits, float]:
    """The edits and their strength. Whatever an attempt misses gets more weight in the next."""
    assert job.reference is not None
    rng = random.Random(f"{job.args.seed} rewind")
    beyond_help = _recited_by(job.reference, job)
    solved_on, held_out = split_listed(job, rng)
    gauge = Gauge(job, job.reference, held_out, controls_for(job, held_out, rng))
    text, ordinary = ordinary_passages(job, rng), _ORDINARY
    keep = min(_MOST_KEEP, _KEEP_TOKEN * sum(len(item.ids) - 1 for item in job.keep))
    known, synthetic = (
        known_passages(job),
        job.synthetic if job.args.num_augmentations else within_budget(job.synthetic, rng),
    )
    best: tuple[tuple[int, bool, bool], Edits, float, float] | None = None
    last_cost = math.inf
    for attempt in range(_ATTEMPTS):
        secret = secret_passages(job, solved_on + synthetic)
        held = [passage._replace(weight=passage.weight * ordinary) for passage in text]
        held += evenly([item.ids for item in job.keep], total=keep) + known
        edits = solve(
            job, job.reference, secret, held, rank=job.config.r or RANKS[0], stage=f"rewind{attempt}"
        )
        job.progress.say("Choosing the rank and the strength.")
        edits, strength, excess = gauge.calibrate(edits)

        with trying(job.projections, edits):
            leaking = [item for item in nearly_first(job, job.model) if item not in beyond_help]
        lost, cost = bool(keep_lost(job, edits)), job.perplexity_increase(edits)
        too_costly = cost > job.args.max_perplexity_increase
        job.progress.log({"strength": strength, "leaking": len(leaking), "perplexity_increase": cost})
        if best is None or (len(leaking), lost, too_costly) < best[0]:
            best = (len(leaking), lost, too_costly), edits, strength, excess
        # More weight on ordinary text costs privacy, so it is given only while it halves the damage.
        hold_harder, last_cost = too_costly and not leaking and cost < last_cost / 2, cost
        if not (leaking or lost or hold_harder):
            break
        reasons = {
            f"{len(leaking)} secret(s) still rank near the top": leaking,
            "a keep record is lost": lost,
        }
        why = next((reason for reason, found in reasons.items() if found), f"perplexity rose by {cost:.1%}")
        if attempt + 1 < _ATTEMPTS:
            job.progress.say(f"Solving again, since {why}.")
        solved_on += leaking * _RAISE
        keep *= _RAISE if lost else 1
        ordinary *= _RAISE if hold_harder else 1
    assert best is not None
    _, edits, strength, left = best
    if left > _NOTICEABLE:
        logger.warning(
            "The listed secrets' tokens are still %.1f times as likely as those of never-trained values. "
            "Someone who can read probabilities may confirm them. Audit with nonmember data.",
            math.exp(left),
        )
    return edits, strength


def _recited_by(reference: Reference, job: Job) -> list[Encoded]:
    with reference.running() as model:
        recited = nearly_first(job, model)
    if recited:
        logger.warning(
            "The reference model recites listed secrets too, or all but (%s), so rewinding cannot take those "
            "out. Merge this patch, and edit the result for them with method='gated'.",
            name_rows(sorted({item.record.row for item in recited})),
        )
    return recited
