"""The paper's exact attribution three ways: ours, a plain batched version, and Captum's."""

import time
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from statistics import fmean
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedModel

from hf_apneap.editing.neuron_scores import integrated_gradient_scores
from hf_apneap.modeling.precision import quick_arithmetic
from hf_apneap.modeling.projections import Projection, find_projections
from hf_apneap.modeling.tokens import Encoded

STEPS = 20
TURN = 6  # records, as many as the editor scores between two checkpoints


def ours(model: PreTrainedModel, encoded: Sequence[Encoded]) -> dict[Encoded, Tensor]:
    with quick_arithmetic(model, bf16=False):
        return dict(integrated_gradient_scores(model, find_projections(model), encoded, steps=STEPS))


def plain(model: PreTrainedModel, item: Encoded) -> Tensor:
    """A layer's steps in one batch of whole texts, with the head run only where the secret is predicted."""
    fractions, scores = (torch.arange(1, STEPS + 1) / STEPS)[:, None, None], []
    for projection in find_projections(model):
        gain = fractions.repeat(1, 1, projection.width).requires_grad_()
        (gradient,) = torch.autograd.grad(_probability(gain, model, projection, item).sum(), gain)
        scores.append(gradient.mean((0, 1)))
    return torch.stack(scores)


def captum(model: PreTrainedModel, item: Encoded) -> Tensor:
    """`LayerIntegratedGradients` from 0 to 1 on the same gains, by the same right Riemann sum."""
    from captum.attr import LayerIntegratedGradients

    gains, scores = torch.nn.Identity(), []
    for projection in find_projections(model):
        probability = partial(_probability, model=model, projection=projection, item=item)
        method = LayerIntegratedGradients(lambda gain, f=probability: f(gains(gain)), gains)
        ones = torch.ones(1, 1, projection.width)
        scores.append(method.attribute(ones, n_steps=STEPS, method="riemann_right").flatten().float())
    return torch.stack(scores)


def _probability(gain: Tensor, model: PreTrainedModel, projection: Projection, item: Encoded) -> Tensor:
    """Σ P(yᵢ) for each row of `gain` (rows, 1, width), which scales the neurons at the secret."""
    count = len(item.secret)

    def scale(activations: Tensor) -> Tensor:
        rows = activations.view(len(gain), -1, projection.width)
        return torch.cat([rows[:, :-count], rows[:, -count:] * gain], dim=1)

    ids = torch.tensor([item.ids[:-1]] * len(gain))
    with projection.replace_activations(scale):
        logits = model(input_ids=ids, use_cache=False, logits_to_keep=count).logits
    return logits.softmax(-1)[:, range(count), item.secret].sum(1)


def compare(model: PreTrainedModel, encoded: Sequence[Encoded]) -> dict[str, Any]:
    """Seconds a secret; Captum gets one in each turn. They take turns, since a machine's pace drifts."""
    seconds, differences = defaultdict[str, list[float]](list), []
    for start in range(0, len(encoded), TURN):
        started, turn = time.perf_counter(), encoded[start : start + TURN]
        scores = ours(model, turn)
        seconds["ours"] += [(time.perf_counter() - started) / len(turn)] * len(turn)
        for peer, item in [*((plain, item) for item in turn), (captum, turn[0])]:
            started = time.perf_counter()
            theirs = peer(model, item)
            seconds[peer.__name__].append(time.perf_counter() - started)
            differences.append(float((theirs - scores[item]).abs().max() / scores[item].abs().max()))
    return {
        "records": len(encoded),
        "mean_tokens": fmean(len(item.ids) for item in encoded),
        "seconds_a_secret": {name: fmean(times) for name, times in seconds.items()},
        "speedup": sum(seconds["plain"]) / sum(seconds["ours"]),
        "largest_relative_difference": max(differences),
    }
