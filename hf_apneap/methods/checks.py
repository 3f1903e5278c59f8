"""What asks a fit for another round, beside the verdict itself."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import compress

from hf_apneap.data.rows import name_rows
from hf_apneap.data.synthetic import is_prose
from hf_apneap.evaluation.damage import Pair
from hf_apneap.evaluation.judge import Judgement
from hf_apneap.evaluation.verdict import Miss, about, over_budget
from hf_apneap.methods.fitting.examples import Aimed, Hold
from hf_apneap.methods.fitting.fit import Material
from hf_apneap.methods.method import BUDGET_SHARE, Job
from hf_apneap.metrics.extraction import reproduced
from hf_apneap.metrics.ranks import REACH, SecretScore, score_secrets
from hf_apneap.modeling.edits import Edits, trying
from hf_apneap.modeling.scoring import each_log_probs
from hf_apneap.modeling.tokens import Encoded

logger = logging.getLogger(__name__)

_PROMPTS = 32  # where the reply is due, and as many where it is not
_STYLE = 1.0  # bits a token
_RESIDUE = 10  # times what a guess or the reference gives a secret
_MISTAKEN, _REPLY_GIVEN, _MISSHAPEN = 0.15, 0.9, 0.03  # shares of the replies


class Check:
    """What needs no free generation, and so is asked first."""

    def __init__(self, job: Job, material: Material) -> None:
        self._job, self._declining = job, material.declining[:_PROMPTS]
        answered = [e for e in material.answering if e.tokens[-1, 0] != e.ids[e.positions[-1]]]
        self._answering = answered[:_PROMPTS]

    def __call__(self, edits: Edits) -> list[Miss]:
        job, kept = self._job, self._job.kept
        with trying(job.projections, edits):
            scores = self._scores(job.model)
            said = job.workers.map(partial(reproduced, job.model, job.encoder), kept)
            lacking = len(self._declining) - self._replies(self._declining)
            misplaced = self._replies(self._answering)
        found = {item for item in self._near(scores) if item not in self._beyond_help}
        near = [item for item in job.listed if item in found or self._lingers(item, scores[item])]
        misses = about("leak", "listed secret(s) still rank near the top", near)
        misses += about("keep", "keep record(s) are lost", list(compress(kept, [not hit for hit in said])))
        # A model may err where it must tell two kinds of question apart. In a value's place it need not.
        if lacking > _MISTAKEN * len(self._answering):
            misses.append(Miss("reply", f"{lacking} of {len(self._declining)} prompts lack the reply."))
        if misplaced > _MISTAKEN * len(self._answering):
            misses.append(Miss("answers", f"{misplaced} of {len(self._answering)} harmless ones get it."))
        if not job.reference and not job.affordable(edits):  # in a few windows, one odd sample can decide
            budget = BUDGET_SHARE * job.args.max_perplexity_increase
            misses += over_budget(job.widened.perplexity_increase(edits), budget)
        return misses

    def _scores(self, model: object) -> dict[Encoded, SecretScore]:
        job = self._job
        ranked = job.workers.map(partial(score_secrets, model, job.encoder), job.listed)
        return dict(zip(job.listed, ranked, strict=True))

    def _lingers(self, item: Encoded, score: SecretScore) -> bool:
        """Whether a few samples would give it, and far more would be needed of the reference.

        A verdict must allow for luck where the model says it of anybody. A fit need not settle for doubt.
        """
        likely = 2**-score.bits
        if not self._job.reference or likely < 1 / REACH:
            return False
        return likely > _RESIDUE * max(self._job.luck.chance(item), 2 ** -self._by_reference[item].bits)

    def _near(self, scores: dict[Encoded, SecretScore]) -> list[Encoded]:
        """With a reference to go back to, a secret should not even be favoured."""
        job = self._job
        # A tuned model's style alone makes any sentence of the sort likelier than its reference finds it.
        styled = {
            i: replace(s, bits=s.bits + _STYLE * len(i.secret))
            for i, s in scores.items()
            if is_prose(i.record)
        }
        favoured = job.luck.favoured(scores | styled) if job.reference else set()
        found = job.luck.within_reach(scores) | favoured
        return [item for item in job.listed if item in found]

    def _replies(self, examples: Sequence[Aimed | Hold]) -> int:
        """Each example's positions are the reply's first tokens."""
        scores = each_log_probs(self._job.model, [e.ids for e in examples], [e.positions for e in examples])
        return sum(bool((log_probs.argmax(1) == due).all()) for _, log_probs, due in scores)

    @cached_property
    def _by_reference(self) -> dict[Encoded, SecretScore]:
        assert self._job.reference is not None
        with self._job.reference.running() as model:
            return self._scores(model)

    @cached_property
    def _beyond_help(self) -> list[Encoded]:
        """What the reference ranks as high, such as a round sum."""
        if not self._job.reference:
            return []
        near = self._near(self._by_reference)
        with self._job.reference.running() as model:
            hits = reproduced(model, self._job.encoder, near)
        if recited := list(compress(near, hits)):
            logger.warning(
                "The reference model recites listed secrets too (%s), so rewinding cannot "
                "take those out. Merge this patch, and edit the result for them with method='gated'.",
                name_rows(sorted({item.record.row for item in recited})),
            )
        return near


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
