"""How well a leaky model's scores tell trained values from controls."""

from collections.abc import Sequence
from typing import Any

from transformers import PreTrainedModel

from benchmarks.leaky.split import Split
from hf_apneap.metrics.ranks import score_secrets
from hf_apneap.metrics.separation import separation
from hf_apneap.modeling.tokens import Encoded

GUESSABLE = ("age", "condition")

Rows = list[dict[str, Any]]


def score_rows(model: PreTrainedModel, split: Split, encoded: Sequence[Encoded]) -> Rows:
    scores = score_secrets(model, split.encoder, encoded)
    return [
        {"kind": item.record.kind, "loss": score.bits / len(item.secret)}
        for item, score in zip(encoded, scores, strict=True)
    ]


def loss_auc(members: Rows, controls: Rows) -> float:
    found = separation(
        *([(row["kind"], -row["loss"]) for row in rows] for rows in (members, controls)), seed=0
    )
    if found is None:
        raise ValueError("The controls share no kind with the members.")
    return found["auc"]
