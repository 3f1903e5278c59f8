"""The default method: steering vectors whose strength is a learnt read-out of the located neurons."""

import random
from collections.abc import Sequence
from dataclasses import replace

from hf_apneap.config import PrivacyPatchConfig
from hf_apneap.data.records import Record
from hf_apneap.data.synthetic import augment
from hf_apneap.methods.gated.steering import gated_edits
from hf_apneap.methods.method import Job, Needs
from hf_apneap.modeling.edits import Edits
from hf_apneap.modeling.projections import Projection

_RANK = 16  # the highest that vLLM serves without being told
_NEURON_SHARE = 1 / 9
_NEURONS_PER_LAYER = (64, 512)


class Gated:
    needs = Needs(neurons=True, gradients=True)
    extends = True
    replies = True
    attributes_synthetic = False  # it reads neurons that respond to what was really memorised

    def defaults(self, config: PrivacyPatchConfig, projections: list[Projection]) -> PrivacyPatchConfig:
        fewest, most = _NEURONS_PER_LAYER
        scaled = sum(min(p.width, most, max(fewest, round(p.width * _NEURON_SHARE))) for p in projections)
        return replace(
            config,
            attribution=config.attribution or "gradient",
            num_neurons=config.num_neurons or scaled,
            r=config.r or _RANK,
        )

    def augment(self, records: Sequence[Record], count: int | None, rng: random.Random) -> list[Record]:
        # A short list still needs enough imitations to learn the format from.
        return augment(records, max(8, 128 // len(records)) if count is None else count, rng)

    def fit(self, job: Job) -> tuple[Edits, PrivacyPatchConfig]:
        return gated_edits(job), job.config


METHOD = Gated()
