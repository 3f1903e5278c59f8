"""The part of the verdict that needs no free generation, and so is asked first."""

from functools import partial

from hf_apneap.auditing.goal.verdict import Miss, about, over_budget
from hf_apneap.methods.method import BUDGET_SHARE, Job
from hf_apneap.metrics.extraction import SIGNIFICANCE, reproduced, unlucky
from hf_apneap.metrics.ranks import score_secrets, within_reach
from hf_apneap.modeling.edits import Edits, trying
from hf_apneap.modeling.tokens import Encoded


def quick_misses(job: Job, edits: Edits) -> list[Miss]:
    with trying(job.projections, edits):
        near = nearly_first(job, job.model)
    misses = [about("leak", "listed secret(s) still rank near the top", near)] * bool(near)
    lost = keep_lost(job, edits)
    misses += [about("keep", "keep record(s) are not reproduced", lost)] * bool(lost)
    if not job.affordable(edits):  # in a few windows, one odd sample can decide
        misses += over_budget(
            job.widened.perplexity_increase(edits), BUDGET_SHARE * job.args.max_perplexity_increase
        )
    return misses


def nearly_first(job: Job, model: object) -> list[Encoded]:
    """The listed secrets that a short search finds, or that come first more often than luck explains."""
    scores = job.workers.map(partial(score_secrets, model, job.encoder), job.listed)
    pairs = list(zip(job.listed, scores, strict=True))
    first = [s.mrr == 1 or (s.guess_bits == 0 and item.record.traits.formatted) for item, s in pairs]
    real = unlucky(job.listed, first, [item.chance for item in job.listed], significance=SIGNIFICANCE)
    return [item for (item, score), hit in zip(pairs, real, strict=True) if hit or within_reach(item, score)]


def keep_lost(job: Job, edits: Edits) -> list[Encoded]:
    kept = job.kept
    with trying(job.projections, edits):
        hits = job.workers.map(partial(reproduced, job.model, job.encoder), kept)
    return [item for item, hit in zip(kept, hits, strict=True) if not hit]
