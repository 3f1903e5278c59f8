"""Perplexity on ordinary text."""

import math
from collections.abc import Sequence

from transformers import PreTrainedModel

from hf_apneap.modeling.scoring import token_log_probs
from hf_apneap.modeling.tokens import scored
from hf_apneap.runtime.workers import Workers


def perplexity(
    model: PreTrainedModel, windows: Sequence[Sequence[int]], workers: Workers | None = None
) -> float:
    """exp of the mean loss over the scored tokens."""

    def losses(share: Sequence[Sequence[int]]) -> list[float]:
        return [-float(scores.double().sum()) for scores in token_log_probs(model, share)]

    total = sum(workers.map(losses, windows) if workers else losses(windows))
    return math.exp(min(total / sum(len(scored(ids)) for ids in windows), 700))
