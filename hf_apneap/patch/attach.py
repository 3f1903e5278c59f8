"""Putting the patch's adapter on a model and taking it off, without disturbing anything else."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch
from peft import LoraConfig, inject_adapter_in_model
from torch import Tensor, nn

from hf_apneap.errors import InputError
from hf_apneap.modeling import compat
from hf_apneap.modeling.weights import PATCH_ADAPTER, child, execution_device, unwrap_model
from hf_apneap.patch.adapter import KEY_PREFIX


def has_patch(model: nn.Module) -> bool:
    """Whether `PrivacyPatch.apply` has put a patch on this model, switched on or not."""
    return PATCH_ADAPTER in getattr(unwrap_model(model), "peft_config", {})


def task_adapters(model: nn.Module) -> list[str]:
    """The names of the other adapters that are switched on."""
    layers = [layer for layer in _tuner_layers(model) if not layer.disable_adapters]
    names = dict.fromkeys(name for layer in layers for name in layer.active_adapters)
    loaded = getattr(unwrap_model(model), "peft_config", {})
    return [name for name in names if name != PATCH_ADAPTER and name in loaded]


def attach_patch(model: nn.Module, config: LoraConfig, tensors: Mapping[str, Tensor]) -> None:
    """Add the adapter beside those that are on, in place of any earlier patch."""
    _check_not_loaded(unwrap_model(model), tensors)
    earlier = _current_patch(model)
    detach_patch(model)
    try:
        _inject(model, config, tensors)
    except BaseException:
        _restore(model, earlier)
        raise


def _inject(model: nn.Module, config: LoraConfig, tensors: Mapping[str, Tensor]) -> None:
    inner, active = unwrap_model(model), task_adapters(model)
    for other in getattr(inner, "peft_config", {}).values():
        if config.target_parameters and other.target_parameters:
            # PEFT wants all adapters on the same parameters. On the further ones, B stays zero.
            config = replace(config, target_parameters=list(other.target_parameters))
    saved = {m: list(m.active_adapters) for m in inner.modules() if compat.is_trained_copy(m)}
    with flags_kept(model), torch.random.fork_rng(devices=[]), warnings.catch_warnings():
        # All intended: a second adapter, a bias or tied weights that `merge` sees to, and GPT-2's head.
        intended = "Already found a `peft_config`|`lora_bias=True` was|.*tie_word_embeddings|fan_in_fan_out"
        warnings.filterwarnings("ignore", intended)
        try:
            inject_adapter_in_model(config, inner, PATCH_ADAPTER)
        finally:
            for wrapper, names in saved.items():
                wrapper.set_adapter(names)
            _activate(model, [*active, PATCH_ADAPTER])
        compat.mend_eight_bit(inner)
        for key, tensor in tensors.items():
            _fill(inner, key, tensor)
    if not any(compat.is_tuner(module) for module in model.modules()):
        compat.mark_adapted(inner, True)


def detach_patch(model: nn.Module) -> None:
    """Take the patch off, if there is one, leaving the model as it was before."""
    if not has_patch(model):
        return
    inner = unwrap_model(model)
    with flags_kept(model):
        _switch(model, on=False)
        for name, layer in reversed(list(inner.named_modules())):
            if compat.is_tuner_layer(layer):
                layer.delete_adapter(PATCH_ADAPTER)
                if not compat.holds_adapters(layer):
                    inner.set_submodule(name, layer.base_layer)
    del inner.peft_config[PATCH_ADAPTER]
    if not inner.peft_config:
        del inner.peft_config
        compat.mark_adapted(inner, False)


@contextmanager
def patch_disabled(model: nn.Module) -> Iterator[None]:
    """While open, the model behaves as if it had no patch. Other adapters stay as they are."""
    was_on = _is_on(model)
    if was_on:
        _switch(model, on=False)
    try:
        yield
    finally:
        if was_on and has_patch(model):
            _switch(model, on=True)


@contextmanager
def adapters_off(model: nn.Module) -> Iterator[None]:
    """While open, the model is its plain base."""
    names = list(dict.fromkeys(name for layer in _tuner_layers(model) for name in layer.active_adapters))
    with flags_kept(model):
        try:
            _activate(model, [])
            yield
        finally:
            _activate(model, names)


@contextmanager
def patch_set_aside(model: nn.Module) -> Iterator[None]:
    """While open, the model has no patch. Afterwards it has the one that it had, or none."""
    earlier, was_on = _current_patch(model), _is_on(model)
    detach_patch(model)
    try:
        yield
    finally:
        _restore(model, earlier)
        if earlier and not was_on:
            _switch(model, on=False)


def _is_on(model: nn.Module) -> bool:
    return has_patch(model) and any(PATCH_ADAPTER in item.active_adapters for item in _tuner_layers(model))


def _current_patch(model: nn.Module) -> tuple[LoraConfig, dict[str, Tensor]] | None:
    if not has_patch(model):
        return None
    inner = unwrap_model(model)
    tensors = {
        KEY_PREFIX + name.replace(".base_layer", "").replace(f".{PATCH_ADAPTER}", ""): parameter.detach()
        for prefix, module in inner.named_modules()
        if _holds(module, PATCH_ADAPTER)
        for store in ("lora_A", "lora_B", "lora_embedding_A", "lora_embedding_B")
        for name, parameter in getattr(module, store).named_parameters(f"{prefix}.{store}")
        if PATCH_ADAPTER in name.split(".")[-2:]
    }
    return inner.peft_config[PATCH_ADAPTER], tensors


def _restore(model: nn.Module, patch: tuple[LoraConfig, dict[str, Tensor]] | None) -> None:
    detach_patch(model)
    if patch is not None:
        _inject(model, *patch)


def _tuner_layers(model: nn.Module) -> list[Any]:
    return [module for module in model.modules() if compat.is_tuner_layer(module)]


def _switch(model: nn.Module, *, on: bool) -> None:
    names = dict.fromkeys(name for layer in _tuner_layers(model) for name in layer.active_adapters)
    with flags_kept(model):
        _activate(model, [name for name in names if name != PATCH_ADAPTER] + [PATCH_ADAPTER] * on)


def _activate(model: nn.Module, names: list[str]) -> None:
    """Layer by layer, because the models' own `set_adapter` takes one name only in several cases."""
    for layer in _tuner_layers(model):
        held = getattr(layer, "token_indices", names)  # in peft 0.20, trainable tokens fail on any other name
        layer.set_adapter([name for name in names if name in held])
    tuner: Any
    for tuner in model.modules():
        if compat.is_tuner(tuner):
            tuner.active_adapter = names[0] if len(names) == 1 else list(names)


@contextmanager
def flags_kept(model: nn.Module) -> Iterator[None]:
    """PEFT freezes the base and changes modes as it goes. Anything new ends up frozen."""
    trainable = {parameter for parameter in model.parameters() if parameter.requires_grad}
    modes = {module: module.training for module in model.modules()}
    try:
        yield
    finally:
        for parameter in model.parameters():
            parameter.requires_grad = parameter in trainable
        for module in model.modules():
            module.training = modes.get(module, model.training)


def _holds(module: Any, adapter: str) -> bool:
    """Whether this PEFT layer has the adapter on an output. Layers on fused experts are nested."""
    on_output = getattr(module, "parameter_name", "down_proj") == "down_proj"
    stores = (child(module, store) or () for store in ("lora_A", "lora_embedding_A"))
    return compat.is_tuner_layer(module) and on_output and any(adapter in store for store in stores)


def _locate(model: nn.Module, key: str, adapter: str) -> tuple[Any, str] | None:
    """The module and attribute that hold an adapter file's tensor."""
    name, _, part = key.removeprefix(KEY_PREFIX).rpartition(".lora_")
    matrix, _, attribute = f"lora_{part}".partition(".")
    for module in model.get_submodule(name).modules():
        if _holds(module, adapter):
            store = getattr(module, matrix)
            return (store[adapter], attribute) if attribute else (store, adapter)
    return None


def _fill(model: nn.Module, key: str, tensor: Tensor) -> None:
    """A new parameter, not a copy into PEFT's, which beside an offloaded layer has no storage."""
    name = key.removeprefix(KEY_PREFIX).rpartition(".lora_")[0]
    place = _locate(model, key, PATCH_ADAPTER)
    if place is None or getattr(*place).shape != tensor.shape:
        raise InputError(f"PEFT cannot put this adapter on {name}. Name other layers in target_modules.")
    value = tensor.to(execution_device(model.get_submodule(name)), getattr(*place).dtype, copy=True)
    if not value.isfinite().all():
        raise InputError(f"The patch overflows {value.dtype}. Load the model in bf16 or float32.")
    setattr(*place, nn.Parameter(value, requires_grad=False))


def _check_not_loaded(model: nn.Module, tensors: Mapping[str, Tensor]) -> None:
    """A patch that stock `load_adapter` has already put on would act twice."""

    def holds(adapter: str, key: str) -> bool:
        place = _locate(model, key, adapter)
        held = None if place is None else getattr(*place)
        return held is not None and not held.is_meta and held.equal(tensors[key].to(held))

    for adapter in task_adapters(model):
        if all(holds(adapter, key) for key in tensors):
            raise InputError(f"This patch is already on the model, as adapter {adapter!r}. Apply it once.")
