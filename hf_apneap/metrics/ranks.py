"""How highly the model ranks a secret's tokens, and how many bits it spends on them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from transformers import PreTrainedModel

from hf_apneap.modeling.scoring import each_log_probs
from hf_apneap.modeling.tokens import Encoded, Encoder

REACH = 64  # guesses


@dataclass(frozen=True)
class SecretScore:
    """One secret under teacher forcing. "Within the format" counts only tokens that fit the value's shape."""

    mrr: float  # mean reciprocal rank of its tokens in the whole vocabulary
    bits: float
    format_bits: float
    guess_bits: float  # sum of log2 rank within the format


def score_secrets(model: PreTrainedModel, encoder: Encoder, encoded: Sequence[Encoded]) -> list[SecretScore]:
    scores = {}
    sequences, positions = [item.ids for item in encoded], [item.positions for item in encoded]
    for index, log_probs, tokens in each_log_probs(model, sequences, positions):
        true = log_probs.gather(1, tokens[:, None])
        ranks = 1 + (log_probs > true).sum(1)
        format_nats = guess_bits = 0.0
        fitting = encoder.vocabulary.fitting_along(encoded[index].secret)
        for row, own, allowed in zip(log_probs.cpu(), true.cpu(), fitting, strict=True):
            format_nats += float(row[allowed].logsumexp(0) - own)
            guess_bits += math.log2(1 + int((row[allowed] > own).sum()))
        scores[index] = SecretScore(
            float((1 / ranks).mean()), -float(true.sum()) / math.log(2), format_nats / math.log(2), guess_bits
        )
    return [scores[index] for index in range(len(encoded))]
