"""What a patch holds, and its form as files."""

import hashlib
import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import safetensors.torch

from hf_apneap.config import PATCH_FILE, PrivacyPatchConfig
from hf_apneap.errors import InputError, is_out_of_memory
from hf_apneap.modeling.edits import Edits, LayerEdit
from hf_apneap.patch.adapter import Layer, check_edits, lora_settings, lora_tensors, recover_edit
from hf_apneap.patch.files import SETTINGS_FILE, WEIGHTS_FILE
from hf_apneap.patch.fingerprint import Fingerprint, Sketch

FORMAT_VERSION = 3
# Never written, and any of them would make stock loaders apply something else than the edits.
_UNSET = ("use_rslora", "use_dora", "alpha_pattern", "rank_pattern", "exclude_modules", "layers_to_transform")


@dataclass(frozen=True)
class Base:
    """The model that a patch was fitted on."""

    model_type: str
    architecture: str
    has_task_adapter: bool
    layers: list[Layer]
    fingerprint: Fingerprint
    # For engines that lay these weights out in their own way.
    attention_heads: int | None = None
    head_width: int | None = None
    tied_embeddings: bool | None = None


@dataclass(repr=False)
class PatchContents:
    """`edits` are keyed as the files key them, by place in `base.layers`."""

    config: PrivacyPatchConfig
    base: Base
    edits: dict[int, LayerEdit]
    metrics: dict[str, float]

    @property
    def module_edits(self) -> Edits:
        """The edits by module name."""
        return {self.base.layers[index].name: edit for index, edit in self.edits.items()}


def adapter_settings(patch: PatchContents) -> dict[str, Any]:
    """All of `adapter_config.json`."""
    settings = lora_settings(patch.base.layers, patch.edits)
    settings["base_model_name_or_path"] = patch.config.base_model_name_or_path
    return settings | ({"revision": patch.config.revision} if patch.config.revision else {})


def finite_metrics(patch: PatchContents) -> dict[str, float]:
    """Plain floats only: JSON has no NaN, and text could carry a secret."""
    try:
        metrics = {name: float(value) for name, value in patch.metrics.items() if value is not None}
    except (TypeError, ValueError):
        raise InputError("A patch's metrics must all be numbers. Remove the others.") from None
    return {name: value for name, value in metrics.items() if math.isfinite(value)}


def to_files(patch: PatchContents) -> dict[str, bytes]:
    weights = safetensors.torch.save(lora_tensors(patch.base.layers, patch.edits), {"format": "pt"})
    description: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "config": patch.config.to_dict(),
        "metrics": finite_metrics(patch),
        "weights_sha256": hashlib.sha256(weights).hexdigest(),
        "ranks": {layer: len(edit.read) for layer, edit in patch.edits.items()},
        "neurons": {layer: edit.neurons.tolist() for layer, edit in patch.edits.items()},
        "base": {name: value for name, value in asdict(patch.base).items() if value is not None},
    }
    if Path(patch.config.base_model_name_or_path or "").is_absolute():  # only stock loaders need it
        description["config"]["base_model_name_or_path"] = None
    if patch.config.rewinds:
        del description["neurons"]  # every layer reads all of its inputs
    # One key a line: readable at the top, without a line for each of thousands of numbers.
    lines = ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in description.items())
    return {
        PATCH_FILE: f"{{\n{lines}\n}}\n".encode(),
        SETTINGS_FILE: (json.dumps(adapter_settings(patch), indent=2) + "\n").encode(),
        WEIGHTS_FILE: weights,
    }


def from_files(files: Mapping[str, bytes], source: str) -> PatchContents:
    def damaged(name: str, why: str) -> InputError:
        return InputError(f"{name} in {source} is damaged: {why}. Download or save the patch again.")

    try:
        description = json.loads(files[PATCH_FILE])
        if description["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{source} has format_version {description['format_version']}, newer than the "
                f"{FORMAT_VERSION} that this version reads. Upgrade hf-apneap."
            )
        if hashlib.sha256(files[WEIGHTS_FILE]).hexdigest() != description["weights_sha256"]:
            raise damaged(WEIGHTS_FILE, f"its checksum is not the one in {PATCH_FILE}")
        tensors = safetensors.torch.load(files[WEIGHTS_FILE])
        patch = _parse(description, tensors)
        rebuilt = lora_tensors(patch.base.layers, patch.edits)
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, IndexError, AttributeError, RuntimeError) as error:
        if is_out_of_memory(error):
            raise
        raise damaged(PATCH_FILE, "it is not in the patch format") from error
    # `apply` works from the edits and stock loaders from the adapter's files, so the two must not differ.
    if rebuilt.keys() != tensors.keys() or not all(rebuilt[key].equal(tensors[key]) for key in tensors):
        raise damaged(PATCH_FILE, "its neurons are not those of the weights")
    try:
        settings = dict(json.loads(files[SETTINGS_FILE]))
    except (ValueError, TypeError) as error:
        raise damaged(SETTINGS_FILE, "it is not a JSON object") from error
    expected = lora_settings(patch.base.layers, patch.edits)
    if changed := sorted(
        key for key in {*expected, *_UNSET} if _given(settings, key) != _given(expected, key)
    ):
        raise damaged(SETTINGS_FILE, f"{', '.join(changed)} changed since it was saved")
    # Renaming the base there is how people tell stock loaders that it has moved.
    patch.config.base_model_name_or_path = settings.get("base_model_name_or_path")
    patch.config.revision = settings.get("revision")
    return patch


def _given(settings: Mapping[str, Any], key: str) -> Any:
    value = settings.get(key)
    return None if value is False or value in ({}, []) else value


def _parse(description: dict[str, Any], tensors: Mapping[str, Any]) -> PatchContents:
    base = description["base"]
    layers = [Layer(**layer) for layer in base["layers"]]
    fingerprint = {name: Sketch(**sketch) for name, sketch in base["fingerprint"].items()}
    if "neurons" not in description:
        description["neurons"] = {layer: range(layers[int(layer)].width) for layer in description["ranks"]}
    edits = {
        int(layer): recover_edit(layers[int(layer)], tensors, neurons, description["ranks"][layer])
        for layer, neurons in description["neurons"].items()
    }
    check_edits(layers, edits)
    return PatchContents(
        PrivacyPatchConfig.from_dict(description["config"]),
        Base(**base | {"layers": layers, "fingerprint": fingerprint}),
        edits,
        {name: float(value) for name, value in description["metrics"].items()},
    )
