"""Membership inference: whether scores tell trained records from never-trained ones."""

import math
import zlib
from collections.abc import Sequence

import torch
from torch import Tensor

from hf_apneap.auditing.attack import Target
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


def reference_losses(reference: Target, encoded: Sequence[Encoded]) -> list[tuple[Encoded, Tensor] | None]:
    """Each record as the reference model tokenises it, with the loss at each token."""
    results: list[tuple[Encoded, Tensor] | None] = [None] * len(encoded)
    theirs = [
        (index, own[0])
        for index, i in enumerate(encoded)
        if (own := reference.encoder.encode_all([i.record])[0])
    ]
    scores = token_log_probs(reference.model, [item.ids + item.following for _, item in theirs])
    for (index, item), log_probs in zip(theirs, scores, strict=True):
        results[index] = (item, -log_probs)
    return results


def membership_scores(
    target: Target, encoded: Sequence[Encoded], references: Sequence[tuple[Encoded, Tensor] | None]
) -> list[Scores]:
    results: list[Scores] = [{} for _ in encoded]
    for index, log_probs, tokens in each_log_probs(target.model, [i.ids + i.following for i in encoded]):
        item, scores = encoded[index], results[index]
        true = log_probs.gather(1, tokens[:, None])[:, 0].cpu()
        standardised = _standardised(log_probs, true)
        document = target.encoder.tokenizer.decode(item.ids + item.following)
        for scope, text in (("span", item.value), ("document", document)):
            part = _part(item, scope)
            loss = -float(true[part].mean())
            scores[scope, "loss"] = -loss
            scores[scope, "zlib"] = -loss / len(zlib.compress(text.encode()))
            scores[scope, "min_k"] = _mean_of_lowest(true[part])
            scores[scope, "min_k_plus_plus"] = _mean_of_lowest(standardised[part])
            if reference := references[index]:
                theirs, losses = reference[0], reference[1][_part(reference[0], scope)]
                scores[scope, "ratio"] = -float(-true[part].sum() / losses.sum().clamp(min=1e-9))
                if theirs.ids + theirs.following == item.ids + item.following:  # WBC compares token by token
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
