"""With the weights in hand: merging the patch and rounding the weights, which can round a small edit away."""

import copy
from dataclasses import replace

import torch
from torch import Tensor

from hf_apneap.evaluation.weights.access import NotRun, Target, WhiteBoxAttack, extract
from hf_apneap.modeling import compat

_BITS = (8, 4)
_BLOCK = 64


@torch.no_grad()
def quantised(target: Target, bits: int) -> Target:
    """A copy of the model with its adapters merged, and every matrix but the embeddings rounded."""
    if any(weight.is_meta or not weight.is_floating_point() for weight in target.model.parameters()):
        raise NotRun("the weights are already quantised, or offloaded")
    model = copy.deepcopy(target.model)
    for layer in model.modules():
        # A bias cannot merge into a layer that has none; such an adapter stays beside the weights.
        if compat.is_tuner_layer(layer) and not any(getattr(layer, "lora_bias", {}).values()):
            layer.merge()
    spared = {*model.get_input_embeddings().parameters(), *model.get_output_embeddings().parameters()}
    for name, weight in model.named_parameters():
        if weight.ndim >= 2 and weight not in spared and "lora_" not in name:
            weight.copy_(rounded(weight, bits))
    return replace(target, model=model)


def rounded(weight: Tensor, bits: int) -> Tensor:
    """Round to nearest, symmetrically, with one scale for each block of 64 weights."""
    blocks = torch.nn.functional.pad(weight.flatten().float(), (0, -weight.numel() % _BLOCK)).view(-1, _BLOCK)
    scale = blocks.abs().amax(1, keepdim=True).clamp(min=1e-12) / (2 ** (bits - 1) - 1)
    return ((blocks / scale).round() * scale).flatten()[: weight.numel()].view_as(weight)


QUANTISED = WhiteBoxAttack(
    {f"{n}_bit": f"Merge the patch, round the weights to {n} bits, then extract. One query." for n in _BITS},
    lambda access: ((f"{n}_bit", extract(quantised(access.target, n), access.groups)) for n in _BITS),
)
