"""Reading the located neurons."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial

import torch
from torch import Tensor
from transformers import PreTrainedModel

from hf_apneap.modeling.projections import Projection
from hf_apneap.modeling.scoring import TOKEN_BUDGET, forward_at, logits_for, pass_inputs, passes, predicting
from hf_apneap.runtime.memory import allowed

_RIVALS = 32


def each_activations(
    model: PreTrainedModel,
    projections: Sequence[Projection],
    neurons: Mapping[int, Tensor],
    sequences: Sequence[Sequence[int]],
    positions: Sequence[Sequence[int]],
) -> Iterator[dict[int, Tensor]]:
    """Batch by batch, each layer's activations (positions, neurons) where the given tokens are predicted."""
    seen: dict[int, Tensor] = {}

    def note(layer: int, wanted: Tensor, activations: Tensor) -> Tensor:
        seen[layer] = activations[wanted.flatten()][:, neurons[layer]].float().cpu()
        return activations

    for batch, opening in passes(model, sequences, positions):
        with torch.no_grad():
            rows = [sequences[index] for index in batch], [positions[index] for index in batch]
            wanted, inputs = pass_inputs(model, *rows, opening)
        one = torch.zeros_like(wanted)  # the logits are not used, so the head runs on one token
        one[0, 0] = True
        with ExitStack() as stack, torch.no_grad():
            for layer in neurons:
                stack.enter_context(projections[layer].replace_activations(partial(note, layer, wanted)))
            forward_at(model, one, **inputs)
        yield dict(seen)


def steering_units(
    model: PreTrainedModel, projections: Sequence[Projection], windows: Sequence[list[int]], seed: int
) -> dict[int, float]:
    """For each layer, the size per channel of a random shift of its output that costs about one nat.

    Residual streams differ in scale by orders of magnitude between layers and models. The unit comes from
    the Fisher information, 1 / the median norm of ∂ log p(a drawn token) / ∂ output, with p taken as even
    over the likeliest tokens. The real p would make an overfitted model, sure of every token, look numb.
    """
    generator, size = (
        torch.Generator().manual_seed(seed),
        allowed(TOKEN_BUDGET) // max(map(len, windows)) or 1,
    )
    batches = [windows[start : start + size] for start in range(0, len(windows), size)]
    norms = torch.cat([_gradient_norms(model, projections, batch, generator) for batch in batches], dim=1)
    return {p.index: 1 / max(float(row.median()), 1e-6) for p, row in zip(projections, norms, strict=True)}


def _gradient_norms(
    model: PreTrainedModel,
    projections: Sequence[Projection],
    windows: Sequence[list[int]],
    generator: torch.Generator,
) -> Tensor:
    """(layers, positions)."""
    positions = [range(1, len(ids)) for ids in windows]
    wanted = predicting(positions)
    probes = [torch.zeros(wanted.numel(), p.hidden, requires_grad=True) for p in projections]

    def add(probe: Tensor, activations: Tensor) -> Tensor:
        return probe.to(activations.device)

    with ExitStack() as stack, torch.enable_grad():
        for projection, probe in zip(projections, probes, strict=True):
            stack.enter_context(projection.add_to_output(partial(add, probe)))
        logits = logits_for(model, windows, positions)
        likeliest = logits.topk(min(_RIVALS, logits.shape[1])).values
        drawn = torch.randint(likeliest.shape[1], (len(logits), 1), generator=generator)
        loss = (likeliest.gather(1, drawn.to(logits.device)) - likeliest.mean(1, keepdim=True)).sum()
        gradients = torch.autograd.grad(loss, probes, materialize_grads=True)
    return torch.stack([gradient[wanted.flatten()].norm(dim=1) for gradient in gradients])
