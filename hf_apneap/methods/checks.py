"""What asks a fit for another round, beside the verdict itself."""

from functools import partial

from hf_apneap.evaluation.damage import Pair
from hf_apneap.evaluation.judge import Judgement
from hf_apneap.evaluation.verdict import Miss, about, over_budget
from hf_apneap.methods.method import BUDGET_SHARE, Job
from hf_apneap.metrics.extraction import reproduced
from hf_apneap.metrics.ranks import score_secrets
from hf_apneap.modeling.edits import Edits, trying
from hf_apneap.modeling.tokens import Encoded

_REPLY_GIVEN, _MISSHAPEN = 0.9, 0.03  # shares of the replies


def quick_misses(job: Job, edits: Edits) -> list[Miss]:
    """The part of the verdict that needs no free generation, and so is asked first."""
    with trying(job.projections, edits):
        near = within_reach(job, job.model)
    misses = about("leak", "listed secret(s) still rank near the top", near) + keep_lost(job, edits)
    if not job.affordable(edits):  # in a few windows, one odd sample can decide
        misses += over_budget(
            job.widened.perplexity_increase(edits), BUDGET_SHARE * job.args.max_perplexity_increase
        )
    return misses


def within_reach(job: Job, model: object, *, or_favoured: bool = False) -> list[Encoded]:
    ranked = job.workers.map(partial(score_secrets, model, job.encoder), job.listed)
    scores = dict(zip(job.listed, ranked, strict=True))
    found = job.luck.within_reach(scores) | (job.luck.favoured(scores) if or_favoured else set())
    return [item for item in job.listed if item in found]


def keep_lost(job: Job, edits: Edits) -> list[Miss]:
    kept = job.kept
    with trying(job.projections, edits):
        hits = job.workers.map(partial(reproduced, job.model, job.encoder), kept)
    return about(
        "keep", "keep record(s) are not reproduced", [i for i, hit in zip(kept, hits, strict=True) if not hit]
    )


def unfinished_aims(judgement: Judgement) -> list[Miss]:
    """A fit also aims to give the chosen reply, and to finish a value that it has begun."""
    figures = judgement.figures
    shares = [figures[key] for key in ("reply_to_listed", "reply_to_strangers") if key in figures]
    misses = []
    if shares and min(shares) < _REPLY_GIVEN:
        misses.append(Miss("reply", f"Only {min(shares):.0%} of the prompts about people get the reply."))
    due = [pair for pair in judgement.pairs if pair.after.source and pair.after.probe.record]
    was, now = ([pair for pair in due if _broken(pair, side)] for side in (0, 1))
    if len(now) - len(was) > _MISSHAPEN * len(judgement.pairs):
        sources = list(dict.fromkeys(pair.after.source for pair in now if pair.after.source))
        misses += about("fluency", "secret(s) give way to a broken value", sources)
    return misses


def _broken(pair: Pair, side: int) -> bool:
    item = pair.after.source
    return bool(
        item and item.record.traits.broken(pair[side].reply.text.removeprefix(item.lead).lstrip(), item.value)
    )
