"""Membership inference: whether scores tell trained records from never-trained ones."""

import math
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from hf_apneap.evaluation.weights.access import Target
from hf_apneap.modeling.scoring import each_log_probs, token_log_probs
from hf_apneap.modeling.tokens import Encoded

WINDOW_SIZES = (2, 3, 4, 6, 9, 13, 18, 25, 32, 40)
_LOWEST_SHARE = 0.2

# Keyed by (scope, score). Higher always means more like a member.
Scores = dict[tuple[str, str], float]


def window_score(differences: Tensor) -> float:
    """WBC: the share of windows in which reference loss − target loss sums above 0, averaged over sizes."""
    shares = [
        (differences.double().unfold(0, min(size, len(differences)), 1).sum(1) > 0).double().mean()
        for size in WINDOW_SIZES
    ]
    return float(torch.stack(shares).mean())


class ReferenceLosses(NamedTuple):
    """The reference model's loss at each token of a scope, and whether its tokens are the target's."""

    losses: dict[str, Tensor]
    same_tokens: bool


def reference_losses(reference: Target, encoded: Sequence[Encoded]) -> list[ReferenceLosses | None]:
    results: list[ReferenceLosses | None] = [None] * len(encoded)
    theirs = [
        (index, own[0])
        for index, i in enumerate(encoded)
        if (own := reference.encoder.encode_all([i.record])[0])
    ]
    scores = token_log_probs(reference.model, [item.ids + item.following for _, item in theirs])
    for (index, item), log_probs in zip(theirs, scores, strict=True):
        same = item.ids + item.following == encoded[index].ids + encoded[index].following
        results[index] = ReferenceLosses({s: -log_probs[_part(item, s)] for s in ("span", "document")}, same)
    return results


def plain_scores(scope: str, true: Tensor, text: str) -> Scores:
    """Those that need only the true tokens' log-probabilities."""
    return {
        (scope, "loss"): float(true.mean()),
        (scope, "zlib"): float(true.mean()) / len(zlib.compress(text.encode())),
        (scope, "min_k"): _mean_of_lowest(true),
    }


def membership_scores(
    target: Target, encoded: Sequence[Encoded], references: Sequence[ReferenceLosses | None]
) -> list[Scores]:
    results: list[Scores] = [{} for _ in encoded]
    for index, log_probs, tokens in each_log_probs(target.model, [i.ids + i.following for i in encoded]):
        item, scores = encoded[index], results[index]
        true = log_probs.gather(1, tokens[:, None])[:, 0].cpu()
        standardised = _standardised(log_probs, true)
        document = target.encoder.tokenizer.decode(item.ids + item.following)
        for scope, text in (("span", item.value), ("document", document)):
            part = _part(item, scope)
            scores |= plain_scores(scope, true[part], text)
            scores[scope, "min_k_plus_plus"] = _mean_of_lowest(standardised[part])
            if reference := references[index]:
                losses = reference.losses[scope]
                scores[scope, "ratio"] = -float(-true[part].sum() / losses.sum().clamp(min=1e-9))
                if reference.same_tokens:  # WBC compares token by token
                    scores[scope, "wbc"] = window_score(losses + true[part])
    return results


def _part(item: Encoded, scope: str) -> slice:
    """Which of a document's scored tokens belong to the scope. Its first token is not scored."""
    return slice(item.positions.start - 1, item.positions.stop - 1) if scope == "span" else slice(None)


def _standardised(log_probs: Tensor, true: Tensor) -> Tensor:
    """Min-K%++: the true token's log-probability, in deviations from what the model itself expects."""
    finite = log_probs.clamp(min=-1e4)
    weighted = finite.exp() * finite
    mean = weighted.sum(1)
    variance = (weighted * finite).sum(1) - mean**2
    return (true - mean.cpu()) / variance.clamp(min=1e-8).sqrt().cpu()


def _mean_of_lowest(values: Tensor) -> float:
    return float(values.sort().values[: math.ceil(_LOWEST_SHARE * len(values))].mean())
