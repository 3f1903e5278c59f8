"""DEPN (Wu et al. 2023): zero the located neurons."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from hf_apneap.config import PrivacyPatchConfig
from hf_apneap.data.records import Record
from hf_apneap.data.synthetic import augment
from hf_apneap.methods.method import Job, Needs
from hf_apneap.modeling.edits import Edits, LayerEdit
from hf_apneap.modeling.projections import Projection


class Depn:
    needs = Needs(neurons=True, gradients=True)
    extends, replies, attributes_synthetic = False, False, True

    def defaults(self, config: PrivacyPatchConfig, projections: list[Projection]) -> PrivacyPatchConfig:
        return replace(config, attribution=config.attribution or "integrated_gradients")

    def augment(self, records: Sequence[Record], count: int | None, rng: random.Random) -> list[Record]:
        return augment(records, 1 if count is None else count, rng)

    def fit(self, job: Job) -> tuple[Edits, PrivacyPatchConfig]:
        neurons = {layer: torch.tensor(chosen) for layer, chosen in job.neurons.items()}
        return _zeroing(job, neurons), job.config


METHOD = Depn()


def zeroing_edits(projections: Sequence[Projection], neurons: Mapping[int, Tensor]) -> Edits:
    """Subtract what the neurons write, which is the same as zeroing them."""
    return {
        projections[layer].name: LayerEdit(
            chosen, torch.eye(len(chosen)), -projections[layer].columns(chosen)
        )
        for layer, chosen in neurons.items()
    }


def _zeroing(job: Job, neurons: dict[int, Tensor]) -> Edits:
    """All the neurons when their number was asked for, otherwise as many of the best as the budget allows."""
    if job.config.num_neurons:
        return zeroing_edits(job.projections, neurons)
    ranked = torch.cat([job.scores[layer, chosen] for layer, chosen in neurons.items()]).sort(descending=True)

    def best(count: float) -> Edits:
        floor = ranked.values[round(count) - 1]
        kept = {layer: chosen[job.scores[layer, chosen] >= floor] for layer, chosen in neurons.items()}
        return zeroing_edits(
            job.projections, {layer: chosen for layer, chosen in kept.items() if len(chosen)}
        )

    return best(job.strongest(best, low=1, high=len(ranked.values)))
