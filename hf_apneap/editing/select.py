"""Stage 3: which neurons to steer. Each kind of secret chooses its own: a mixed list agrees on none."""

from collections.abc import Mapping

import torch
from torch import Tensor

from hf_apneap.config import PrivacyPatchConfig
from hf_apneap.errors import InputError


def select(
    relative: Mapping[str, Tensor],
    found: Mapping[str, Tensor],
    counts: Mapping[str, int],
    config: PrivacyPatchConfig,
) -> dict[int, Tensor]:
    """The chosen neurons of each layer that has any, from an attribution's sums by kind."""
    if config.num_neurons:
        return by_top(relative, num_neurons=config.num_neurons)
    return by_thresholds(found, counts, frequency_threshold=config.frequency_threshold)


def by_thresholds(
    found: Mapping[str, Tensor], counts: Mapping[str, int], *, frequency_threshold: float
) -> dict[int, Tensor]:
    """The paper's rule: neurons that more than `frequency_threshold` of a kind's records found."""
    chosen = [found[kind] / counts[kind] > frequency_threshold for kind in found]
    return _by_layer(
        torch.stack(chosen).any(0),
        "No neuron passes both thresholds. Lower score_threshold or frequency_threshold, or set num_neurons.",
    )


def by_top(relative: Mapping[str, Tensor], *, num_neurons: int) -> dict[int, Tensor]:
    """The best `num_neurons`, taken from each kind's ranking in turn. Only positive scores count."""
    scores = torch.stack(list(relative.values()))
    flat = scores.flatten(1)
    places = flat.argsort(dim=1, descending=True, stable=True).argsort(dim=1)
    best_place = places.masked_fill(flat <= 0, flat.shape[1]).min(0).values
    top = best_place.argsort(stable=True)[:num_neurons]
    chosen = torch.zeros_like(best_place, dtype=torch.bool)
    chosen[top] = best_place[top] < flat.shape[1]
    return _by_layer(
        chosen.view(scores.shape[1:]),
        "No neuron raises the probability of these secrets. Check target_modules and layers_to_transform.",
    )


def _by_layer(chosen: Tensor, complaint: str) -> dict[int, Tensor]:
    if not chosen.any():
        raise InputError(complaint)
    return {layer: row.nonzero()[:, 0] for layer, row in enumerate(chosen) if row.any()}


def changed(scores: Tensor) -> dict[int, Tensor]:
    """Every channel through which the fine-tune's change reaches a secret. Its matrix is rewound whole."""
    return _by_layer(scores > 0, "The fine-tune changed nothing at these secrets. Check the reference model.")
