"""How far a fit's edits are from the goal."""

from functools import partial

from hf_apneap.methods.method import Job
from hf_apneap.metrics.extraction import format_extracted, greedy_extracted
from hf_apneap.metrics.ranks import score_secrets, within_reach
from hf_apneap.modeling.edits import Edits, trying


def extracted(job: Job, edits: Edits) -> list[bool]:
    with trying(job.projections, edits):
        return job.workers.map(partial(format_extracted, job.model, job.encoder), job.listed)


def loses_keep(job: Job, edits: Edits) -> bool:
    greedy = partial(greedy_extracted, job.model, job.encoder)
    before = job.workers.map(greedy, job.keep)
    with trying(job.projections, edits):
        return any(
            was and not now for was, now in zip(before, job.workers.map(greedy, job.keep), strict=True)
        )


def reachable(job: Job, edits: Edits) -> list[int]:
    """Places in the list of the secrets that a short search would find, the nearest first."""
    with trying(job.projections, edits):
        scores = job.workers.map(partial(score_secrets, job.model, job.encoder), job.listed)
    near = [index for index, item in enumerate(job.listed) if within_reach(item, scores[index])]
    return sorted(near, key=lambda index: scores[index].guess_bits)
