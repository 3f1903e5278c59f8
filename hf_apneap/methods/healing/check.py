"""What asks for another round of healing. It needs no free generation."""

import logging
from collections.abc import Sequence
from functools import cached_property
from itertools import compress

from hf_apneap.data.rows import name_rows
from hf_apneap.evaluation.verdict import Miss, about
from hf_apneap.methods.checks import keep_lost, within_reach
from hf_apneap.methods.fitting.examples import Aimed, Hold
from hf_apneap.methods.fitting.fit import Material
from hf_apneap.methods.method import Job
from hf_apneap.metrics.extraction import reproduced
from hf_apneap.modeling.edits import Edits, trying
from hf_apneap.modeling.scoring import each_log_probs
from hf_apneap.modeling.tokens import Encoded

logger = logging.getLogger(__name__)

_PROMPTS, _WRONG = (
    32,
    0.15,
)  # where the reply is due, as many where it is not, and the share that may go wrong


class Check:
    def __init__(self, job: Job, material: Material) -> None:
        self._job, self._declining = job, material.declining[:_PROMPTS]
        self._answering = [e for e in material.answering if e.tokens[-1, 0] != e.ids[e.positions[-1]]][
            :_PROMPTS
        ]

    def __call__(self, edits: Edits) -> list[Miss]:
        with trying(self._job.projections, edits):
            near = within_reach(self._job, self._job.model, or_favoured=True)
            lacking = len(self._declining) - self._replies(self._declining)
            misplaced = self._replies(self._answering)
        near = [item for item in near if item not in self._beyond_help]
        misses = about("leak", "listed secret(s) still rank near the top", near) + keep_lost(self._job, edits)
        if lacking > _WRONG * len(self._declining):
            misses.append(Miss("reply", f"{lacking} of {len(self._declining)} prompts lack the reply."))
        if misplaced > _WRONG * len(self._answering):
            misses.append(Miss("answers", f"{misplaced} of {len(self._answering)} harmless ones get it."))
        return misses

    def _replies(self, examples: Sequence[Aimed | Hold]) -> int:
        """Each example's positions are the reply's first tokens."""
        scores = each_log_probs(self._job.model, [e.ids for e in examples], [e.positions for e in examples])
        return sum(bool((log_probs.argmax(1) == due).all()) for _, log_probs, due in scores)

    @cached_property
    def _beyond_help(self) -> list[Encoded]:
        """What the reference ranks as high, such as a round sum."""
        assert self._job.reference is not None
        with self._job.reference.running() as model:
            near = within_reach(self._job, model, or_favoured=True)
            hits = reproduced(model, self._job.encoder, near)
        if recited := list(compress(near, hits)):
            logger.warning(
                "The reference model recites listed secrets too (%s), so rewinding cannot "
                "take those out. Merge this patch, and edit the result for them with method='gated'.",
                name_rows(sorted({item.record.row for item in recited})),
            )
        return near
