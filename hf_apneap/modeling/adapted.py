"""Putting a saved adapter on its base. `AutoModel` would drop DoRA's magnitudes, and fail on added tokens."""

import re
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from accelerate.utils import has_offloaded_params
from peft import PeftModel, load_peft_weights
from transformers import GenerationConfig

from hf_apneap.errors import InputError, is_out_of_memory
from hf_apneap.modeling import compat
from hf_apneap.modeling.folders import Saved
from hf_apneap.modeling.weights import base_layer, execution_device, own_modules, read_weight, task_delta
from hf_apneap.runtime.hub_errors import explaining_hub_errors

_WRAPPER = re.compile(r"\b(?:_orig_mod|module|_\w+_wrapped_module)\.")
_ROUNDING = 2**-7  # twice bf16's


def saved_shapes(saved: Saved) -> dict[str, torch.Size]:
    with explaining_hub_errors(saved.name, "model"):
        return {
            key: w.shape for key, w in load_peft_weights(saved.name, "cpu", revision=saved.revision).items()
        }


def with_adapter(model: Any, saved: Saved, shapes: Mapping[str, torch.Size], *, exact: bool) -> Any:
    """With `exact`, its weights are not cast to the model's precision."""
    ends = (model.get_input_embeddings(), model.get_output_embeddings())
    names = "|".join(name.rpartition(".")[2] for name, module in model.named_modules() if module in ends)
    whole = re.compile(rf"\.(?:{names})(?:\.token_adapter)?(?:\.base_layer)?\.weight$")
    rows = {shape[0] for key, shape in shapes.items() if whole.search(key)}
    if rows and rows != {model.config.get_text_config().vocab_size}:
        model.resize_token_embeddings(max(rows), mean_resizing=False)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", ".*Found missing adapter keys")
            adapted = _load(model, saved, _renamings(model, shapes), exact)
    except (UserWarning, KeyError, RuntimeError) as error:
        if is_out_of_memory(error):
            raise
        raise InputError(
            f"The adapter {saved.name} does not fit its base, so its weights did not load. "
            + remedy(shapes, "Check the base's name, that adapter_config.json belongs to these weights")
        ) from error
    # A fine-tune's folder often holds its own tokenizer, chat template and end tokens.
    model.adapter_name_or_path = saved.name
    if saved.has("generation_config.json"):
        model.generation_config = GenerationConfig.from_pretrained(saved.name, revision=saved.revision)
    if adapted.active_peft_config.is_prompt_learning:
        return adapted
    compat.mark_adapted(model, True)
    return model


def _load(model: Any, saved: Saved, renamings: dict[str, str], exact: bool) -> Any:
    options = {"revision": saved.revision, "key_mapping": renamings or None, "autocast_adapter_dtype": exact}
    if not any(map(has_offloaded_params, model.modules())):
        return _fill(PeftModel.from_pretrained(model, saved.name, **options), saved, options)
    # PEFT would place the model afresh, and write over the base's own files. The adapter stays in memory.
    places, own = vars(model).pop("hf_device_map"), set(model.modules())
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        adapted = PeftModel.from_pretrained(model, saved.name, **options)
    if any(map(compat.is_trained_copy, model.modules())):
        raise InputError(
            f"{saved.name} holds whole modules, so it cannot be offloaded. Leave device_map out."
        )
    for layer in filter(compat.is_tuner_layer, model.modules()):
        for part in (part for part in layer.children() if part not in own):
            part.to_empty(device=execution_device(layer))
    _fill(adapted, saved, options)
    model.hf_device_map = places
    return adapted


def _fill(adapted: Any, saved: Saved, options: dict[str, Any]) -> Any:
    """Read the weights again, since only `load_adapter` says which of them reached no layer."""
    left_over = adapted.load_adapter(saved.name, adapted.active_adapter, **options).unexpected_keys
    if lost := [key for key in left_over if "lora_" in key]:  # PEFT saves resized embeddings twice
        raise KeyError(lost[0])
    return adapted


def _renamings(model: Any, keys: Iterable[str]) -> dict[str, str]:
    """For the modules that transformers has renamed since the adapter was saved."""
    modules = own_modules(model)
    old = {key.removeprefix("base_model.model.").rpartition(".lora_")[0] for key in keys} - modules.keys()
    new = {name: compat.key_when_loaded(model, f"{name}.weight").removesuffix(".weight") for name in old}
    return {f"^{re.escape(name)}\\.": f"{now}." for name, now in new.items() if now in modules}


def is_either_side(model: Any, whole: Any) -> bool:
    """Whether the `whole` model's weights are those of the adapted one's base, or of the two merged."""
    theirs, compared = own_modules(whole), False
    for name, module in own_modules(model).items():
        if (delta := task_delta(module)) is None or name not in theirs:
            continue
        found, own = (read_weight(base_layer(side)).float().cpu() for side in (theirs[name], module))
        delta, compared = delta.cpu(), True
        slack = _ROUNDING * (found.abs() + delta.abs().max())
        if found.shape != own.shape or not any(
            ((found - s).abs() <= slack).all() for s in (own, own + delta)
        ):
            return False
    return compared


def remedy(saved_keys: Iterable[str], otherwise: str) -> str:
    """For weights that did not load."""
    if wrapper := next(filter(None, map(_WRAPPER.search, saved_keys)), None):
        return (
            f"The saved names hold {wrapper[0]!r}, from a wrapper such as torch.compile or DDP. "
            "Save the unwrapped model, or take that out of the names."
        )
    return f"{otherwise}, and that all of them were saved."
