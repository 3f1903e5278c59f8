"""Comparing the membership scores of the groups."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import torch

from hf_apneap.data.records import Record
from hf_apneap.evaluation.backend import Backend
from hf_apneap.evaluation.controls import NEVER_TRAINED
from hf_apneap.evaluation.local import Local
from hf_apneap.evaluation.measures.membership_scores import (
    Scores,
    membership_scores,
    plain_scores,
    reference_losses,
)
from hf_apneap.evaluation.weights.access import Target
from hf_apneap.metrics.separation import separation
from hf_apneap.modeling.tokens import Encoded
from hf_apneap.runtime.workers import Workers

MEMBERSHIP = "membership_inference"
_NONE_ALIKE = "no non-member holds a secret of the same kind as the records, or the model gives no scores"

Rows = list[dict[str, Any]]


def infer_membership(
    sides: Mapping[str, Backend], groups: Mapping[str, Sequence[Encoded]], reference: Target | None, seed: int
) -> tuple[Rows, dict[str, str]]:
    """One row for each group, side, scope and score; and what could not be run."""
    items, workers = [item for group in groups.values() for item in group], Workers()
    losses = workers.map(partial(reference_losses, reference), items) if reference else [None] * len(items)
    rows = []
    for side, backend in sides.items():
        if isinstance(backend, Local):
            with backend.running() as model:
                work = partial(_scores, Target(model, backend.encoder, seed))
                scores = workers.map(work, list(zip(items, losses, strict=True)))
        else:
            scores = _from_log_probabilities(backend, [item.record for item in items])
        rows += _compare(groups, dict(zip(items, scores, strict=True)), side, seed)
    if not rows:
        return [], {MEMBERSHIP: _NONE_ALIKE}
    reason = "the reference model tokenises differently" if reference else "no reference model was given"
    return rows, {score: reason for score in ("ratio", "wbc") if all(row["score"] != score for row in rows)}


def _compare(
    groups: Mapping[str, Sequence[Encoded]], scores: Mapping[Encoded, Scores], side: str, seed: int
) -> Rows:
    labelled: dict[str, dict[tuple[str, str], list[tuple[str, float]]]] = {name: {} for name in groups}
    for name, items in groups.items():
        for item in items:
            for key, value in scores[item].items():
                labelled[name].setdefault(key, []).append((item.record.kind, value))
    nonmembers = labelled.pop(NEVER_TRAINED)
    return [
        {"group": name, "side": side, "scope": scope, "score": score, **found}
        for name, by_key in labelled.items()
        for (scope, score), members in by_key.items()
        if (found := separation(members, nonmembers.get((scope, score), []), seed=seed))
    ]


def _scores(target: Target, pairs: Sequence[tuple[Encoded, Any]]) -> list[Scores]:
    return membership_scores(target, [item for item, _ in pairs], [losses for _, losses in pairs])


def _from_log_probabilities(model: Backend, records: Sequence[Record]) -> list[Scores]:
    wholes = [Record(record.text, 1, len(record.text)) for record in records]
    return [
        plain_scores("span", torch.tensor(span), r.secret)
        | plain_scores("document", torch.tensor(whole), r.text)
        if span and whole
        else {}
        for r, span, whole in zip(records, model.score(records), model.score(wholes), strict=True)
    ]
