"""Loading a model from an object, a folder or a Hub id."""

import hashlib
import json
import logging
import os
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError
from torch import nn

from hf_apneap.errors import InputError, is_out_of_memory
from hf_apneap.modeling import compat
from hf_apneap.modeling.weights import unwrap_model
from hf_apneap.runtime.hub_errors import explaining_hub_errors
from hf_apneap.runtime.workers import Workers

_SAMPLES, _SAMPLED_BYTES = 4096, 4096
_WRAPPER = re.compile(r"\b(?:_orig_mod|module|_\w+_wrapped_module)\.")


def load_model(
    model_or_name: Any,
    *,
    revision: str | None = None,
    dtype: Any = None,
    offload_folder: str | None = None,
    device_map: Any = None,
    load_in_4bit: bool = False,
) -> Any:
    """A model as it is, or the one in a folder or on the Hub. An adapter's name gives its base with it on.

    `dtype` defaults to the saved one ("auto") with an accelerator, and to float32 without: most CPUs take
    many times longer over half precision. With `offload_folder`, the weights stay on disk until a layer runs.
    Weights that do not load are refused, since transformers and PEFT would go on with random ones.
    """
    if isinstance(model_or_name, nn.Module):
        return model_or_name
    if not isinstance(model_or_name, str | os.PathLike):
        raise InputError(
            f"model must be a model, a folder or a Hub id; got a {type(model_or_name).__name__}."
        )
    name = resolve_name(model_or_name)
    _check_path(name)
    try:
        dtype = dtype or ("auto" if torch.accelerator.is_available() else "float32")
        options = {"dtype": dtype} | ({"device_map": device_map} if device_map else {})
        if offload_folder:
            options |= {"device_map": {"": "disk"}, "offload_folder": offload_folder}
        if load_in_4bit:
            options["quantization_config"] = _four_bit(dtype)
        with _without_offload_notice() if offload_folder else nullcontext():
            return _load(name, revision, options)
    except InputError:
        raise
    except (OSError, ValueError, SafetensorError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"Could not load {name} as a causal language model: {reason}") from error
    except RuntimeError as error:
        if "conversion of the weights" not in str(error):  # as when one of a layer's experts is missing
            raise
        raise InputError(f"Some weights of {name} did not load. Check that all were saved.") from error


def load_placed(source: Any, **options: Any) -> Any:
    """On this process's device. A model that was given as an object stays where it is."""
    model = load_model(source, **options)
    if model is not source:
        Workers().place(model)
    return model


def _check_path(name: str) -> None:
    if Path(name).is_file():
        raise InputError(f"{name} is a file. Give the folder that holds the model's config.json.")
    if Path(name).is_dir() and not any(
        Path(name, f).is_file() for f in ("config.json", "adapter_config.json")
    ):
        raise InputError(f"{name} has no config.json. Give a folder that save_pretrained wrote.")


@contextmanager
def _without_offload_notice() -> Iterator[None]:
    def is_news(record: logging.LogRecord) -> bool:
        return "meta device" not in record.getMessage()

    notices = logging.getLogger("accelerate.big_modeling")
    notices.addFilter(is_news)
    try:
        yield
    finally:
        notices.removeFilter(is_news)


def resolve_name(name: str | os.PathLike[str]) -> str:
    """Folders become absolute, so that a patch which names one loads from any working directory."""
    path = Path(name).expanduser()
    return str(path.resolve()) if str(name) and path.exists() else str(name)


def _four_bit(dtype: Any) -> Any:
    if not transformers.utils.is_bitsandbytes_available():
        raise InputError("load_in_4bit needs bitsandbytes. Run `pip install bitsandbytes`.")
    return transformers.BitsAndBytesConfig(
        load_in_4bit=True,
        bnb_4bit_quant_type="nf4",
        bnb_4bit_compute_dtype="bfloat16" if dtype == "auto" else dtype,
    )


def _load(
    name: str, revision: str | None, options: dict[str, Any], *, text_only: bool = False, bare: bool = False
) -> Any:
    """With `bare`, an adapter that lies beside the model's own weights is left off."""
    with explaining_hub_errors(name, "model"):
        if bare:  # transformers would find it, and report on its keys in place of the model's
            options = options | {"adapter_kwargs": {"subfolder": "no adapter"}}
        elif adapter_file := transformers.utils.find_adapter_config_file(name, revision=revision):
            return _load_adapted(name, adapter_file, revision, options)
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
        model, report = auto.from_pretrained(
            name, revision=revision, trust_remote_code=False, **reporting, **options
        )
    unloaded = {*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])}
    if unloaded := unloaded - {key for key, _ in model.named_buffers()}:
        raise InputError(
            f"{len(unloaded):,} of the weights of {name}, such as {min(unloaded)}, did not load and would be "
            f"random. {_remedy(report['unexpected_keys'], 'Check that config.json belongs to these weights')}"
        )
    # transformers keeps no record of it, and the patch and the tokenizer both need it.
    model.base_revision = revision
    return model


def _remedy(saved_keys: Iterable[str], otherwise: str) -> str:
    if wrapper := next(filter(None, map(_WRAPPER.search, saved_keys)), None):
        return (
            f"The saved names hold {wrapper[0]!r}, from a wrapper such as torch.compile or DDP. "
            "Save the unwrapped model, or take that out of the names."
        )
    return f"{otherwise}, and that all of them were saved."


def _is_multimodal(config: Any) -> bool:
    known = type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
    return known and config.get_text_config() is not config


def _load_adapted(name: str, adapter_file: str, revision: str | None, options: dict[str, Any]) -> Any:
    """`AutoModel` would drop DoRA's magnitudes, fail on added tokens, and ignore the base's revision."""
    from peft import PeftConfig, PeftModel, load_peft_weights

    if "offload_folder" in options:  # PEFT would write over the base's own files
        raise InputError(f"{name} is an adapter, where a whole model is needed. Give the plain base.")
    settings, beside = PeftConfig.from_json_file(adapter_file), Path(name, "config.json").is_file()
    base = name if beside else resolve_name(settings.get("base_model_name_or_path") or name)
    if base == name and not beside:
        raise InputError(f"The adapter {name} names no base model. Load the base, and the adapter onto it.")
    shapes = {key: weight.shape for key, weight in load_peft_weights(name, "cpu", revision=revision).items()}
    text_only = not any("language_model" in key for key in shapes)
    model = _load(base, settings.get("revision"), options, text_only=text_only, bare=beside)
    ends = (model.get_input_embeddings(), model.get_output_embeddings())
    names = "|".join(name.rpartition(".")[2] for name, module in model.named_modules() if module in ends)
    saved = re.compile(rf"\.(?:{names})(?:\.token_adapter)?(?:\.base_layer)?\.weight$")
    rows = {shape[0] for key, shape in shapes.items() if saved.search(key)}
    if rows and rows != {model.config.get_text_config().vocab_size}:
        model.resize_token_embeddings(max(rows), mean_resizing=False)
    try:
        with warnings.catch_warnings():  # other keys may be left over: PEFT saves resized embeddings twice
            warnings.filterwarnings("error", ".*Found (missing adapter keys|unexpected adapter keys.*lora_)")
            adapted = PeftModel.from_pretrained(model, name, revision=revision, autocast_adapter_dtype=False)
    except (UserWarning, KeyError, RuntimeError) as error:
        if is_out_of_memory(error):
            raise
        raise InputError(
            f"The adapter {name} does not fit the base that it names, so its weights did not load. "
            + _remedy(shapes, "Check that name, that adapter_config.json belongs to these weights")
        ) from error
    # A fine-tune's folder often holds a tokenizer with its own chat template.
    model.adapter_name_or_path = name
    if adapted.active_peft_config.is_prompt_learning:
        return adapted
    compat.mark_adapted(model, True)
    return model


def files_fingerprint(source: str | os.PathLike[str], revision: str | None = None) -> str:
    """SHA-256 of a saved model's settings and evenly spaced parts of its weights, with an adapter's base."""
    name, digest = resolve_name(source), hashlib.sha256()
    _check_path(name)
    with explaining_hub_errors(name, "model"):
        adapter_file = transformers.utils.find_adapter_config_file(name, revision=revision)
        if not Path(name).is_dir():  # the cache's folder is named for the commit
            found = adapter_file or transformers.utils.cached_file(name, "config.json", revision=revision)
            digest.update(Path(str(found)).parent.name.encode())
    for pattern in ("config.json", "adapter_config.json", "*.safetensors", "*model*.bin"):
        for path in sorted(Path(name).glob(pattern)):
            with path.open("rb", buffering=0) as file:
                size = path.stat().st_size
                for start in range(0, size, max(_SAMPLED_BYTES, size // _SAMPLES)):
                    file.seek(start)
                    digest.update(file.read(_SAMPLED_BYTES))
    if adapter_file and not Path(name, "config.json").is_file():
        settings = json.loads(Path(adapter_file).read_bytes())
        if (base := resolve_name(settings.get("base_model_name_or_path") or name)) != name:
            digest.update(files_fingerprint(base, settings.get("revision")).encode())
    return digest.hexdigest()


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
