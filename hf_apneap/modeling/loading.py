"""Loading a model from an object, a folder or a Hub id."""

import os
from contextlib import nullcontext, suppress
from typing import Any

import torch
import transformers
from safetensors import SafetensorError
from torch import nn

from hf_apneap.errors import InputError
from hf_apneap.modeling import compat
from hf_apneap.modeling.adapted import is_either_side, remedy, saved_shapes, with_adapter
from hf_apneap.modeling.folders import Saved, find, not_loaded
from hf_apneap.modeling.weights import unwrap_model
from hf_apneap.runtime.hub_errors import explaining_hub_errors
from hf_apneap.runtime.workers import Workers, cpu_has_bf16


def load_model(
    model_or_name: Any,
    *,
    revision: str | None = None,
    base: Any = None,
    dtype: Any = None,
    device_map: Any = None,
    load_in_4bit: bool = False,
    unpacked: bool = False,
) -> Any:
    """A model as it is, or the one in a folder or on the Hub. An adapter's name gives its base with it on.

    `base` names the base of an adapter whose own is missing. `dtype` defaults to the saved one where that
    is quick, and else to float32. `unpacked` is for merging: quantised weights are unpacked, and an adapter
    keeps its own precision.

    Weights that do not load are refused, since transformers and PEFT would go on with random ones.
    """
    compat.check_peft()
    if isinstance(model_or_name, nn.Module):
        return model_or_name
    if not isinstance(model_or_name, str | os.PathLike):
        raise InputError(
            f"model must be a model, a folder or a Hub id; got a {type(model_or_name).__name__}."
        )
    saved = find(model_or_name, revision)
    options = {"dtype": dtype} | ({"device_map": device_map} if device_map else {})
    if load_in_4bit and not unpacked:
        options["quantization_config"] = _four_bit(dtype or _default_dtype(torch.bfloat16))
    try:
        return _load(saved, base, options, unpacked=unpacked)
    except InputError:
        raise
    except (OSError, ValueError, SafetensorError) as error:
        raise not_loaded(saved.name, error) from error
    except RuntimeError as error:
        if "conversion of the weights" not in str(error):  # as when one of a layer's experts is missing
            raise
        raise InputError(f"Some weights of {saved.name} did not load. Check that all were saved.") from error


def load_placed(source: Any, **options: Any) -> Any:
    """On this process's device. A model that was given as an object stays where it is."""
    model = load_model(source, **options)
    if model is not source:
        Workers().place(model)
    return model


def _default_dtype(saved: Any) -> str:
    quick = torch.accelerator.is_available() or (saved == torch.bfloat16 and cpu_has_bf16())
    return "auto" if quick else "float32"


def _four_bit(dtype: Any) -> Any:
    if not transformers.utils.is_bitsandbytes_available():
        raise InputError("load_in_4bit needs bitsandbytes. Run `pip install bitsandbytes`.")
    return transformers.BitsAndBytesConfig(
        load_in_4bit=True,
        bnb_4bit_quant_type="nf4",
        bnb_4bit_compute_dtype="bfloat16" if dtype == "auto" else dtype,
    )


def _load(
    saved: Saved, otherwise: Any, options: dict[str, Any], *, unpacked: bool, text_only: bool = False
) -> Any:
    if not saved.adapter:
        return _load_whole(saved, options, unpacked=unpacked, text_only=text_only)
    base, shapes = saved.base(otherwise), saved_shapes(saved)
    form = {"unpacked": unpacked, "text_only": not any("language_model" in key for key in shapes)}
    if base.name == saved.name:
        return with_adapter(_load_whole(saved, options, **form), saved, shapes, exact=unpacked)
    model = with_adapter(_load(base, None, options, **form), saved, shapes, exact=unpacked)
    if saved.has_weights and not is_either_side(model, _load_whole(saved, {"dtype": "auto"}, **form)):
        raise InputError(
            f"{saved.name} holds an adapter, and a model that is neither its base nor the two merged. Move "
            "away the one that you do not serve. To serve both, name this folder as the adapter's base."
        )
    return model


def _load_whole(saved: Saved, options: dict[str, Any], *, unpacked: bool, text_only: bool) -> Any:
    name, revision = saved.name, saved.revision
    # transformers would find an adapter, and report on its keys in place of the model's.
    with explaining_hub_errors(name, "model"), compat.adapters_unseen() if saved.adapter else nullcontext():
        config = transformers.AutoConfig.from_pretrained(name, revision=revision, trust_remote_code=False)
        if config.is_encoder_decoder:
            raise InputError(
                f"{name} is an encoder-decoder model. Only causal language models can be edited."
            )
        # For some checkpoints the causal class is the text decoder alone, under other names.
        causal = type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
        whole = _is_multimodal(config) and not (causal and text_only)
        auto: Any = transformers.AutoModelForImageTextToText if whole else transformers.AutoModelForCausalLM
        reporting = {"output_loading_info": True, "ignore_mismatched_sizes": True}
        options = options | {"dtype": options["dtype"] or _default_dtype(config.dtype)}
        model, report = auto.from_pretrained(
            name, revision=revision, trust_remote_code=False, **reporting, **options
        )
    unloaded = {*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])}
    if unloaded := unloaded - {key for key, _ in model.named_buffers()}:
        raise InputError(
            f"{len(unloaded):,} of the weights of {name}, such as {min(unloaded)}, did not load and would be "
            f"random. {remedy(report['unexpected_keys'], 'Check that config.json belongs to these weights')}"
        )
    if unpacked and can_unpack(model):
        model = model.dequantize()
    # transformers keeps no record of it, and the patch and the tokenizer both need it.
    model.base_revision = revision
    return model


def can_unpack(model: Any) -> bool:
    return getattr(model, "is_quantized", False) and model.quantization_method == "bitsandbytes"


def _is_multimodal(config: Any) -> bool:
    known = type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
    return known and config.get_text_config() is not config


def checkpoint_config(model: Any) -> Any:
    """The config of the files that a model was loaded from, if they are at hand."""
    inner = unwrap_model(model)
    with suppress(OSError, ValueError):
        if inner.name_or_path:
            options = {"revision": getattr(inner, "base_revision", None), "trust_remote_code": False}
            return transformers.AutoConfig.from_pretrained(
                inner.name_or_path, local_files_only=True, **options
            )
    return None


def is_text_part(model: Any) -> bool:
    """Whether the model is only the text decoder of a multimodal checkpoint."""
    saved = checkpoint_config(model)
    return saved is not None and _is_multimodal(saved) and not _is_multimodal(unwrap_model(model).config)
