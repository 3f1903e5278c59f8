"""The patch as users hold it."""

import logging
import math
import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import torch
from peft import LoraConfig
from torch import Tensor, nn

from hf_apneap.config import PrivacyPatchConfig
from hf_apneap.errors import InputError, RunError
from hf_apneap.modeling.edits import LayerEdit
from hf_apneap.modeling.matrices import named_matrices
from hf_apneap.modeling.projections import Projection, find_projections
from hf_apneap.modeling.weights import text_name, unwrap_model
from hf_apneap.patch.adapter import check_edits, describe_layers, lora_settings, lora_tensors
from hf_apneap.patch.attach import attach_patch, patch_set_aside, task_adapters
from hf_apneap.patch.card import is_replaceable, render_card
from hf_apneap.patch.combine import check_combinable, combined_files, is_plain
from hf_apneap.patch.contents import Base, PatchContents, from_files, to_files
from hf_apneap.patch.files import (
    CARD_FILE,
    SETTINGS_FILE,
    WEIGHTS_FILE,
    check_destination,
    check_unused,
    hub_snapshot,
    read_files,
)
from hf_apneap.patch.fingerprint import check_shapes, check_weights, take_fingerprint
from hf_apneap.patch.hub import HOLDS_SECRETS, check_may_publish, push
from hf_apneap.patch.llama_cpp import write_gguf
from hf_apneap.patch.merge import check_mergeable, merge_adapters, merge_obstacles
from hf_apneap.patch.serving import ON_EXPERTS, TEXT_ONLY
from hf_apneap.patch.verify import Predictions, along_edits, check_adapter
from hf_apneap.runtime.atomic import staged, write_files
from hf_apneap.runtime.locking import claimed

logger = logging.getLogger(__name__)

EXPORT_FORMATS = ("gguf", "combined")
_KEPT = 0.9  # of a patch, at least, in the merged weights


class PrivacyPatch(PatchContents):
    """A stock LoRA adapter that suppresses secrets, with its `config`, `neurons` and aggregate `metrics`."""

    @classmethod
    def from_edits(
        cls,
        model: nn.Module,
        edits: Mapping[str, LayerEdit] | Mapping[int, LayerEdit],
        *,
        config: PrivacyPatchConfig,
        metrics: Mapping[str, float] | None = None,
    ) -> Self:
        """A patch for `model` from edits keyed by module name, or by place. The model is only read."""
        config = replace(config, method=config.method or "gated")
        if config.rewinds:
            projections = named_matrices(model, [str(name) for name in edits])
        else:
            projections = find_projections(model, config.target_modules)
        layers = describe_layers(projections)
        places: dict[Any, int] = {layer.name: index for index, layer in enumerate(layers)}
        if unknown := [key for key in edits if isinstance(key, str) and key not in places]:
            raise InputError(f"An edit names {unknown[0]}, which is not among the config's target_modules.")
        placed = dict(sorted((int(places.get(key, key)), _detached(edit)) for key, edit in edits.items()))
        check_edits(layers, placed)
        inner = unwrap_model(model)
        base = Base(
            inner.config.model_type,
            type(inner).__name__,
            bool(task_adapters(model)),
            layers,
            take_fingerprint(projections),
        )
        if config.rewinds:
            base = replace(base, **_layout(inner))
        return cls(_naming_base(config, inner), base, placed, dict(metrics or {}))

    @classmethod
    def from_pretrained(
        cls,
        name_or_path: str | Path,
        *,
        revision: str | None = None,
        subfolder: str | None = None,
        token: str | bool | None = None,
        cache_dir: str | Path | None = None,
        local_files_only: bool = False,
    ) -> Self:
        """Read a patch from a folder or the Hub, refusing one that is damaged or in a newer format."""
        files = read_files(
            name_or_path,
            subfolder=subfolder,
            revision=revision,
            token=token,
            cache_dir=cache_dir,
            local_files_only=local_files_only,
        )
        return cls(**vars(from_files(files, str(name_or_path))))

    @property
    def neurons(self) -> dict[int, list[int]]:
        """The located neurons of each edited layer."""
        return {layer: edit.neurons.tolist() for layer, edit in self.edits.items()}

    def __repr__(self) -> str:
        count = sum(len(neurons) for neurons in self.neurons.values())
        return f"PrivacyPatch(method={self.config.method!r}, layers={len(self.edits)}, neurons={count})"

    def save_pretrained(self, save_directory: str | Path) -> None:
        """Write the patch and its card. A failure leaves an earlier patch there whole."""
        write_patch(self, save_directory)
        if any(layer.experts for layer in self.base.layers):
            logger.warning(ON_EXPERTS)
        if self.config.rewinds:
            logger.warning(HOLDS_SECRETS)
        elif self.base.has_task_adapter:
            logger.warning(
                "The patch does not contain the task adapter, and load_adapter switches one of two off. "
                "Use PrivacyPatch.apply, or `hf-apneap export --format combined`."
            )

    def push_to_hub(
        self,
        repo_id: str,
        *,
        private: bool | None = True,
        base_model: str | None = None,
        revision: str | None = None,
        subfolder: str | None = None,
        token: str | None = None,
        commit_message: str = "Upload privacy patch",
        allow_public_secrets: bool = False,
        model: Any = None,
    ) -> str:
        """Upload the patch and its card in one commit, and return the commit's URL.

        Only `private=False` uploads to a public repository. `base_model` is the Hub id to name in place of
        a local base, or "" for none. `revision` is a branch, made if need be.

        A `rewind` patch holds what it removes. For a task LoRA, give the loaded `model`, and the cleaned
        adapter is uploaded instead. A public upload of the patch itself needs `allow_public_secrets=True`.
        """
        cleaned = None
        if model is not None and self.config.rewinds:
            with TemporaryDirectory() as scratch:
                self._export_combined(folder := Path(scratch, "cleaned"), model, check_base=True)
                cleaned = {name: (folder / name).read_bytes() for name in (SETTINGS_FILE, WEIGHTS_FILE)}
        elif self.config.rewinds and self.base.has_task_adapter and allow_public_secrets is not True:
            raise InputError(
                "Nothing was uploaded: a rewind patch holds what it removes. Give the task adapter as model "
                "(`hf-apneap push --model`), and the cleaned adapter is uploaded in its place."
            )
        else:
            check_may_publish(self.config, private=private is not False, allowed=allow_public_secrets)
        return push(
            self,
            repo_id,
            private=private is not False,
            base_model=base_model,
            revision=revision,
            subfolder=subfolder,
            token=token,
            commit_message=commit_message,
            cleaned=cleaned,
        )

    def apply(self, model: Any, *, check_base: bool = True) -> Any:
        """Put the patch on `model`, in place, and return it.

        Other active adapters stay on; an earlier patch is replaced. A model with other weights than the
        patch was fitted on is refused unless `check_base` is false.
        """
        if self._needs_folding(model):
            raise InputError(
                "This model's adapter is more than a LoRA, so it was merged to be rewound. Ship the merged "
                "model (`hf-apneap merge`, or patch.merge)."
            )
        projections = self._projections(model)
        layers = describe_layers(projections)
        check_shapes(self.base.layers, layers)
        if check_base:
            check_weights(self.base.fingerprint, take_fingerprint(projections))
        if layers[0].name != self.base.layers[0].name == text_name(layers[0].name):
            warnings.warn(TEXT_ONLY, stacklevel=2)
        config = LoraConfig(**lora_settings(layers, self.edits), inference_mode=True)
        attach_patch(model, config, lora_tensors(layers, self.edits))
        return model

    def merge(self, model: Any, *, check_base: bool = True) -> Any:
        """Fold the patch and any active task adapter into `model`'s weights, in place.

        Returns the plain transformers model. What cannot merge is refused before anything changes.
        """
        if self._needs_folding(model) and not merge_obstacles(model):
            model = merge_adapters(model)
        check_mergeable(model, self._projections(model), self.edits)
        expected = Predictions(self.apply(model, check_base=check_base))
        was = along_edits(self._projections(model), self.edits) if is_plain(model) else math.nan
        merged = merge_adapters(model)
        if (kept := along_edits(self._projections(merged), self.edits) - was) < _KEPT:
            raise RunError(f"Merging kept only {kept:.0%} of the patch. Merge in float32 (--dtype float32).")
        expected.check(merged, "the merged model", "Ship the patch as an adapter.")
        return merged

    def export(
        self, path: str | Path, *, format: str = "gguf", model: Any = None, check_base: bool = True
    ) -> None:
        """Write the patch in another form, overwriting nothing.

        "gguf" is one file for llama.cpp's `--lora`. "combined" is a folder with one LoRA adapter that holds
        the patch and the task adapter that is active on `model`. For a `rewind` patch that is a cleaned
        adapter, of the task's own rank.
        """
        if format not in EXPORT_FORMATS:
            raise InputError(f"format must be one of {', '.join(EXPORT_FORMATS)}; got {format!r}.")
        if format == "combined":
            self._export_combined(path, model, check_base)
            return
        write_gguf(self, Path(path))
        if self.config.rewinds:
            logger.warning(HOLDS_SECRETS)
        if self.base.has_task_adapter:
            warnings.warn("The GGUF file lacks the task adapter. Give llama.cpp that too.", stacklevel=2)

    def _export_combined(self, path: str | Path, model: Any, check_base: bool) -> None:
        if not isinstance(model, nn.Module):
            raise InputError("A combined adapter needs model=, the loaded base with its task adapter on.")
        check_unused(path)
        check_combinable(model)
        base = {
            "base_model_name_or_path": self.config.base_model_name_or_path,
            "revision": self.config.revision,
        }
        with patch_set_aside(model):
            files = combined_files(self.apply(model, check_base=check_base), base, clean=self.config.rewinds)
            expected = Predictions(model)
        with claimed(path), staged(path) as scratch, patch_set_aside(model):
            for name, content in files.items():
                (scratch / name).write_bytes(content)
            check_adapter(model, scratch, expected, alone=True)

    def _needs_folding(self, model: Any) -> bool:
        return self.config.rewinds and isinstance(model, nn.Module) and not is_plain(model)

    def _projections(self, model: Any) -> list[Projection]:
        if not isinstance(model, nn.Module):
            raise InputError("A patch goes onto a loaded model, in place. Load the model first.")
        try:
            if self.config.rewinds:
                return named_matrices(model, [layer.name for layer in self.base.layers])
            return find_projections(model, self.config.target_modules)
        except InputError as error:
            raise InputError(
                f"The patch, made for {self.base.architecture}, does not fit. {error}"
            ) from error


def _detached(edit: LayerEdit) -> LayerEdit:
    def copy(tensor: Tensor) -> Tensor:
        return tensor.detach().to("cpu", torch.float32, copy=True)

    bias = None if edit.bias is None else copy(edit.bias)
    return LayerEdit(edit.neurons.to("cpu", torch.long, copy=True), copy(edit.read), copy(edit.write), bias)


def _layout(model: Any) -> dict[str, Any]:
    config = model.config.get_text_config()
    heads = getattr(config, "num_attention_heads", None)
    return {
        "attention_heads": heads,
        "head_width": getattr(config, "head_dim", None) or (heads and config.hidden_size // heads),
        "tied_embeddings": bool(getattr(model.config, "tie_word_embeddings", False)),
    }


def _naming_base(config: PrivacyPatchConfig, model: Any) -> PrivacyPatchConfig:
    """The config with the base's name and revision, from how the model was loaded where it has none."""
    loaded_from = getattr(model, "name_or_path", None) or None
    name = config.base_model_name_or_path or loaded_from
    revision = getattr(model, "base_revision", config.revision) if name == loaded_from else config.revision
    if cached := hub_snapshot(name):
        name, revision = cached
    elif name and Path(name).is_dir():
        name = str(Path(name).resolve())
    return replace(config, base_model_name_or_path=name, revision=revision)


def write_patch(patch: PrivacyPatch, directory: str | Path) -> None:
    """`save_pretrained` without its advice, for a patch that is saved again."""
    check_destination(directory)
    files = to_files(patch)
    if is_replaceable(Path(directory, CARD_FILE)):
        files[CARD_FILE] = render_card(patch).encode()
    else:
        logger.warning("%s has a README.md of its own, so no card was written.", directory)
    write_files(directory, files, private=[WEIGHTS_FILE] if patch.config.rewinds else [])
