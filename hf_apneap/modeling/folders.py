"""What a folder or a Hub id holds: a whole model, or an adapter and the base that it goes on."""

import hashlib
import json
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import transformers
from transformers.utils import cached_file, find_adapter_config_file, has_file

from hf_apneap.errors import InputError
from hf_apneap.runtime.hub_errors import explaining_hub_errors

_WEIGHTS = ("model.safetensors", "pytorch_model.bin")
_SAMPLES, _SAMPLED_BYTES = 4096, 4096


@dataclass(frozen=True)
class Saved:
    """`adapter` is what its adapter_config.json says, if it has one."""

    name: str
    revision: str | None
    adapter: dict[str, Any] | None

    def has(self, *files: str) -> bool:
        with explaining_hub_errors(self.name, "model"):
            return any(has_file(self.name, file, revision=self.revision) for file in files)

    @property
    def has_weights(self) -> bool:
        """Of a whole model. Some trainers leave a config.json beside an adapter, and no weights."""
        return self.has(*_WEIGHTS, *(f"{file}.index.json" for file in _WEIGHTS))

    def base(self, otherwise: Any = None) -> "Saved":
        """The one that the adapter names or, if that cannot be had, the one named `otherwise`."""
        assert self.adapter is not None
        reason = "It names none."
        if named := self.adapter.get("base_model_name_or_path"):
            try:
                found = find(named, self.adapter.get("revision"))
                if found.name != self.name or found.has_weights:
                    return found
            except InputError as error:
                reason = str(error)
        if isinstance(otherwise, str | os.PathLike) and resolve_name(otherwise) != self.name:
            return find(otherwise)
        raise InputError(
            f"The base of the adapter {self.name} was not found. {reason} "
            "Give the model that it was tuned from as reference_model (--reference_model)."
        )


def find(source: str | os.PathLike[str], revision: str | None = None) -> Saved:
    name = resolve_name(source)
    if Path(name).is_file():
        raise InputError(f"{name} is a file. Give the folder that holds the model's config.json.")
    try:
        with explaining_hub_errors(name, "model"):
            if not (file := find_adapter_config_file(name, revision=revision)):
                if Path(name).is_dir() and not Path(name, "config.json").is_file():
                    raise InputError(f"{name} has no config.json. Give a folder that save_pretrained wrote.")
                transformers.AutoConfig.from_pretrained(name, revision=revision, trust_remote_code=False)
                return Saved(name, revision, None)
        adapter = dict(json.loads(Path(file).read_bytes()))
    except InputError:
        raise
    except (OSError, ValueError, TypeError) as error:
        raise not_loaded(name, error) from error
    if "peft_type" not in adapter:
        if {"lora_parameters", "fine_tune_type"} & adapter.keys():
            raise InputError(
                f"{name} is an MLX adapter, which PEFT cannot load. Fuse it into its base with mlx_lm.fuse, "
                "unquantised. Give the result as the model, and the base as reference_model."
            )
        raise InputError(f"The adapter_config.json of {name} has no peft_type. Save the adapter with PEFT.")
    return Saved(name, revision, adapter)


def not_loaded(name: str, error: Exception) -> InputError:
    reason = str(error).partition("\n")[0]
    return InputError(f"Could not load {name} as a causal language model: {reason}")


def resolve_name(name: str | os.PathLike[str]) -> str:
    """Folders become absolute, so that a patch which names one loads from any working directory."""
    path = Path(name).expanduser()
    return str(path.resolve()) if str(name) and path.exists() else str(name)


def files_fingerprint(saved: Saved) -> str:
    """SHA-256 of a saved model's settings and evenly spaced parts of its weights, with an adapter's base."""
    digest = hashlib.sha256()
    if not Path(saved.name).is_dir():  # the cache's folder is named for the commit
        settings = "adapter_config.json" if saved.adapter else "config.json"
        digest.update(
            Path(str(cached_file(saved.name, settings, revision=saved.revision))).parent.name.encode()
        )
    for pattern in ("config.json", "adapter_config.json", "*.safetensors", "*model*.bin"):
        for path in sorted(Path(saved.name).glob(pattern)):
            with path.open("rb", buffering=0) as file:
                size = path.stat().st_size
                for start in range(0, size, max(_SAMPLED_BYTES, size // _SAMPLES)):
                    file.seek(start)
                    digest.update(file.read(_SAMPLED_BYTES))
    with suppress(InputError):  # A base that has moved is given as the reference.
        if saved.adapter and (base := saved.base()).name != saved.name:
            digest.update(files_fingerprint(base).encode())
    return digest.hexdigest()
