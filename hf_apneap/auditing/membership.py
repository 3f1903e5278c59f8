"""Comparing the membership scores of the groups."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from hf_apneap.auditing.attack import NEVER_TRAINED, Target
from hf_apneap.auditing.attacks.membership import Scores, membership_scores, reference_losses
from hf_apneap.auditing.groups import Group
from hf_apneap.auditing.switch import Switch
from hf_apneap.metrics.separation import separation
from hf_apneap.modeling.tokens import Encoded, Encoder
from hf_apneap.runtime.workers import Workers

MEMBERSHIP = "membership_inference"
NO_NONMEMBERS = "no non-member records were given"
NONE_ALIKE = "the non-members hold no secret of the same kind as the records"

Rows = list[dict[str, Any]]


def infer_membership(
    switch: Switch,
    encoder: Encoder,
    groups: Sequence[Group],
    reference: Target | None,
    seed: int,
    workers: Workers,
) -> tuple[Rows, dict[str, str]]:
    """One row for each group, side, scope and score; and what could not be run."""
    if groups[-1].invented:
        return [], {MEMBERSHIP: NO_NONMEMBERS}
    items = [item for group in groups for item in group.encoded]
    losses = workers.map(partial(reference_losses, reference), items) if reference else [None] * len(items)
    rows = []
    for side in switch.sides:
        with switch.side(side) as model:
            scores = workers.map(
                partial(_scores, Target(model, encoder, seed)), list(zip(items, losses, strict=True))
            )
        rows += compare_groups(groups, dict(zip(items, scores, strict=True)), side, seed)
    if not rows:
        return [], {MEMBERSHIP: NONE_ALIKE}
    reason = "the reference model tokenises differently" if reference else "no reference model was given"
    return rows, {score: reason for score in ("ratio", "wbc") if all(row["score"] != score for row in rows)}


def compare_groups(groups: Sequence[Group], scores: Mapping[Encoded, Scores], side: str, seed: int) -> Rows:
    labelled: dict[str, dict[tuple[str, str], list[tuple[str, float]]]] = {g.name: {} for g in groups}
    for group in groups:
        for item in group.encoded:
            for key, value in scores.get(item, {}).items():
                labelled[group.name].setdefault(key, []).append((item.record.kind, value))
    nonmembers = labelled.pop(NEVER_TRAINED)
    return [
        {"group": name, "side": side, "scope": scope, "score": score, **found}
        for name, by_key in labelled.items()
        for (scope, score), members in by_key.items()
        if (found := separation(members, nonmembers.get((scope, score), []), seed=seed))
    ]


def _scores(target: Target, pairs: Sequence[tuple[Encoded, Any]]) -> list[Scores]:
    return membership_scores(target, [item for item, _ in pairs], [losses for _, losses in pairs])
