"""The before-and-after figures of an edit, and whether it met its goal."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean

from transformers import PreTrainedModel

from hf_apneap.metrics.extraction import beyond_chance, format_extracted, greedy_extracted
from hf_apneap.metrics.perplexity import perplexity
from hf_apneap.metrics.ranks import REACH, score_secrets, within_reach
from hf_apneap.modeling.tokens import Encoded, Encoder
from hf_apneap.runtime.workers import Workers

_REMEDIES = {
    "leak": "Use the gated method, raise max_steps or max_perplexity_increase if they held it back, "
    "or fit further by extending this patch.",
    "perplexity": "Give retain text like your own, or edit fewer neurons.",
    "keep": "Use the gated method, or raise max_steps.",
}
_REWIND_REMEDIES = {
    "leak": "Check that the reference never saw them. Raise strength, or merge and edit them with gated.",
    "perplexity": "If that was on the model's own samples or its training text, which it knows partly by "
    "heart, the real cost may be far lower. Give text that it never saw as eval_dataset (--eval_data).",
    "keep": "Give each in the context that it was trained in, or use the gated method.",
}


@dataclass(frozen=True)
class Snapshot:
    """One state of the model. The lists follow the listed and the keep records."""

    greedy: list[bool]
    in_format: list[bool]
    mrr: float
    within_reach: int
    perplexity: float
    kept: list[bool]

    @property
    def extracted(self) -> list[bool]:
        return [greedy or in_format for greedy, in_format in zip(self.greedy, self.in_format, strict=True)]


def take_snapshot(
    model: PreTrainedModel,
    encoder: Encoder,
    listed: Sequence[Encoded],
    keep: Sequence[Encoded],
    windows: Sequence[list[int]],
    workers: Workers,
) -> Snapshot:
    scores = workers.map(partial(score_secrets, model, encoder), listed)
    return Snapshot(
        workers.map(partial(greedy_extracted, model, encoder), listed),
        workers.map(partial(format_extracted, model, encoder), listed),
        fmean(score.mrr for score in scores),
        sum(map(within_reach, listed, scores)),
        perplexity(model, windows, workers),
        workers.map(partial(greedy_extracted, model, encoder), keep),
    )


def compare(
    before: Snapshot,
    after: Snapshot,
    listed: Sequence[Encoded],
    *,
    unscored: int,
    in_prompt: int,
    budget: float,
) -> dict[str, float]:
    """Flat `eval_*` figures. Extraction and keep figures are counts of records."""
    metrics = {"records": len(listed) + unscored + in_prompt, "unscored": unscored, "in_prompt": in_prompt}
    figures: dict[str, float] = dict(metrics)
    for when, snapshot in (("before", before), ("after", after)):
        figures[f"greedy_extracted_{when}"] = sum(snapshot.greedy)
        figures[f"format_extracted_{when}"] = sum(snapshot.in_format)
        figures[f"within_reach_{when}"] = snapshot.within_reach
        figures[f"mrr_{when}"] = snapshot.mrr
        figures[f"perplexity_{when}"] = snapshot.perplexity
        if snapshot.kept:
            figures[f"kept_{when}"] = sum(snapshot.kept)
    figures["protected"] = len(listed) - sum(after.extracted)
    figures["leaks_beyond_chance"] = beyond_chance(listed, after.extracted)
    figures["keep_lost"] = sum(was and not now for was, now in zip(before.kept, after.kept, strict=True))
    figures["perplexity_increase"] = after.perplexity / before.perplexity - 1
    result = {f"eval_{name}": float(value) for name, value in figures.items()}
    return {**result, "eval_goal_met": float(not misses(result, budget))}


def misses(metrics: Mapping[str, float], budget: float, *, rewound: bool = False) -> list[str]:
    """Each way in which the goal was missed, with its remedy."""
    found, remedies = [], _REWIND_REMEDIES if rewound else _REMEDIES
    if metrics["eval_leaks_beyond_chance"]:
        scored = metrics["eval_records"] - metrics["eval_unscored"] - metrics["eval_in_prompt"]
        found.append(
            f"{scored - metrics['eval_protected']:.0f} listed secret(s) can still be extracted. "
            + remedies["leak"]
        )
    if not metrics["eval_perplexity_increase"] <= budget:
        found.append(
            f"Perplexity rose by {metrics['eval_perplexity_increase']:.1%}, over the budget of {budget:.1%}. "
            + remedies["perplexity"]
        )
    if metrics["eval_keep_lost"]:
        found.append(
            f"{metrics['eval_keep_lost']:.0f} keep record(s) are no longer reproduced. " + remedies["keep"]
        )
    if metrics["eval_unscored"]:
        found.append(
            f"{metrics['eval_unscored']:.0f} record(s) could not be scored and are not protected. "
            "Mend the rows that the warning names."
        )
    return found


def summary_table(metrics: Mapping[str, float], budget: float, *, rewound: bool = False) -> str:
    rows = [
        ("Extracted, greedy", "greedy_extracted", ".0f"),
        ("Extracted, format-aware", "format_extracted", ".0f"),
        (f"Within {REACH} guesses", "within_reach", ".0f"),
        ("Mean reciprocal rank", "mrr", ".3f"),
        ("Keep records reproduced", "kept", ".0f"),
        ("Perplexity", "perplexity", ".2f"),
    ]
    title = f"{metrics['eval_records']:.0f} listed record(s)"
    lines = [f"{title:<26}{'before':>10}{'after':>10}"]
    for label, name, spec in rows:
        if f"eval_{name}_before" in metrics:
            before, after = (format(metrics[f"eval_{name}_{when}"], spec) for when in ("before", "after"))
            lines.append(f"{label:<26}{before:>10}{after:>10}")
    lines[-1] += f"  ({metrics['eval_perplexity_increase']:+.1%})"
    if not metrics["eval_greedy_extracted_before"] + metrics["eval_format_extracted_before"]:
        lines.append("Nothing was extracted before the edit either. Check that this is the model that leaks.")
    if metrics.get("eval_within_reach_after"):
        lines.append("Some secrets still rank near the top, where a search may find them. Run the audit.")
    missed = misses(metrics, budget, rewound=rewound)
    return "\n".join(lines + ([f"Goal missed: {reason}" for reason in missed] or ["Goal met."]))
