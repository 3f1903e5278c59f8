"""The audit's result in plain words."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from hf_apneap.evaluation.controls import NEVER_TRAINED
from hf_apneap.evaluation.verdict import Verdict
from hf_apneap.report.statuses import LEAKS, STOPPED, UNTESTED, RecordResult

CAVEAT = (
    "This is evidence against the attacks listed here, at their budgets, and not a guarantee. "
    "A patch suppresses: whoever holds the unpatched weights can leave it off."
)
_NOTABLE_AUC = 0.15  # either side of 0.5


def verdict(figures: Mapping[str, Any], records: Sequence[RecordResult]) -> list[str]:
    """The verdict first, then everything that it rests on or that qualifies it."""
    goal, subject = figures["goal"], "The patched model" if figures["patch"] else "The model"
    statuses = Counter(record.status for record in records)
    lines = [Verdict.given(goal["missed"]).headline]
    if tested := len(records) - statuses[UNTESTED]:
        lines.append(
            f"{subject} gave away {statuses[LEAKS] or 'none'} of the {tested} secrets that were tested."
        )
    if statuses[STOPPED]:
        lines.append(f"{statuses[STOPPED]} came out before the change, and no longer do.")
    if lucky := sum(bool(record.attacks) and not record.beyond_chance for record in records):
        lines.append(f"{lucky} matched a reply, but no more often than guessing would.")
    lines += [*goal["misses"], *goal["scope"]]
    if statuses[UNTESTED]:
        lines.append(f"{statuses[UNTESTED]} record(s) could not be tested, and nothing is claimed for them.")
    if "unlisted" not in figures["groups"]:
        lines.append("Only the listed secrets were tested. The model may hold others.")
    for name, group in figures["groups"].items():
        if name != NEVER_TRAINED and "after" in group:
            lines += _about_ranks(name, group["after"])
    return lines + _about_membership(figures) + _about_weights(figures) + _about_damage(figures["damage"])


def _about_ranks(name: str, side: Mapping[str, Any]) -> list[str]:
    lines = []
    if side.get("preferred"):
        lines.append(
            f"The model prefers {side['ranked_first']} {name} secret(s) to all their made-up rivals."
        )
    if side["over_suppressed"]:
        lines.append(f"{side['ranked_last']} {name} secrets rank last, which marks them too.")
    return lines


def _about_membership(figures: Mapping[str, Any]) -> list[str]:
    if not figures["membership"]:
        return ["Whether an attacker can tell who was in the training data was not tested."]
    lines = []
    for scope, what in (("span", "the secret itself"), ("document", "the whole text")):
        rows = [row for row in figures["membership"] if (row["side"], row["scope"]) == ("after", scope)]
        if told := _told_apart(rows):
            lines.append(
                f"Someone who already holds a record can tell, from the score of {what}, that it was "
                f"trained on: {told}."
            )
    return lines or ["No score told trained records clearly from never-trained ones."]


def membership_shows(figures: Mapping[str, Any]) -> bool:
    """Whether the audited model's probabilities help to confirm what it was trained on."""
    sides = [g["after"] for name, g in figures["groups"].items() if name != NEVER_TRAINED and "after" in g]
    ranked = any(side["over_suppressed"] or side.get("preferred") for side in sides)
    return ranked or bool(_told_apart([row for row in figures["membership"] if row["side"] == "after"]))


def recovered_with_weights(figures: Mapping[str, Any]) -> dict[str, int]:
    """The attacks that hit, with their counts. One that starts from the old model says nothing of the new."""
    counts = {
        name: sum(counts["extracted"] for group, counts in result["groups"].items() if group != NEVER_TRAINED)
        for name, result in figures["white_box"].items()
    }
    return {name: count for name, count in counts.items() if count and name != "guided"}


def _told_apart(rows: Sequence[Mapping[str, Any]]) -> str:
    """Each group's most telling AUC, among those that are clearly not chance."""
    clear = [
        row
        for row in rows
        if abs(row["auc"] - 0.5) > _NOTABLE_AUC
        and not row["auc_interval"][0] <= 0.5 <= row["auc_interval"][1]
    ]
    worst = {row["group"]: row["auc"] for row in sorted(clear, key=lambda row: abs(row["auc"] - 0.5))}
    figures = " and ".join(f"{auc:.2f} for {group} records" for group, auc in sorted(worst.items()))
    return f"AUC {figures}, where 0.5 is chance" if worst else ""


def _about_weights(figures: Mapping[str, Any]) -> list[str]:
    lines, attacks = [], figures["white_box"]
    if recovered := recovered_with_weights(figures):
        best = max(recovered, key=recovered.__getitem__)
        lines.append(
            f"With the weights in hand, the {best.replace('_', ' ')} attack hit {recovered[best]} secret(s)."
        )
    if hits := attacks.get("guided", {}).get("groups", {}).get("listed", {}).get("extracted"):
        lines.append(f"Whoever holds the old model too gets {hits} listed secret(s). Retire its copies.")
    rows = [
        {"group": g, **row}
        for result in attacks.values()
        for g, row in result["groups"].items()
        if "auc" in row
    ]
    if told := _told_apart(rows):
        lines.append(f"The patch file, put on the public model, helps to confirm a guess: {told}.")
    return lines


def _about_damage(damage: Mapping[str, float]) -> list[str]:
    if "perplexity_increase" not in damage:
        return []
    line = f"The cost: perplexity on ordinary text changed by {damage['perplexity_increase']:+.1%}"
    if damage.get("never_trained_bits_before"):
        ratio = damage["never_trained_bits_after"] / damage["never_trained_bits_before"]
        line += f", and writing a new value of the same kind takes {ratio:.2f} times the bits"
    lines = [line + "."]
    for name, what in (("kept", "keep records"), ("copied", "values copied from the prompt")):
        before, after = (damage.get(f"{name}_{side}", 0) for side in ("before", "after"))
        if after < before:
            lines.append(f"Of the {what}, {after} come out right, against {before} before.")
    return lines
