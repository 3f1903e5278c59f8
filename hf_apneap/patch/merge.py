"""Folding a patch, and any task adapter, into the model's own weights."""

import logging
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from accelerate.utils import release_memory
from torch import Tensor, nn

from hf_apneap.errors import InputError, RunError
from hf_apneap.modeling import compat
from hf_apneap.modeling.edits import LayerEdit
from hf_apneap.modeling.loading import can_unpack, is_text_part, load_model, load_placed
from hf_apneap.modeling.processing import save_companions
from hf_apneap.modeling.projections import Projection
from hf_apneap.modeling.weights import PATCH_ADAPTER, base_layer, own_modules, unwrap_model
from hf_apneap.patch.attach import task_adapters
from hf_apneap.patch.combine import is_plain
from hf_apneap.patch.files import check_unused
from hf_apneap.patch.verify import Predictions
from hf_apneap.runtime.atomic import staged
from hf_apneap.runtime.locking import claimed
from hf_apneap.runtime.workers import Workers

logger = logging.getLogger(__name__)


def merge_obstacles(model: nn.Module) -> list[str]:
    """PEFT finds these out only after it has changed some layers."""
    inner, found = unwrap_model(model), []
    if getattr(inner, "is_quantized", False):
        found.append("Merging into quantised weights would round the patch away. Merge, then quantise.")
    if any(parameter.is_meta for parameter in model.parameters()):
        found.append("An offloaded model cannot be merged. Load it without device_map.")
    return found + unmergeable_adapters(model)


def unmergeable_adapters(model: nn.Module) -> list[str]:
    inner, found = unwrap_model(model), []
    if any(config.is_prompt_learning for config in getattr(model, "peft_config", {}).values()):
        found.append("A learnt prompt cannot be merged into weights. Ship it and the patch as adapters.")
    for name in task_adapters(model):
        layers = [layer for layer in inner.modules() if name in getattr(layer, "lora_A", ())]
        if getattr(inner.peft_config[name], "alora_invocation_tokens", None) or any(
            layer.lora_bias[name] and base_layer(layer).bias is None for layer in layers
        ):
            found.append(f"PEFT cannot merge the task adapter {name!r}. Ship it and the patch as adapters.")
    return found


def check_mergeable(
    model: nn.Module, projections: Sequence[Projection], edits: Mapping[int, LayerEdit]
) -> None:
    found = merge_obstacles(model)
    if any(edit.bias is not None for edit in edits.values()) and any(
        base_layer(item.module).bias is None for item in projections
    ):
        found.append(
            "An apneap patch is a bias, and this model's MLPs have none to merge it into. "
            "Ship it as an adapter, or edit with method='gated'."
        )
    if found:
        raise InputError(" ".join(found))


def load_tuned(source: Any, parent: Any, *, to_rewind: bool, **loading: Any) -> tuple[Any, Any]:
    """The model in the form that its method needs, and its `parent`. By name, it is put on the device."""
    if not to_rewind:
        return load_placed(source, base=parent, **loading), parent
    model, parent = load_folded(source, parent, **loading)
    if model is not source:
        Workers().place(model)
    return model, parent


def load_folded(source: Any, parent: Any = None, **loading: Any) -> tuple[Any, Any]:
    """The model to rewind, and its `parent` if that must be given. A named adapter that is more than a plain
    LoRA, such as DoRA, is merged into its base, and is then rewound like a full fine-tune."""
    model = load_model(source, base=parent, **loading)
    if model is source or is_plain(model) or unmergeable_adapters(model):
        return model, parent
    if getattr(model, "is_quantized", False) and not can_unpack(model):
        return model, parent
    del model
    release_memory()
    model = load_model(source, base=parent, unpacked=True, **loading)
    if obstacles := merge_obstacles(model):
        raise InputError(" ".join(["This adapter is more than a LoRA, so it is merged first.", *obstacles]))
    return merge_adapters(model), parent or model.name_or_path


def merge_adapters(model: nn.Module) -> Any:
    """The plain model with the active adapters in its weights. PEFT offers this only on a `PeftModel`."""
    inner, tasks = unwrap_model(model), task_adapters(model)
    active = [*tasks, PATCH_ADAPTER]
    _untie_adapted_embeddings(inner)
    generator = torch.Generator().manual_seed(0)
    for name, module in own_modules(inner).items():
        layer: Any = module
        if not (compat.is_trained_copy(layer) or compat.is_tuner_layer(layer)):
            continue
        if compat.is_trained_copy(layer):
            layer = layer.unload_and_optionally_merge_module(merge=True, safe_merge=True, adapter_names=tasks)
        dtypes = {part: weight.dtype for part, weight in base_layer(layer).named_parameters()}
        layer.float()
        while compat.is_tuner_layer(layer):
            if not layer.disable_adapters:
                layer.merge(
                    safe_merge=True, adapter_names=[n for n in active if n not in layer.merged_adapters]
                )
            layer = layer.base_layer
        for part, weight in layer.named_parameters():
            weight.data = rounded_at_random(weight.data, dtypes[part], generator)
        inner.set_submodule(name, layer)
    if inner.peft_config.keys() != {PATCH_ADAPTER}:
        compat.forget_key_renamings(inner)
    del inner.peft_config
    compat.mark_adapted(inner, False)
    return inner


def rounded_at_random(weight: Tensor, dtype: torch.dtype, generator: torch.Generator) -> Tensor:
    """Up or down, so that it is right on average. To the nearest, a change below half a step is lost."""
    if (near := weight.to(dtype)).dtype == weight.dtype:
        return near
    error = weight - near
    far = near.nextafter(torch.full_like(near, torch.inf).copysign(error.to(dtype)))
    draws = torch.rand(weight.shape, generator=generator).to(weight.device)
    return far.where(draws * (far.float() - near.float()).abs() < error.abs(), near)


def write_merged(merge: Callable[[], tuple[Any, Any]], directory: str | Path) -> None:
    """Save the model that `merge` makes with its processor, whole or not at all, and only if it loads alike.

    The model is made here, so that it can leave the memory before the saved one is read.
    """
    check_unused(directory)
    with claimed(directory), staged(directory) as scratch:
        model, processor = merge()
        if is_text_part(model):
            logger.warning(
                "The task adapter was made for the text decoder alone, so the merged model lacks the "
                "checkpoint's other parts, such as its vision tower."
            )
        model.save_pretrained(scratch)
        save_companions(model, processor, scratch)
        expected, kind, dtype = Predictions(model), type(model), model.dtype
        device_map = getattr(model, "hf_device_map", None) or (
            None if model.device.type == "cpu" else model.device
        )
        del model
        release_memory()
        saved, loading = kind.from_pretrained(
            scratch, dtype=dtype, device_map=device_map, output_loading_info=True
        )
        if loading["missing_keys"]:
            raise RunError("The saved model lacks some of its weights. Ship the patch as an adapter.")
        expected.check(saved, "the saved model", "Ship the patch as an adapter.")


def _untie_adapted_embeddings(model: Any) -> None:
    """An adapter on one of two tied matrices would otherwise be merged into both."""
    ends = [model.get_input_embeddings(), model.get_output_embeddings()]
    adapted = any(compat.is_tuner_layer(end) or compat.is_trained_copy(end) for end in ends)
    if adapted and getattr(model.config, "tie_word_embeddings", False):
        head = base_layer(getattr(ends[1], "original_module", ends[1]))
        head.weight = nn.Parameter(head.weight.detach().clone(), head.weight.requires_grad)
        model.config.tie_word_embeddings = model.config.get_text_config().tie_word_embeddings = False
        model.all_tied_weights_keys = {}
