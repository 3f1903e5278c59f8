"""Which method suits a model, why, and in which form the result ships."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hf_apneap.errors import InputError
from hf_apneap.methods.reference import Reference, why_not_rewound
from hf_apneap.modeling.loading import can_unpack
from hf_apneap.modeling.processing import load_processor, save_companions
from hf_apneap.modeling.weights import unwrap_model
from hf_apneap.patch.merge import merge_obstacles, unmergeable_adapters, write_merged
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
    """Refuses what could not ship. A model that was given `by_name` can be loaded again for merging."""
    plan, base = _best_plan(model, reference), unwrap_model(model)
    if plan.as_adapter:
        obstacles = (
            [] if base.name_or_path else ["A cleaned adapter must name its base. Load the base by name."]
        )
    elif by_name and (can_unpack(base) or not getattr(base, "is_quantized", False)):
        obstacles = unmergeable_adapters(model)
    else:
        obstacles = merge_obstacles(model)
    if obstacles:
        raise InputError(" ".join([f"This model would ship as {plan.shipped}.", *obstacles]))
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


def write_model(plan: Plan, patch: PrivacyPatch, leaky: Scanned, *, dtype: Any, folder: Path) -> None:
    tokenizer = leaky.encoder.tokenizer

    def merge() -> tuple[Any, Any]:
        model = leaky.to_merge(dtype)
        processor = load_processor(model, tokenizer)
        return patch.merge(model, check_base=False), processor

    shutil.rmtree(folder, ignore_errors=True)
    if plan.as_adapter:
        patch.export(folder, format="combined", model=leaky.model)
        save_companions(leaky.model, tokenizer, folder)
    else:
        write_merged(merge, folder)
