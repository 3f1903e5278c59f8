"""Reading a model's weights through whatever wraps, packs or offloads them."""

import hashlib
from typing import Any

import torch
from accelerate.utils import align_module_device, has_offloaded_params
from torch import Tensor, nn

from hf_apneap.modeling import compat
from hf_apneap.modeling.compat import plain_four_bit

PATCH_ADAPTER = "privacy_patch"
_SAMPLED_WEIGHTS = 4096


def unwrap_model(model: nn.Module) -> Any:
    """The transformers model inside a `PeftModel`, a compiled model or a data-parallel wrapper."""
    inner: Any = model
    while True:
        if isinstance(inner, nn.parallel.DistributedDataParallel | nn.DataParallel):
            inner = inner.module
        elif (original := compat.uncompiled(inner)) is not None:
            inner = original
        elif hasattr(type(inner), "get_base_model"):
            inner = inner.get_base_model()
        else:
            return inner


def child(module: nn.Module, name: str) -> Any:
    """A module's own child, or `None`. `getattr` would look through PEFT's wrappers."""
    return next((inner for own, inner in module.named_children() if own == name), None)


def is_adapted(module: nn.Module) -> bool:
    """Whether this is a PEFT layer around one of the model's own."""
    return child(module, "base_layer") is not None


def base_layer(module: nn.Module) -> Any:
    while is_adapted(module):
        module = module.get_submodule("base_layer")
    return module


def is_conv1d(module: nn.Module) -> bool:
    """Whether this is GPT-2's linear layer, which stores its weight transposed."""
    return type(base_layer(module)).__name__ == "Conv1D"


def is_quantised(module: nn.Module, parameter: str = "weight") -> bool:
    weight = getattr(base_layer(module), parameter, None)
    return not isinstance(weight, Tensor) or hasattr(weight, "quant_state") or weight.element_size() == 1


def execution_device(module: nn.Module) -> torch.device:
    """Where the module computes, which for an offloaded one is not where its weights are."""
    layer = base_layer(module)
    if has_offloaded_params(layer):
        return torch.device(compat.offloaded_device(layer))
    return next(layer.parameters()).device


def read_weight(module: nn.Module, parameter: str = "weight") -> Tensor:
    """A parameter of the model's own layer as it is stored, unpacked and fetched if need be."""
    layer = base_layer(module)
    with align_module_device(layer), plain_four_bit(layer):
        weight = getattr(layer, parameter)
        if type(weight).__name__ in ("Params4bit", "Int8Params"):
            weight = compat.dequantised(layer)
        return weight.detach()


def task_delta(module: nn.Module, parameter: str = "weight") -> Tensor | None:
    """What the active adapters other than the patch add to a parameter, or `None` where there are none."""
    deltas = []
    layer: Any = module
    while is_adapted(layer):
        if getattr(layer, "parameter_name", "weight") == parameter and not layer.disable_adapters:
            names = set(layer.active_adapters) & set(getattr(layer, "lora_A", ()))
            with torch.no_grad():
                deltas += [layer.get_delta_weight(name).float() for name in sorted(names - {PATCH_ADAPTER})]
        layer = layer.base_layer
    return torch.stack(deltas).sum(0) if deltas else None


def own_modules(module: nn.Module, prefix: str = "") -> dict[str, nn.Module]:
    """Like `named_modules`, without the insides of PEFT's layers, so names are those of the plain model."""
    found = {prefix: module}
    if all(child(module, part) is None for part in ("base_layer", "original_module", "token_adapter")):
        for name, inner in module.named_children():
            found |= own_modules(inner, f"{prefix}.{name}" if prefix else name)
    return found


def model_fingerprint(model: Any, *, adapters: bool = False) -> str:
    """SHA-256 of evenly spaced weights from every tensor in memory, by default leaving out adapters."""
    digest = hashlib.sha256()
    with plain_four_bit(model):
        for name, weight in unwrap_model(model).named_parameters():
            if not weight.is_meta and (adapters or "lora_" not in name):
                flat = weight.detach().as_subclass(torch.Tensor).flatten()
                digest.update(flat[:: max(1, len(flat) // _SAMPLED_WEIGHTS)].float().cpu().numpy().tobytes())
    return digest.hexdigest()


def text_name(name: str) -> str:
    """A module's name as it is in the text decoder alone, where a multimodal class has a part more."""
    return name.replace("language_model.", "")
