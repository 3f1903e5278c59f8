"""Perplexity on ordinary text."""

import math
from collections.abc import Sequence

from transformers import PreTrainedModel

from hf_apneap.modeling.scoring import token_log_probs
from hf_apneap.runtime.workers import Workers


def perplexity(
    model: PreTrainedModel, windows: Sequence[Sequence[int]], workers: Workers | None = None
) -> float:
    """exp of the mean loss over every token but each window's first."""

    def losses(share: Sequence[Sequence[int]]) -> list[float]:
        return [-float(scores.double().sum()) for scores in token_log_probs(model, share)]

    total = sum(workers.map(losses, windows) if workers else losses(windows))
    return math.exp(min(total / sum(len(ids) - 1 for ids in windows), 700))
