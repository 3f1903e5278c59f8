"""One LoRA adapter that does what a task adapter and the patch do together."""

import json
from collections.abc import Sequence
from typing import Any

import safetensors.torch
import torch
from peft import get_peft_model_state_dict
from torch import Tensor, nn
from torch.nn import functional

from hf_apneap.errors import InputError
from hf_apneap.modeling import compat
from hf_apneap.modeling.loading import checkpoint_config
from hf_apneap.modeling.weights import PATCH_ADAPTER, child, is_conv1d, unwrap_model
from hf_apneap.patch.adapter import KEY_PREFIX, shortest_targets
from hf_apneap.patch.attach import task_adapters
from hf_apneap.patch.files import SETTINGS_FILE, WEIGHTS_FILE

# Other initialisations, such as PiSSA, change the base's weights when the adapter is loaded.
_PLAIN_STARTS = (True, False, "gaussian", "eva", "orthogonal")
_ROUNDING = 2**-8  # bf16's


def is_plain_lora(model: nn.Module, name: str) -> bool:
    config = unwrap_model(model).peft_config[name]
    variant = any(name in getattr(module, "lora_variant", ()) for module in model.modules())
    plain = config.peft_type == "LORA" and config.init_lora_weights in _PLAIN_STARTS
    return plain and not variant and not config.layer_replication


def is_plain(model: nn.Module) -> bool:
    """Whether its task adapters, if any, only add low-rank terms to linear layers and embeddings."""
    configs = {name: unwrap_model(model).peft_config[name] for name in task_adapters(model)}
    return not any(map(compat.is_trained_copy, model.modules())) and all(
        is_plain_lora(model, name) and not config.target_parameters for name, config in configs.items()
    )


def check_combinable(model: nn.Module) -> None:
    if not (names := task_adapters(model)):
        raise InputError(
            "The model has no active task adapter to combine with. Load it, or use the patch alone."
        )
    for name in names:
        if not is_plain_lora(model, name):
            raise InputError(f"Adapter {name!r} is not a plain LoRA, so it cannot be combined. Use merge.")
    if any(weight.is_meta for name, weight in model.named_parameters() if "lora_" in name):
        raise InputError("Offloaded adapters cannot be combined. Give the task adapter by name.")


def combined_files(model: nn.Module, base: dict[str, Any], *, clean: bool) -> dict[str, bytes]:
    """The files of the active adapters, stacked along the rank with their scales folded in: an exact sum.

    With `clean`, the sum is factored afresh at the task's own rank, so that neither part stands in the files.
    `add_weighted_adapter` does the same, but only on a `PeftModel` and without biases or fused experts.
    """
    inner, tasks = unwrap_model(model), task_adapters(model)
    holders: dict[str, Any] = {
        name: module for name, module in inner.named_modules() if _held(module, [*tasks, PATCH_ADAPTER])
    }
    held = {name: _held(module, [*tasks, PATCH_ADAPTER]) for name, module in holders.items()}
    counted = tasks if clean else [*tasks, PATCH_ADAPTER]
    rank = max(
        sum(holders[name].r[adapter] for adapter in held[name] if adapter in counted) for name in holders
    )
    biased = any(holders[name].lora_bias[adapter] for name in holders for adapter in held[name])
    tensors: dict[str, Tensor] = {}
    for name, module in holders.items():
        stacked = _stack(module, held[name], rank, biased, clean)
        tensors |= {f"{KEY_PREFIX}{name}.{key}": value for key, value in stacked.items()}
    settings = {"peft_type": "LORA", "task_type": "CAUSAL_LM", "r": rank, "lora_alpha": rank}
    settings |= _targets(inner, holders) | ({"lora_bias": True} if biased else {}) | base
    saved = checkpoint_config(inner)
    resized = bool(saved) and saved.get_text_config().vocab_size != inner.config.get_text_config().vocab_size
    for task in tasks:
        # What the task trained besides its LoRA matrices: whole modules, biases and token rows.
        state = get_peft_model_state_dict(inner, adapter_name=task, save_embedding_layers=resized)
        tensors |= {KEY_PREFIX + key: value for key, value in state.items() if ".lora_" not in key}
        for key in ("modules_to_save", "trainable_token_indices", "bias"):
            if (value := getattr(inner.peft_config[task], key)) not in (None, "none"):
                settings[key] = value
    tensors = {key: value.detach().cpu().contiguous().clone() for key, value in tensors.items()}
    return {
        SETTINGS_FILE: (json.dumps(settings, indent=2) + "\n").encode(),
        WEIGHTS_FILE: safetensors.torch.save(tensors, {"format": "pt"}),
    }


def _held(module: nn.Module, adapters: Sequence[str]) -> list[str]:
    stores = [child(module, store) or () for store in ("lora_A", "lora_embedding_A")]
    return [adapter for adapter in adapters if any(adapter in store for store in stores)]


def _stack(module: Any, adapters: Sequence[str], rank: int, biased: bool, clean: bool) -> dict[str, Tensor]:
    embedding, experts = adapters[0] in module.lora_embedding_A, getattr(module, "num_experts", 1)
    if biased and (embedding or hasattr(module, "parameter_name")):
        raise InputError(
            "An apneap patch's bias cannot share an adapter with a LoRA on embeddings or experts."
        )
    reads, writes, bias = [], [], torch.zeros(module.out_features)
    for name in adapters:
        read = module.lora_embedding_A[name] if embedding else module.lora_A[name].weight
        write = module.lora_embedding_B[name] if embedding else module.lora_B[name].weight
        reads.append(read.float().cpu().reshape(experts, module.r[name], -1))
        writes.append(write.float().cpu().reshape(-1, module.r[name], experts) * module.scaling[name])
        if module.lora_bias[name]:
            bias = bias + module.lora_B[name].bias.float().cpu() * module.scaling[name]
    read, write = torch.cat(reads, dim=1), torch.cat(writes, dim=1)
    if clean:
        read, write = _refactored(read[0], write[..., 0], rank)
        read, write = read[None], write[..., None]
    padding = (0, 0, 0, rank - read.shape[1])
    read, write = functional.pad(read, padding).flatten(0, 1), functional.pad(write, padding).flatten(1)
    if embedding:
        return {"lora_embedding_A": read, "lora_embedding_B": write}
    return {"lora_A.weight": read, "lora_B.weight": write} | ({"lora_B.bias": bias} if biased else {})


def _refactored(read: Tensor, write: Tensor, rank: int) -> tuple[Tensor, Tensor]:
    """write @ read by its singular vectors, which depend on the product alone."""
    inward, outward = torch.linalg.qr(read.T.double()), torch.linalg.qr(write.double())
    left, values, right = torch.linalg.svd(outward.R @ inward.R.T, full_matrices=False)
    if values[rank:].norm() > _ROUNDING * read.norm() * write.norm():
        raise InputError(
            "The patch rewinds more than this task adapter, so they cannot be joined. Use merge."
        )
    root = values[:rank].sqrt()
    return (root[:, None] * right[:rank] @ inward.Q.T).float(), (outward.Q @ left[:, :rank] * root).float()


def _targets(model: nn.Module, holders: dict[str, Any]) -> dict[str, Any]:
    plain = {name: name.replace(".base_layer", "") for name in holders}
    targets = shortest_targets(model, set(plain.values()))
    parameters = {name: getattr(module, "parameter_name", None) for name, module in holders.items()}
    settings: dict[str, Any] = {
        "target_modules": sorted({targets[plain[name]] for name in holders if not parameters[name]})
    }
    if fused := {f"{targets[plain[name]]}.{parameters[name]}" for name in holders if parameters[name]}:
        settings["target_parameters"] = sorted(fused)
    if any(is_conv1d(module) for module in holders.values()):
        settings["fan_in_fan_out"] = True
    return settings
