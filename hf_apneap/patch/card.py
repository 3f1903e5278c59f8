"""The model card: how to load the patch, its aggregate results and its limits."""

import json
from pathlib import Path

from huggingface_hub import ModelCardData
from huggingface_hub.errors import HFValidationError
from huggingface_hub.utils import validate_repo_id
from jinja2 import Environment

from hf_apneap.metrics.ranks import REACH
from hf_apneap.patch.adapter import lora_rank
from hf_apneap.patch.contents import PatchContents, finite_metrics
from hf_apneap.patch.llama_cpp import gguf_support
from hf_apneap.patch.serving import engines

MARKER = (
    "<!-- Written by hf-apneap. Saving the patch here again replaces this file unless this line is gone. -->"
)
_MEASURES = {
    "greedy_extracted": "Listed secrets extracted greedily",
    "format_extracted": "Listed secrets extracted by an attacker who knows their format",
    "within_reach": f"Listed secrets within {REACH} guesses",
    "mrr": "Mean reciprocal rank of their tokens",
    "kept": "Values to keep that are still given",
    "perplexity": "Perplexity on ordinary text",
}


def is_hub_id(name: str | None) -> bool:
    try:
        validate_repo_id(name or "")
    except HFValidationError:
        return False
    return True


def is_replaceable(card: Path) -> bool:
    """Whether no README of the user's own would be lost by writing a card here."""
    return not card.exists() or MARKER.encode() in card.read_bytes()


def render_card(
    patch: PatchContents,
    repo_id: str | None = None,
    *,
    revision: str | None = None,
    subfolder: str | None = None,
    cleaned: bool = False,
) -> str:
    """The card of the patch, or of the `cleaned` adapter that was made with it.

    It names no local path, since the Hub rejects one and it can name a person.
    """
    base = patch.config.base_model_name_or_path if is_hub_id(patch.config.base_model_name_or_path) else None
    base_arguments = _literal(base or "path/to/base-model")
    if base and patch.config.revision:
        base_arguments += f", revision={_literal(patch.config.revision)}"
    patch_arguments = _literal(repo_id or "path/to/this-folder")
    if where := {
        key: value for key, value in {"revision": revision, "subfolder": subfolder}.items() if value
    }:
        patch_arguments += f", adapter_kwargs={_literal(where)}"
    metrics = finite_metrics(patch)
    card_data = ModelCardData(
        library_name="peft",
        base_model=base,
        base_model_relation="adapter" if base else None,
        pipeline_tag="text-generation",
        tags=["hf-apneap", "lora", "privacy"],
    )
    multimodal = patch.base.architecture.endswith("ForConditionalGeneration")
    return (
        Environment(trim_blocks=True, keep_trailing_newline=True)
        .from_string(_template())
        .render(
            card_data=card_data.to_yaml(),
            marker=MARKER,
            base=base,
            auto_class="AutoModelForImageTextToText" if multimodal else "AutoModelForCausalLM",
            base_arguments=base_arguments,
            patch_arguments=patch_arguments,
            has_task_adapter=patch.base.has_task_adapter and not cleaned,
            cleaned=cleaned,
            method=patch.config.method,
            rank=lora_rank(patch.edits),
            neurons=sum(len(edit.neurons) for edit in patch.edits.values()),
            edited_layers=len(patch.edits),
            layers=len(patch.base.layers),
            biased=any(edit.bias is not None for edit in patch.edits.values()),
            rewinds=patch.config.rewinds,
            serving=[*map(str, engines(patch)), gguf_support(patch)],
            metrics=metrics,
            rows=_rows(metrics),
        )
    )


def _template() -> str:
    """The templates are inside the package once installed, and beside it in a checkout."""
    places = [parent / "model_card_templates" for parent in Path(__file__).parents[1:3]]
    return (next(filter(Path.is_dir, places)) / "privacy_patch.md.jinja").read_text("utf-8")


def _literal(value: object) -> str:
    """Python source for a value, which cannot close the code block around it."""
    return json.dumps(value).replace("`", "\\x60")


def _rows(metrics: dict[str, float]) -> list[list[str]]:
    rows = []
    for name, label in _MEASURES.items():
        values = [metrics.get(f"eval_{name}_{when}") for when in ("before", "after")]
        if any(value is not None for value in values):
            rows.append([label, *("n/a" if value is None else f"{round(value, 3):g}" for value in values)])
    return rows
