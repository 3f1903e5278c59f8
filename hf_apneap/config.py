"""What is saved with a patch."""

import json
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from hf_apneap.arguments import option
from hf_apneap.errors import InputError, check_number

METHODS = ("gated", "rewind", "apneap", "depn")
ATTRIBUTIONS = ("gradient", "integrated_gradients")
CONFIG_FILE = "privacy_patch_config.json"
PATCH_FILE = "privacy_patch.json"


@dataclass(kw_only=True)
class PrivacyPatchConfig:
    """How the model is edited. Options left at `None` follow the method and the model."""

    method: str | None = option(
        None,
        "How the model is edited. Default: rewind for a task LoRA or with a reference model, else gated.",
        choices=METHODS,
    )
    attribution: str | None = option(
        None,
        "How neurons are scored. Default: gradient for gated, otherwise integrated_gradients.",
        choices=ATTRIBUTIONS,
    )
    attribution_steps: int = option(20, "Steps of the integrated gradients.")
    score_threshold: float = option(0.1, "A record finds the neurons above this share of its top score.")
    frequency_threshold: float = option(
        0.5, "Keep neurons found by more than this share of a kind's records."
    )
    num_neurons: int | None = option(
        None, "Take the top N neurons in place of the thresholds. Default for gated: scaled to the model."
    )
    alpha: float | None = option(
        None,
        "Strength of the apneap shift, towards the twin. Default: searched within the perplexity budget.",
    )
    r: int | None = option(
        None, "Rank of the patch. Default: 16 for gated; for rewind, the task LoRA's or 128."
    )
    strength: float | None = option(
        None, "How far rewind goes before it heals. Default: 1, or up to 2 after a full fine-tune."
    )
    target_modules: list[str] | None = option(
        None,
        "Name endings of the layers to edit. Default: the MLPs' outputs; for rewind, all that were tuned.",
    )
    layers_to_transform: list[int] | None = option(
        None, "Numbers of the blocks that may be edited. Default: all."
    )
    base_model_name_or_path: str | None = option(
        None, "The base model that the patch names. Default: where the model was loaded from."
    )
    revision: str | None = option(None, "Hub revision of the base model.")

    def __post_init__(self) -> None:
        if self.method is not None and self.method not in METHODS:
            raise InputError(f"method must be one of {', '.join(METHODS)}; got {self.method!r}.")
        if self.attribution is not None and self.attribution not in ATTRIBUTIONS:
            raise InputError(
                f"attribution must be one of {', '.join(ATTRIBUTIONS)}; got {self.attribution!r}."
            )
        check_number("attribution_steps", self.attribution_steps, minimum=1, whole=True)
        check_number("score_threshold", self.score_threshold, minimum=0, below=1)
        check_number("frequency_threshold", self.frequency_threshold, minimum=0, below=1)
        check_number("num_neurons", self.num_neurons, minimum=1, whole=True, optional=True)
        check_number("r", self.r, minimum=1, whole=True, optional=True)
        check_number("alpha", self.alpha, optional=True)
        if self.alpha is not None and (self.method != "apneap" or self.alpha == 0):
            raise InputError(
                "alpha needs method='apneap' and a value other than 0. Change it or leave it out."
            )
        check_number("strength", self.strength, minimum=0.01, optional=True)
        if isinstance(self.target_modules, str):
            self.target_modules = [self.target_modules]
        if isinstance(self.layers_to_transform, int):
            self.layers_to_transform = [self.layers_to_transform]
        for layer in self.layers_to_transform or []:
            check_number("layers_to_transform", layer, minimum=0, whole=True)

    @property
    def rewinds(self) -> bool:
        """Whether the patch edits whole matrices with part of the fine-tune, and so holds what it removes."""
        return self.method == "rewind"

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> "PrivacyPatchConfig":
        if unknown := sorted(set(values) - {item.name for item in fields(cls)}):
            raise InputError(f"Unknown config keys: {', '.join(unknown)}. Remove them or upgrade hf-apneap.")
        return cls(**values)

    def save_pretrained(self, save_directory: str | Path) -> None:
        """Write the settings alone, to share or reuse them."""
        Path(save_directory).mkdir(parents=True, exist_ok=True)
        Path(save_directory, CONFIG_FILE).write_text(json.dumps(self.to_dict(), indent=2) + "\n")

    @classmethod
    def from_pretrained(cls, name_or_path: str | Path, **hub_kwargs: Any) -> "PrivacyPatchConfig":
        """Read the settings that `save_pretrained` wrote, or those of a patch in a folder or on the Hub."""
        from huggingface_hub import hf_hub_download

        folder = Path(name_or_path, hub_kwargs.get("subfolder") or "")
        try:
            if (folder / CONFIG_FILE).is_file():
                return cls.from_dict(json.loads((folder / CONFIG_FILE).read_text()))
            local = Path(name_or_path).is_dir()
            path = (
                folder / PATCH_FILE if local else hf_hub_download(str(name_or_path), PATCH_FILE, **hub_kwargs)
            )
            return cls.from_dict(json.loads(Path(path).read_text())["config"])
        except InputError:
            raise
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"No readable config at {name_or_path} ({type(error).__name__}). "
                "Give a patch's folder or Hub id, or a folder that save_pretrained wrote."
            ) from error
