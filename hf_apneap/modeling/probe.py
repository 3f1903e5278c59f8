"""A trial pass that finds the models whose projections look right and yet cannot be edited."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor

from hf_apneap.errors import InputError
from hf_apneap.modeling import compat
from hf_apneap.modeling.projections import Projection
from hf_apneap.modeling.scoring import frozen, input_device

logger = logging.getLogger(__name__)

_TOKENS = 5
_REMEDY = "Name other layers in target_modules, or use another model."


def check_editable(model: Any, projections: Sequence[Projection]) -> None:
    """Each projection must run once on every token, and no token's logits may depend on a later token."""
    _check_keys_survive(projections)
    if input_device(model).type == "cpu" and model.dtype in (torch.float16, torch.bfloat16):
        logger.warning("Most CPUs edit a %s model many times more slowly than a float32 one.", model.dtype)
    name = type(projections[0].model).__name__
    probes = [torch.zeros(_TOKENS, item.hidden, requires_grad=True) for item in projections]
    rows: dict[int, list[int]] = {item.index: [] for item in projections}

    def shift(layer: int, probe: Tensor, activations: Tensor) -> Tensor:
        rows[layer].append(len(activations))
        return probe if len(activations) == _TOKENS else torch.zeros(len(activations), probe.shape[1])

    input_ids = torch.arange(10, 10 + _TOKENS, device=input_device(model))[None]
    with ExitStack() as stack, frozen(model), torch.enable_grad():
        for projection, probe in zip(projections, probes, strict=True):
            stack.enter_context(projection.add_to_output(partial(shift, projection.index, probe)))
        logits = model(input_ids=input_ids, attention_mask=torch.ones_like(input_ids), use_cache=False).logits
        for projection in projections:
            if rows[projection.index] != [_TOKENS]:
                raise InputError(f"{name} does not run {projection.name} once on each token. {_REMEDY}")
        if not logits.requires_grad:
            raise InputError(f"No gradient flows back through {name}. {_REMEDY}")
        # A gradient is exactly zero behind a causal mask, where logits would differ by rounding.
        gradients = torch.autograd.grad(logits[0, 1].float().logsumexp(0), probes, materialize_grads=True)
    if any(gradient[2:].nan_to_num().any() for gradient in gradients):
        raise InputError(
            f"{name} lets tokens see later ones, which no target_modules can mend. "
            "Use a causal language model, or a config with is_decoder=True."
        )


def _check_keys_survive(projections: Sequence[Projection]) -> None:
    """transformers renames old checkpoints' keys in adapters too, and skips any that it then cannot place."""
    for projection in projections:
        key = f"{projection.name}.lora_A.weight"
        if compat.key_when_loaded(projection.model, key) != key:
            raise InputError(f"transformers would skip an adapter on {projection.name} in loading. {_REMEDY}")
