"""Choosing the rank and the strength at which real secrets score like values that were never trained on."""

from collections.abc import Sequence
from functools import cached_property
from statistics import fmean

from transformers import PreTrainedModel

from hf_apneap.methods.method import Job
from hf_apneap.methods.reference import Reference
from hf_apneap.modeling.edits import Edits, LayerEdit, trying
from hf_apneap.modeling.precision import quick_arithmetic
from hf_apneap.modeling.scoring import token_log_probs
from hf_apneap.modeling.tokens import Encoded

RANKS = (256, 128, 64, 32, 16)
WEAKEST, STRONGEST = 1.0, 1.5  # 1 is least squares. More makes up for what that misses, and far more ruins.
_RANK_SLACK = 0.02  # of the unedited excess, that a lower rank may leave
_NEAR_ENOUGH = 0.03  # nats a token
_SEARCH_STEPS = 5


def cut(edits: Edits, rank: int) -> Edits:
    return {name: LayerEdit(e.neurons, e.read[:rank], e.write[:, :rank]) for name, e in edits.items()}


def scaled(edits: Edits, strength: float) -> Edits:
    return {name: LayerEdit(e.neurons, e.read * strength, e.write) for name, e in edits.items()}


class Gauge:
    """Compares listed records that the edit was not solved on with invented ones, also unseen.

    The reference scores them once. Its difficulty for each value is subtracted, which removes most noise.
    """

    def __init__(
        self, job: Job, reference: Reference, held_out: Sequence[Encoded], controls: Sequence[Encoded]
    ) -> None:
        self._job, self._held_out, self._controls = job, held_out, controls
        with reference.running() as model:
            self._baseline = self._scores(model)

    def excess(self, edits: Edits) -> float:
        """By how many nats a token the secrets are likelier than the controls of their kind."""
        with trying(self._job.projections, edits):
            scores = self._scores(self._job.model)
        gaps = {item: scores[item] - self._baseline[item] for item in scores}
        levels = {
            kind: fmean([gaps[item] for item in self._controls if item.record.kind == kind] or [0])
            for kind in {item.record.kind for item in self._held_out}
        }
        return fmean(
            [gaps[item] - levels[item.record.kind] for item in self._held_out],
            [len(item.secret) for item in self._held_out],
        )

    def calibrate(self, edits: Edits) -> tuple[Edits, float, float]:
        """The edits at their rank and strength, that strength, and the excess that they leave."""
        config = self._job.config
        edits, excess = (edits, None) if config.r else self._lowest_rank(edits)
        if config.strength:
            edits = scaled(edits, config.strength)
            return edits, config.strength, self.excess(edits)
        strength, excess = self._strength(edits, self.excess(edits) if excess is None else excess)
        return scaled(edits, strength), strength, excess

    @cached_property
    def _unedited(self) -> float:
        return self.excess({})

    def _lowest_rank(self, edits: Edits) -> tuple[Edits, float]:
        """Cut to the lowest of `RANKS` that does nearly all that the highest does, with the excess there."""
        full, highest = self.excess(edits), max(len(edit.read) for edit in edits.values())
        chosen = edits, full
        for lower in (cut(edits, rank) for rank in RANKS if rank < highest):
            if (excess := self.excess(lower)) > full + _RANK_SLACK * abs(self._unedited):
                break
            chosen = lower, excess
        return chosen

    def _strength(self, edits: Edits, weakest: float) -> tuple[float, float]:
        """Where the excess crosses zero. Too far marks a secret as surely as too little."""
        seen = {WEAKEST: weakest}
        if weakest <= _NEAR_ENOUGH:
            return WEAKEST, weakest
        guess = WEAKEST + 0.2
        for _ in range(_SEARCH_STEPS):
            seen[guess] = self.excess(scaled(edits, guess))
            best, second = sorted(seen, key=lambda strength: abs(seen[strength]))[:2]
            if abs(seen[best]) <= _NEAR_ENOUGH or seen[best] == seen[second]:
                break
            secant = best - seen[best] * (best - second) / (seen[best] - seen[second])
            if (guess := round(min(max(secant, WEAKEST), STRONGEST), 3)) in seen:
                break
        return best, seen[best]

    def _scores(self, model: PreTrainedModel) -> dict[Encoded, float]:
        def means(items: Sequence[Encoded]) -> list[float]:
            scores = token_log_probs(model, [item.ids for item in items], [item.positions for item in items])
            return [float(score.mean()) for score in scores]

        items = [*self._held_out, *self._controls]
        with quick_arithmetic(model, bf16=False):
            return dict(zip(items, self._job.workers.map(means, items), strict=True))
