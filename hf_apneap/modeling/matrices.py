"""Every matrix that a token passes through: attention, MLPs, the head and the embeddings."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from hf_apneap.errors import InputError
from hf_apneap.modeling.projections import Projection, check_adapters, linear_shape
from hf_apneap.modeling.scoring import frozen, input_device
from hf_apneap.modeling.weights import base_layer, own_modules, text_name, unwrap_model

_TOKENS = 7


@dataclass(frozen=True)
class Embedding(Projection):
    """The token embeddings, as a projection from one-hot vectors. Its activations are token ids."""

    def as_matrix(self, weight: Tensor) -> Tensor:
        return weight.T

    def flattened(self, inputs: Tensor) -> Tensor:
        return inputs.flatten()

    @contextmanager
    def add_to_output(self, shift: Callable[[Tensor], Tensor]) -> Iterator[None]:
        scale = float(getattr(base_layer(self.module), "embed_scale", 1))  # PEFT scales its adapter too
        with super().add_to_output(lambda ids: shift(ids) * scale):
            yield


def named_matrices(model: nn.Module, names: Sequence[str]) -> list[Projection]:
    model = unwrap_model(model)
    modules, found = own_modules(model), list[Projection]()
    own_names = {text_name(name): name for name in modules}
    names = [name if name in modules else own_names.get(text_name(name), name) for name in names]
    for index, name in enumerate(names):
        layer = base_layer(modules[name]) if name in modules else None
        if isinstance(layer, nn.Embedding):
            found.append(Embedding(name, index, layer.num_embeddings, layer.embedding_dim, model))
        elif layer is not None and (shape := linear_shape(layer)):
            found.append(Projection(name, index, *shape, model))
        else:
            raise InputError(f"{type(model).__name__} has no linear layer named {name}.")
    check_adapters(model, [modules[name] for name in names])
    return found


def find_matrices(model: nn.Module) -> list[list[Projection]]:
    """The matrices that run once on each token, in that order. Those in one list read the same input.

    A trial pass leaves out vision towers and routed experts.
    """
    inner = unwrap_model(model)
    modules, embeddings = own_modules(inner), inner.get_input_embeddings()
    inputs: dict[str, list[Tensor]] = {}

    def note(name: str, _: nn.Module, arguments: tuple[Any, ...]) -> None:
        inputs.setdefault(name, []).extend(arguments[:1])

    input_ids = torch.arange(10, 10 + _TOKENS, device=input_device(inner))[None]
    with ExitStack() as stack, frozen(model), torch.no_grad():
        for name, module in modules.items():
            if linear_shape(module) or (
                module is embeddings and isinstance(base_layer(module), nn.Embedding)
            ):
                stack.enter_context(module.register_forward_pre_hook(partial(note, name)))
        model(input_ids=input_ids, attention_mask=torch.ones_like(input_ids), use_cache=False)
    groups: dict[int, list[Projection]] = {}
    for matrix in named_matrices(model, list(inputs)):
        seen = inputs[matrix.name]
        if len(seen) == 1 and len(matrix.flattened(seen[0])) == _TOKENS and ".experts." not in matrix.name:
            groups.setdefault(id(seen[0]), []).append(matrix)
    return list(groups.values())
