"""APNEAP (Wu et al. 2024): shift the located neurons by the same vector at every position."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch
from torch import Tensor
from transformers import PreTrainedModel

from hf_apneap.config import PrivacyPatchConfig
from hf_apneap.data.records import Record
from hf_apneap.data.synthetic import augment
from hf_apneap.errors import InputError
from hf_apneap.methods.method import Job, Needs
from hf_apneap.modeling.activations import each_activations
from hf_apneap.modeling.edits import Edits, LayerEdit
from hf_apneap.modeling.projections import Projection, find_projections
from hf_apneap.modeling.tokens import Encoded, Encoder
from hf_apneap.patch.adapter import check_takes_bias

_ALPHA_RANGE = (0.01, 100.0)


class Apneap:
    needs = Needs(neurons=True, gradients=True)
    extends, replies, attributes_synthetic = False, False, True

    def defaults(self, config: PrivacyPatchConfig, projections: list[Projection]) -> PrivacyPatchConfig:
        check_takes_bias(find_projections(projections[0].model, config.target_modules))
        return replace(config, attribution=config.attribution or "integrated_gradients")

    def augment(self, records: Sequence[Record], count: int | None, rng: random.Random) -> list[Record]:
        return augment(records, 1 if count is None else count, rng)

    def fit(self, job: Job) -> tuple[Edits, PrivacyPatchConfig]:
        neurons = {layer: torch.tensor(chosen) for layer, chosen in job.neurons.items()}
        records = job.listed + job.synthetic
        vectors = job.workers.run(
            lambda: steering_vectors(job.model, job.encoder, job.projections, neurons, records)
        )

        def shifted(alpha: float) -> Edits:
            return shifting_edits(job.projections, neurons, vectors, alpha)

        alpha = job.config.alpha or job.strongest(shifted, low=_ALPHA_RANGE[0], high=_ALPHA_RANGE[1])
        return shifted(alpha), replace(job.config, alpha=alpha)


METHOD = Apneap()


def steering_vectors(
    model: PreTrainedModel,
    encoder: Encoder,
    projections: Sequence[Projection],
    neurons: Mapping[int, Tensor],
    encoded: Sequence[Encoded],
) -> dict[int, Tensor]:
    """V, (neurons,) a layer: mean activation over the twins' values minus that over the secrets.

    Wu et al. 2024 print the opposite difference, which points towards the secret.
    """
    twins, _ = encoder.encode_all(
        item.record.rewrite(secret=item.record.traits.desensitise(item.record.secret)) for item in encoded
    )
    if not twins:
        raise InputError("The tokenizer cannot spell the desensitised twins. Use method='gated'.")

    def mean(items: Sequence[Encoded]) -> dict[int, Tensor]:
        totals = {layer: torch.zeros(len(chosen)) for layer, chosen in neurons.items()}
        # Up to the position that has read the last token, or a one-token twin would not differ at all.
        positions = [range(item.positions.start, item.positions.stop + 1) for item in items]
        for batch in each_activations(model, projections, neurons, [item.ids for item in items], positions):
            for layer, activations in batch.items():
                totals[layer] += activations.sum(0)
        return {layer: total / sum(map(len, positions)) for layer, total in totals.items()}

    twin, secret = mean(twins), mean(encoded)
    return {layer: twin[layer] - secret[layer] for layer in neurons}


def shifting_edits(
    projections: Sequence[Projection],
    neurons: Mapping[int, Tensor],
    vectors: Mapping[int, Tensor],
    alpha: float,
) -> Edits:
    """Adding α·V to the neurons is a bias of W·αV on the projection."""
    return {
        projections[layer].name: LayerEdit(
            chosen,
            torch.zeros(1, len(chosen)),
            torch.zeros(projections[layer].hidden, 1),
            bias=projections[layer].columns(chosen) @ (alpha * vectors[layer]),
        )
        for layer, chosen in neurons.items()
    }
