"""Which method suits a model, why, and in which form the result ships."""

import copy
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hf_apneap.errors import InputError
from hf_apneap.methods.reference import Reference, why_not_rewound
from hf_apneap.modeling.loading import load_model
from hf_apneap.modeling.processing import load_processor
from hf_apneap.modeling.weights import unwrap_model
from hf_apneap.patch.merge import write_merged
from hf_apneap.patch.patch import PrivacyPatch
from hf_apneap.scanning.scanned import Scanned


@dataclass(frozen=True)
class Plan:
    method: str
    reason: str
    as_adapter: bool = False
    reference: Reference | None = None

    @property
    def shipped(self) -> str:
        return (
            "one cleaned adapter, to deploy in place of the old one"
            if self.as_adapter
            else "the merged model"
        )


def choose_plan(model: Any, reference: Reference | None, *, by_name: bool) -> Plan:
    """A model that was given `by_name` can be loaded again, whole, for merging."""
    plan = _best_plan(model, reference)
    base = unwrap_model(model)
    if plan.as_adapter and not base.name_or_path:
        raise InputError("A cleaned adapter must name its base. Load the base from a folder or the Hub.")
    if not (plan.as_adapter or by_name) and (
        getattr(base, "is_quantized", False) or base.device.type == "meta"
    ):
        raise InputError("This model ships merged, so it must be loaded whole and unquantised. Load it so.")
    return plan


def _best_plan(model: Any, reference: Reference | None) -> Plan:
    if reference is not None:
        reason = "the model that it was tuned from is known, so secrets that are not listed go too"
        return Plan("rewind", reason, reference.is_base, reference)
    if obstacle := why_not_rewound(model):
        return Plan("gated", obstacle)
    return Plan(
        "rewind", "it is a task LoRA, whose base never saw its data. Secrets that are not listed go too", True
    )


def write_model(
    plan: Plan, patch: PrivacyPatch, leaky: Scanned, source: Any, *, dtype: Any, folder: Path
) -> None:
    """`source` is the model as it was given. By name, it is merged at the precision that it was saved in."""
    tokenizer = leaky.encoder.tokenizer

    def merge() -> tuple[Any, Any]:
        model = load_model(source, dtype=dtype or "auto")
        processor = load_processor(model, tokenizer)
        return patch.merge(copy.deepcopy(model) if model is source else model), processor

    shutil.rmtree(folder, ignore_errors=True)
    if plan.as_adapter:
        patch.export(folder, format="combined", model=leaky.model)
        tokenizer.save_pretrained(folder)
    else:
        write_merged(merge, folder)
