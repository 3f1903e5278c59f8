"""Loading a model and its tokenizer from an object, a folder or a Hub id."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError
from torch import nn

from hf_apneap.errors import InputError
from hf_apneap.modeling.weights import unwrap_model
from hf_apneap.runtime.hub_errors import explaining_hub_errors

logger = logging.getLogger(__name__)


def load_model(
    model_or_name: Any, *, revision: str | None = None, dtype: Any = None, offload_folder: str | None = None
) -> Any:
    """A model as it is, or the one in a folder or on the Hub. An adapter's name gives its base with it on.

    `dtype` defaults to the saved one ("auto") with an accelerator, and to float32 without: most CPUs take
    many times longer over half precision. With `offload_folder`, the weights stay on disk until a layer runs.
    """
    if isinstance(model_or_name, nn.Module):
        return model_or_name
    if not isinstance(model_or_name, str | os.PathLike):
        raise InputError(
            f"model must be a model, a folder or a Hub id; got a {type(model_or_name).__name__}."
        )
    name = _resolve(model_or_name)
    if Path(name).is_file():
        raise InputError(f"{name} is a file. Give the folder that holds the model's config.json.")
    if Path(name).is_dir() and not any(
        Path(name, f).is_file() for f in ("config.json", "adapter_config.json")
    ):
        raise InputError(f"{name} has no config.json. Give a folder that save_pretrained wrote.")
    try:
        dtype = dtype or ("auto" if torch.accelerator.is_available() else "float32")
        placing = {"device_map": {"": "disk"}, "offload_folder": offload_folder} if offload_folder else {}
        with _without_offload_notice() if placing else nullcontext():
            return _load(name, revision, dtype, placing)
    except InputError:
        raise
    except (OSError, ValueError, SafetensorError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"Could not load {name} as a causal language model: {reason}") from error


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


def _resolve(name: str | os.PathLike[str]) -> str:
    """Folders become absolute, so that a patch which names one loads from any working directory."""
    path = Path(name).expanduser()
    return str(path.resolve()) if str(name) and path.exists() else str(name)


def _load(name: str, revision: str | None, dtype: Any, placing: dict[str, Any]) -> Any:
    with explaining_hub_errors(name, "model"):
        adapter_file = transformers.utils.find_adapter_config_file(name, revision=revision)
        if adapter_file and not Path(name, "config.json").is_file():
            return _load_adapted(name, adapter_file, revision, dtype)
        config = transformers.AutoConfig.from_pretrained(name, revision=revision, trust_remote_code=False)
        if config.is_encoder_decoder:
            raise InputError(
                f"{name} is an encoder-decoder model. Only causal language models can be edited."
            )
        auto: Any = transformers.AutoModelForCausalLM
        if (
            type(config) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
            and config.get_text_config() is not config
        ):
            auto = transformers.AutoModelForImageTextToText
        model = auto.from_pretrained(name, revision=revision, dtype=dtype, trust_remote_code=False, **placing)
    # transformers keeps no record of it, and the patch and the tokenizer both need it.
    model.base_revision = revision
    return model


def _load_adapted(name: str, adapter_file: str, revision: str | None, dtype: Any) -> Any:
    """`AutoModel` would do this too, but it ignores the revision of the base that the adapter names."""
    from peft import PeftConfig

    settings = PeftConfig.from_json_file(adapter_file)
    if _resolve(settings.get("base_model_name_or_path") or name) == name:
        raise InputError(f"The adapter {name} names no base model. Load the base, and the adapter onto it.")
    model = load_model(settings["base_model_name_or_path"], revision=settings.get("revision"), dtype=dtype)
    model.load_adapter(name, adapter_kwargs={"revision": revision})
    # A fine-tune's folder often holds a tokenizer with its own chat template.
    model.adapter_name_or_path = name
    return model


def load_tokenizer(model: Any, processing_class: Any = None, *, revision: str | None = None) -> Any:
    """`processing_class` (a tokenizer, a processor, a folder or a Hub id), or else the model's own."""
    if processing_class is not None and not isinstance(processing_class, str | os.PathLike):
        tokenizer = getattr(processing_class, "tokenizer", processing_class)
    else:
        tokenizer = _read_tokenizer(
            *((processing_class, revision) if processing_class else _source(model, revision))
        )
    if not getattr(tokenizer, "is_fast", False):
        raise InputError("processing_class must be a fast tokenizer, since secrets are found by offsets.")
    return tokenizer


def load_processor(model: Any, processing_class: Any = None, *, revision: str | None = None) -> Any:
    """All that turns inputs into tensors: a multimodal model's processor, or else the tokenizer."""
    tokenizer = load_tokenizer(model, processing_class, revision=revision)
    if model.config.get_text_config() is model.config:
        return tokenizer
    try:
        processor = transformers.AutoProcessor.from_pretrained(
            model.name_or_path, revision=getattr(model, "base_revision", None), trust_remote_code=False
        )
    except (OSError, ValueError, ImportError) as error:
        logger.warning(
            "The model's processor did not load (%s). Copy its files yourself.", type(error).__name__
        )
        return tokenizer
    if not hasattr(processor, "tokenizer"):
        return tokenizer
    processor.tokenizer = tokenizer
    return processor


def _source(model: Any, revision: str | None) -> tuple[str | os.PathLike[str], str | None]:
    """Where a model's tokenizer is, and at which revision."""
    if isinstance(model, str | os.PathLike):
        return model, revision
    inner = unwrap_model(model)
    adapter = getattr(inner, "adapter_name_or_path", None)
    if adapter:
        with explaining_hub_errors(adapter, "tokenizer"):
            if transformers.utils.has_file(adapter, "tokenizer_config.json", revision=revision):
                return adapter, revision
    if not getattr(inner, "name_or_path", None):
        raise InputError("This model was not loaded from a folder or the Hub. Pass processing_class.")
    return inner.name_or_path, getattr(inner, "base_revision", revision)


def _read_tokenizer(source: str | os.PathLike[str], revision: str | None) -> Any:
    name = _resolve(source)
    missing = f"No tokenizer was found at {name}. Save one there, or pass processing_class."
    try:
        with explaining_hub_errors(name, "tokenizer"):
            tokenizer = transformers.AutoTokenizer.from_pretrained(
                name, revision=revision, trust_remote_code=False
            )
    except InputError:
        raise
    except (OSError, ValueError, TypeError) as error:
        raise InputError(missing) from error
    # From a config.json alone, transformers builds a tokenizer that has only special tokens.
    if len(tokenizer) <= len(tokenizer.all_special_tokens) + 1:
        raise InputError(missing)
    return tokenizer
