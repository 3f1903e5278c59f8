"""What a method is, and what it is given."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import compress
from typing import NamedTuple, Protocol

from torch import Tensor
from transformers import PreTrainedModel

from hf_apneap.arguments import PrivacyEditingArguments
from hf_apneap.config import PrivacyPatchConfig
from hf_apneap.data.document import Document
from hf_apneap.data.records import Record
from hf_apneap.evaluation.luck import Luck
from hf_apneap.evaluation.verdict import Miss
from hf_apneap.methods.reference import Reference
from hf_apneap.metrics.extraction import reproduced
from hf_apneap.metrics.perplexity import perplexity
from hf_apneap.modeling.edits import Edits, trying
from hf_apneap.modeling.projections import Projection
from hf_apneap.modeling.tokens import Encoded, Encoder
from hf_apneap.runtime.journal import Journal
from hf_apneap.runtime.progress import Progress
from hf_apneap.runtime.workers import Workers

# The validation text is small, and the reported perplexity is measured on other text.
BUDGET_SHARE = 0.7
_HALVINGS = 6


class Needs(NamedTuple):
    """What the editor must prepare or check for a method."""

    neurons: bool  # located by attribution, in the MLPs' output projections
    gradients: bool
    reference: bool = False  # the model that this one was tuned from


class Method(Protocol):
    """Each name in `config.METHODS` is a module of this package whose `METHOD` is one of these."""

    needs: Needs
    extends: bool  # whether it can start from an earlier patch of its own
    replies: bool  # whether it can teach the user's reply
    attributes_synthetic: bool  # whether synthetic records help to locate its neurons

    def defaults(self, config: PrivacyPatchConfig, projections: list[Projection]) -> PrivacyPatchConfig:
        """The config with its open options filled in. Refuses projections that the method cannot edit."""

    def augment(self, records: Sequence[Record], count: int | None, rng: random.Random) -> list[Record]:
        """`count` synthetic records for each one given. `None` asks for the method's default."""

    def fit(self, job: "Job") -> tuple[Edits, PrivacyPatchConfig]:
        """The edits, and the config with whatever the fit chose."""


@dataclass(repr=False, kw_only=True)
class Job:
    """`neurons` and the rows of `scores` follow `projections`."""

    model: PreTrainedModel
    encoder: Encoder
    projections: list[Projection]
    neurons: dict[int, list[int]]
    scores: Tensor
    listed: list[Encoded]
    synthetic: list[Encoded]
    keep: list[Encoded]
    keep_values: list[str]  # given with no context
    common_parts: set[str]
    fit: list[list[int]]
    own: list[list[int]]  # the part of `fit` that is the user's, if that is small
    samples: list[list[int]]  # the part of `fit` that is not the user's
    passages: list[Document]  # the user's texts, personal ones too
    own_passages: list[Document]  # the listed records that those lack
    invented: list[Document]  # the synthetic records
    validation: list[list[int]]
    reserve: Callable[[], list[list[int]]]
    misses: Callable[[Edits], list[Miss]]  # by the verdict, with the edits on the model as a patch
    luck: Luck
    earlier: Edits
    reference: Reference | None
    config: PrivacyPatchConfig
    args: PrivacyEditingArguments
    progress: Progress
    workers: Workers
    checkpoint: Journal

    @cached_property
    def _perplexity(self) -> float:
        return perplexity(self.model, self.validation, self.workers)

    @cached_property
    def kept(self) -> list[Encoded]:
        """The keep records that the unedited model reproduces."""
        hits = self.workers.map(partial(reproduced, self.model, self.encoder), self.keep)
        return list(compress(self.keep, hits))

    @cached_property
    def widened(self) -> "Job":
        """This job with five times the validation text. In a few windows, one odd sample can decide."""
        return replace(self, validation=self.validation + self.workers.run(self.reserve))

    def perplexity_increase(self, edits: Edits) -> float:
        """What the edits cost, as a fraction, on text that nothing was fitted on."""
        before = self._perplexity
        with trying(self.projections, edits):
            return perplexity(self.model, self.validation, self.workers) / before - 1

    def affordable(self, edits: Edits, share: float = BUDGET_SHARE) -> bool:
        return self.perplexity_increase(edits) <= share * self.args.max_perplexity_increase

    def strongest(
        self, edits_at: Callable[[float], Edits], *, low: float, high: float, share: float = BUDGET_SHARE
    ) -> float:
        """The largest strength from `low` to `high` that is affordable, or else `low`."""
        if self.affordable(edits_at(high), share):
            return high
        for _ in range(_HALVINGS):
            middle = math.sqrt(low * high)
            low, high = (middle, high) if self.affordable(edits_at(middle), share) else (low, middle)
        return low
