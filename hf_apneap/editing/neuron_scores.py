"""How much each neuron contributes to predicting one secret."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from itertools import product

import torch
from torch import Tensor
from transformers import PreTrainedModel

from hf_apneap.config import PrivacyPatchConfig
from hf_apneap.errors import InputError
from hf_apneap.modeling.generation import Continuations
from hf_apneap.modeling.picking import picked_log_probs
from hf_apneap.modeling.projections import Projection
from hf_apneap.modeling.scoring import CACHED_PER_READ, TOKEN_BUDGET, length_batches, logits_for, predicting
from hf_apneap.modeling.tokens import Encoded
from hf_apneap.runtime.memory import allowed


def blank_scores(projections: Sequence[Projection]) -> Tensor:
    return torch.zeros(projections[-1].index + 1, max(projection.width for projection in projections))


def each_scores(
    model: PreTrainedModel,
    projections: Sequence[Projection],
    encoded: Sequence[Encoded],
    config: PrivacyPatchConfig,
    like: Tensor,
) -> Iterator[tuple[Encoded, Tensor]]:
    """Each record's scores by the configured attribution, padded to the shape of `like`."""
    results = (
        gradient_scores(model, projections, encoded)
        if config.attribution == "gradient"
        else integrated_gradient_scores(model, projections, encoded, steps=config.attribution_steps)
    )
    for item, scores in results:
        if not scores.isfinite().all():
            raise InputError(
                f"The gradients overflowed on row {item.record.row}. Load the model in bf16 or float32."
            )
        yield (
            item,
            torch.nn.functional.pad(scores, (0, like.shape[1] - scores.shape[1], 0, len(like) - len(scores))),
        )


def gradient_scores(
    model: PreTrainedModel, projections: Sequence[Projection], encoded: Sequence[Encoded]
) -> Iterator[tuple[Encoded, Tensor]]:
    """Σ β · ∂P/∂β over the positions that predict each secret, for all layers in one pass."""
    for indices in length_batches([len(item.ids) for item in encoded]):
        batch = [encoded[index] for index in indices]
        gains = [torch.ones(len(batch), 1, p.width, requires_grad=True) for p in projections]
        with ExitStack() as stack, torch.enable_grad():
            for projection, gain in zip(projections, gains, strict=True):
                stack.enter_context(projection.replace_activations(_scaling(gain, batch)))
            logits = logits_for(model, [item.ids for item in batch], [item.positions for item in batch])
            gradients = torch.autograd.grad(_total_probability(logits, batch), gains, materialize_grads=True)
        for row, item in enumerate(batch):
            scores = blank_scores(projections)
            for projection, gradient in zip(projections, gradients, strict=True):
                scores[projection.index, : projection.width] = gradient[row, 0]
            yield item, scores


def integrated_gradient_scores(
    model: PreTrainedModel, projections: Sequence[Projection], encoded: Sequence[Encoded], *, steps: int
) -> Iterator[tuple[Encoded, Tensor]]:
    """The paper's score, (layers, neurons): Σ_j Σ_i (β/m) · ∂P(y_i)/∂activation at (j/m)·β, layer by layer.

    Short records share their passes, since small matrix products run well below the machine's rate.
    """
    cached = [item for item in encoded if len(item.context) > 1]
    sizes = [steps * max(len(i.secret), len(i.ids) // CACHED_PER_READ) for i in cached]
    batches = [[cached[index] for index in indices] for indices in length_batches(sizes)]
    for batch in batches + [[item] for item in encoded if len(item.context) == 1]:
        yield from zip(batch, _integrate(model, projections, batch, steps), strict=True)


def _integrate(
    model: PreTrainedModel, projections: Sequence[Projection], batch: Sequence[Encoded], steps: int
) -> Tensor:
    """(records, layers, neurons). Scaling changes nothing before a secret, so that part is read once."""
    settled = [item.context[:-1] for item in batch]
    state = Continuations(model, settled) if all(settled) else None
    scores = blank_scores(projections).repeat(len(batch), 1, 1)
    at_once = max(1, allowed(TOKEN_BUDGET) // sum(len(item.secret) for item in batch))
    for projection, fractions in product(projections, (torch.arange(1, steps + 1) / steps).split(at_once)):
        owners = [index for index in range(len(batch)) for _ in fractions]
        rows = [batch[index] for index in owners]
        gain = fractions[:, None, None].repeat(len(batch), 1, projection.width).requires_grad_()
        with projection.replace_activations(_scaling(gain, rows)), torch.enable_grad():
            if state:
                logits = state.fork(owners).read([item.ids[len(item.context) - 1 : -1] for item in rows])
            else:
                logits = logits_for(model, [item.ids for item in rows], [item.positions for item in rows])
            (gradient,) = torch.autograd.grad(_total_probability(logits, rows), gain, materialize_grads=True)
        scores[:, projection.index, : projection.width] += gradient.unflatten(0, (len(batch), -1)).sum((1, 2))
    return scores / steps


def _scaling(gain: Tensor, batch: Sequence[Encoded]) -> Callable[[Tensor], Tensor]:
    """Multiplies β by `gain` (rows, 1, width) at the positions that predict each row's secret.

    The gradient with respect to the gain is Σ β · ∂P/∂activation over those positions.
    """
    at_secret = predicting([item.positions for item in batch])[..., None]

    def scale(activations: Tensor) -> Tensor:
        rows = activations.view(len(gain), -1, activations.shape[-1])
        scaled = rows * gain.to(rows.device)
        if rows.shape[1] >= at_secret.shape[1]:  # otherwise the contexts are cached, and only secrets pass
            mask = torch.nn.functional.pad(at_secret, (0, 0, rows.shape[1] - at_secret.shape[1], 0))
            scaled = torch.where(mask.to(rows.device), scaled, rows)
        return scaled.to(activations.dtype).view_as(activations)

    return scale


def _total_probability(logits: Tensor, batch: Sequence[Encoded]) -> Tensor:
    return picked_log_probs(logits, torch.tensor([[t] for item in batch for t in item.secret])).exp().sum()
