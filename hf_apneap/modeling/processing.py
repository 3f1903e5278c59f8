"""Loading a model's tokenizer or processor."""

import copy
import hashlib
import json
import logging
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import transformers

from hf_apneap.errors import InputError
from hf_apneap.modeling.folders import resolve_name
from hf_apneap.modeling.weights import unwrap_model
from hf_apneap.runtime.hub_errors import explaining_hub_errors

logger = logging.getLogger(__name__)


def load_tokenizer(model: Any, processing_class: Any = None, *, revision: str | None = None) -> Any:
    """`processing_class` (a tokenizer, a processor, a folder or a Hub id), or else the model's own."""
    if processing_class is not None and not isinstance(processing_class, str | os.PathLike):
        tokenizer = getattr(processing_class, "tokenizer", processing_class)
        if not getattr(tokenizer, "chat_template", True):  # a processor may keep it to itself
            tokenizer.chat_template = getattr(processing_class, "chat_template", None)
    else:
        tokenizer = _read_tokenizer(
            *((processing_class, revision) if processing_class else _source(model, revision))
        )
    if not getattr(tokenizer, "is_fast", False):
        raise InputError("processing_class must be a fast tokenizer, since secrets are found by offsets.")
    if processing_class:
        _check_ids(tokenizer, model, revision)
    return tokenizer


def tokenizer_fingerprint(tokenizer: Any) -> str:
    """SHA-256 of all that decides a text's ids: the vocabulary, the rules and the chat template."""
    rules = json.loads(tokenizer.backend_tokenizer.to_str())
    rules |= {"truncation": None, "padding": None}  # which each call sets anew
    parts = [rules, tokenizer.special_tokens_map, tokenizer.chat_template]
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()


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


def save_companions(model: Any, processor: Any, folder: Path) -> None:
    """What a model needs beside its weights. It stops at its tokenizer's end token too, as when judged."""
    processor.save_pretrained(folder)
    settings = copy.deepcopy(unwrap_model(model).generation_config)
    own = settings.eos_token_id if isinstance(settings.eos_token_id, list) else [settings.eos_token_id]
    if (end := getattr(processor, "tokenizer", processor).eos_token_id) not in (None, *own):
        settings.eos_token_id = [*(token for token in own if token is not None), end]
    settings.to_json_file(folder / "generation_config.json")


def _check_ids(given: Any, model: Any, revision: str | None) -> None:
    """Under other ids a model sees noise, and so seems to know no secret."""
    try:
        source, revision = _source(model, revision)
        if resolve_name(source) == resolve_name(given.name_or_path):
            return
        own = _read_tokenizer(source, revision).get_vocab()
    except Exception as error:  # a missing or broken tokenizer is the usual reason to give another
        logger.debug("The model has no tokenizer to compare with (%s).", type(error).__name__)
        return
    if moved := sum(own.get(token, index) != index for token, index in given.get_vocab().items()):
        raise InputError(
            f"The given tokenizer has other ids for {moved:,} tokens than the model's own, in {source}. "
            "Leave out processing_class (--tokenizer) or, if it is the right one, save it with the model."
        )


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
    name = resolve_name(source)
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
    if not tokenizer.chat_template:  # older processors keep theirs in a file of its own
        with suppress(OSError):
            if file := transformers.utils.cached_file(name, "chat_template.json", revision=revision):
                tokenizer.chat_template = json.loads(Path(file).read_bytes()).get("chat_template")
    return tokenizer
