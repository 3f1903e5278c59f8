"""The two papers' edits in every reading: zeroing, and a constant shift before or after the activation."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import product

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from hf_apneap.methods.depn import zeroing_edits
from hf_apneap.modeling.edits import trying
from hf_apneap.modeling.projections import Projection
from hf_apneap.modeling.tokens import Encoded, Encoder
from hf_apneap.modeling.weights import is_conv1d

SITES, SCOPES, DIRECTIONS = ("before", "after"), ("secret", "text"), ("twin", "secret")

Neurons = Mapping[int, Tensor]
Edit = AbstractContextManager[object]
Vectors = dict[tuple[str, str, int], Tensor]  # by site, scope and layer


@dataclass(frozen=True)
class Reading:
    """One way to take the paper's steering."""

    site: str  # before or after the activation function
    scope: str  # the tokens that the difference is averaged over
    towards: str


READINGS = [Reading(*choice) for choice in product(SITES, SCOPES, DIRECTIONS)]


def zeroed(projections: Sequence[Projection], neurons: Neurons) -> Edit:
    return trying(projections, zeroing_edits(projections, neurons))


@contextmanager
def steered(
    projections: Sequence[Projection], neurons: Neurons, vectors: Vectors, reading: Reading, alpha: float
) -> Iterator[None]:
    def add(shift: Tensor, activations: Tensor) -> Tensor:
        return activations + shift.to(activations)

    with ExitStack() as stack:
        for layer, chosen in neurons.items():
            vector = vectors[reading.site, reading.scope, layer]
            shift = torch.zeros_like(vector)
            shift[chosen] = (alpha if reading.towards == "twin" else -alpha) * vector[chosen]
            stack.enter_context(_changing(projections[layer], reading.site, partial(add, shift)))
        yield


def steering_vectors(
    model: PreTrainedModel, encoder: Encoder, projections: Sequence[Projection], encoded: Sequence[Encoded]
) -> Vectors:
    """Every neuron's mean over the desensitised twins, less its mean over the records."""
    records = [item.record for item in encoded]
    twins, _ = encoder.encode_all(r.rewrite(secret=r.traits.desensitise(r.secret)) for r in records)
    twin, own = (_means(model, projections, items) for items in (twins, encoded))
    return {key: twin[key] - own[key] for key in own}


@torch.no_grad()
def _means(model: PreTrainedModel, projections: Sequence[Projection], encoded: Sequence[Encoded]) -> Vectors:
    means: Vectors = {}

    def note(item: Encoded, site: str, layer: int, activations: Tensor) -> Tensor:
        at_secret = activations[item.positions.start - 1 : item.positions.stop]
        for scope, rows in (("secret", at_secret), ("text", activations)):
            key = (site, scope, layer)
            means[key] = means.get(key, 0) + rows.float().mean(0).cpu() / len(encoded)
        return activations

    for item in encoded:
        with ExitStack() as stack:
            for site, projection in product(SITES, projections):
                stack.enter_context(_changing(projection, site, partial(note, item, site, projection.index)))
            model.base_model(torch.tensor([item.ids + item.following], device=model.device), use_cache=False)
    return means


def _changing(projection: Projection, site: str, change: Callable[[Tensor], Tensor]) -> Edit:
    """While open, the layer's neurons (tokens, width) pass through `change` at this site."""
    if site == "after":
        return projection.replace_activations(change)
    return _expansion(projection).register_forward_hook(
        lambda _module, _inputs, output: change(output.reshape(-1, projection.width)).view_as(output)
    )


def _expansion(projection: Projection) -> nn.Module:
    """The MLP's first linear layer with an output for each neuron. In a gated MLP that is the gate."""
    for module in projection.model.get_submodule(projection.name.rpartition(".")[0]).children():
        outputs = module.nf if is_conv1d(module) else getattr(module, "out_features", None)
        if outputs == projection.width and module is not projection.module:
            return module
    raise SystemExit(
        "This model's MLPs have no layer with one output a neuron. Use a GPT-2 or GPT-Neo model."
    )
