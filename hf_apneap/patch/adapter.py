"""Edits as a stock LoRA adapter, and back."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from hf_apneap.errors import InputError
from hf_apneap.modeling.edits import LayerEdit
from hf_apneap.modeling.matrices import Embedding
from hf_apneap.modeling.projections import Projection
from hf_apneap.modeling.weights import is_conv1d, own_modules

KEY_PREFIX = "base_model.model."


@dataclass(frozen=True)
class Layer:
    """A projection's place and shape. `target` is the shortest name by which PEFT finds it and no other."""

    name: str
    target: str
    width: int
    hidden: int
    experts: int = 0
    conv1d: bool = False
    embedding: bool = False

    def key(self, part: str) -> str:
        if self.embedding:
            part = f"embedding_{part.removesuffix('.weight')}"
        return f"{KEY_PREFIX}{self.name}.lora_{part}"


def shortest_targets(model: nn.Module, names: set[str]) -> dict[str, str]:
    """Each name's ending after the layer's number, or the whole names where endings would match others.

    A vision tower's MLPs often end as the text decoder's do.
    """
    endings = {name: re.sub(r"^.*?\.\d+\.", "", name) for name in names}
    suffixes = tuple({f".{ending}" for ending in endings.values()})
    ambiguous = any(f".{other}".endswith(suffixes) for other in own_modules(model) if other not in names)
    return {name: name for name in names} if ambiguous else endings


def describe_layers(projections: Sequence[Projection]) -> list[Layer]:
    endings = shortest_targets(projections[0].model, {projection.name for projection in projections})
    return [
        Layer(
            item.name,
            endings[item.name],
            item.width,
            item.hidden,
            item.experts,
            is_conv1d(item.module),
            isinstance(item, Embedding),
        )
        for item in projections
    ]


def check_edits(layers: Sequence[Layer], edits: Mapping[int, LayerEdit]) -> None:
    if not edits:
        raise InputError("There are no edits, so the patch would do nothing. Select more neurons.")
    for index, edit in edits.items():
        if not 0 <= index < len(layers):
            raise InputError(f"An edit names layer {index}, but the model has {len(layers)} layers.")
        layer = layers[index]
        if (
            edit.read.shape[1:] != edit.neurons.shape
            or edit.write.shape != (layer.hidden, len(edit.read))
            or (edit.bias is not None and edit.bias.shape != (layer.hidden,))
            or not ((edit.neurons >= 0) & (edit.neurons < layer.width)).all()
            or len(edit.neurons.unique()) != len(edit.neurons)
        ):
            raise InputError(f"The edit of layer {index} does not fit {layer.name}.")
        if not all(part.isfinite().all() for part in (edit.read, edit.write, edit.bias) if part is not None):
            raise InputError(f"The edit of layer {index} is not finite. Edit the model in bf16 or float32.")
    if any(edit.bias is not None for edit in edits.values()):
        check_takes_bias(layers)


def check_takes_bias(layers: Sequence[Layer] | Sequence[Projection]) -> None:
    if any(layer.experts for layer in layers):
        raise InputError(
            "method='apneap' needs a bias, which a LoRA on fused experts cannot hold. "
            "Use method='gated' or 'depn', or name dense layers in target_modules."
        )


def lora_rank(edits: Mapping[int, LayerEdit]) -> int:
    """One rank for all layers, since some engines misread a rank that varies."""
    return max(1, *(len(edit.read) for edit in edits.values()))


def lora_settings(layers: Sequence[Layer], edits: Mapping[int, LayerEdit]) -> dict[str, Any]:
    """The keys of `adapter_config.json` that decide the logits. Older PEFT versions know them all."""
    settings: dict[str, Any] = {
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM",
        "r": lora_rank(edits),
        "lora_alpha": lora_rank(edits),
        "target_modules": sorted({layer.target for layer in layers if not layer.experts}),
    }
    if fused := sorted({f"{layer.target}.down_proj" for layer in layers if layer.experts}):
        settings["target_parameters"] = fused
    if any(layer.conv1d for layer in layers):
        settings["fan_in_fan_out"] = True
    if any(edit.bias is not None for edit in edits.values()):
        settings["lora_bias"] = True
    return settings


def lora_tensors(layers: Sequence[Layer], edits: Mapping[int, LayerEdit]) -> dict[str, Tensor]:
    """A (rank, width) and B (hidden, rank) for every layer, zero where untouched.

    PEFT stacks experts as A (experts × rank, intermediate) and B (hidden, rank × experts).
    """
    rank = lora_rank(edits)
    biased = any(edit.bias is not None for edit in edits.values())
    tensors = {}
    for index, layer in enumerate(layers):
        read, write = torch.zeros(rank, layer.width), torch.zeros(layer.hidden, rank)
        bias = torch.zeros(layer.hidden)
        if edit := edits.get(index):
            read[: len(edit.read), edit.neurons] = edit.read
            write[:, : len(edit.read)] = edit.write
            bias = bias if edit.bias is None else edit.bias.clone()
        if layer.experts:
            read = read.reshape(rank, layer.experts, -1).transpose(0, 1).flatten(0, 1)
            write = write.repeat_interleave(layer.experts, dim=1)
        tensors[layer.key("A.weight")] = read.contiguous()
        tensors[layer.key("B.weight")] = write.contiguous()
        if biased:
            tensors[layer.key("B.bias")] = bias
    return tensors


def recover_edit(layer: Layer, tensors: Mapping[str, Tensor], neurons: Sequence[int], rank: int) -> LayerEdit:
    """The inverse of `lora_tensors` for one layer."""
    read, write = tensors[layer.key("A.weight")], tensors[layer.key("B.weight")]
    if layer.experts:
        read = read.reshape(layer.experts, -1, read.shape[1]).transpose(0, 1).flatten(1)
        write = write[:, :: layer.experts]
    located = torch.tensor(neurons, dtype=torch.long)
    return LayerEdit(located, read[:rank, located], write[:, :rank].clone(), tensors.get(layer.key("B.bias")))
