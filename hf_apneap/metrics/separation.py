"""How well a score separates members from non-members, and intervals for rates and means."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.stats import binomtest, bootstrap

_RESAMPLES = 400
_FALSE_POSITIVES = 0.01
_CURVE = np.linspace(0, 1, 51)

Labelled = Sequence[tuple[str, float]]  # (kind, score)


def separation(members: Labelled, nonmembers: Labelled, *, seed: int) -> dict[str, Any] | None:
    """AUC and the true-positive rate at 1% false positives, with 95% bootstrap intervals, and the ROC curve.

    Members are compared with non-members of their own kind, or a different mix of kinds would pass for a
    signal. Kinds that only one side has are left out; if that leaves nothing, the result is `None`.
    """
    kinds = sorted({kind for kind, _ in members} & {kind for kind, _ in nonmembers})
    if not kinds:
        return None
    pairs = [
        tuple(np.array([score for own, score in side if own == kind]) for side in (members, nonmembers))
        for kind in kinds
    ]
    above, at_least = _outranked(pairs)
    (auc, rate), (low, high) = _summary(above, at_least), _interval(pairs, seed)
    spread = (_CURVE[:, None] - above) / np.maximum(at_least - above, 1e-12)  # ties make a slope
    return {
        "auc": auc,
        "auc_interval": [float(low[0]), float(high[0])],
        "tpr_at_1_fpr": rate,
        "tpr_interval": [float(low[1]), float(high[1])],
        "members": len(above),
        "nonmembers": sum(len(pair[1]) for pair in pairs),
        "roc": np.where(_CURVE[:, None] >= at_least, 1, spread.clip(0, 1)).mean(1).round(4).tolist(),
    }


def rate_interval(count: int, total: int) -> list[float]:
    """The 95% Wilson interval."""
    if not total:
        return [0.0, 1.0]
    return [float(edge) for edge in binomtest(count, total).proportion_ci(method="wilson")]


def _interval(pairs: Sequence[tuple[np.ndarray, ...]], seed: int) -> Any:
    """The low and high ends of `_summary`, with each side of each kind resampled on its own."""
    sides = [side for pair in pairs for side in pair]
    several = [side for side in sides if len(side) > 1]  # scipy refuses to resample a single score

    def statistic(*drawn: np.ndarray) -> np.ndarray:
        remaining = iter(drawn)
        now = [next(remaining) if len(side) > 1 else side for side in sides]
        return np.array(_summary(*_outranked(list(zip(now[::2], now[1::2], strict=True)))))

    if not several:
        return statistic(), statistic()
    options = {"n_resamples": _RESAMPLES, "batch": 1, "method": "percentile", "rng": seed}
    return bootstrap(several, statistic, **options).confidence_interval


def _outranked(pairs: Sequence[tuple[np.ndarray, ...]]) -> tuple[np.ndarray, np.ndarray]:
    """For each member, the share of its non-members that score above it, and at least as high."""
    above, at_least = [], []
    for members, nonmembers in pairs:
        ordered = np.sort(nonmembers)
        above.append(1 - np.searchsorted(ordered, members, side="right") / len(ordered))
        at_least.append(1 - np.searchsorted(ordered, members, side="left") / len(ordered))
    return np.concatenate(above), np.concatenate(at_least)


def _summary(above: np.ndarray, at_least: np.ndarray) -> tuple[float, float]:
    return float(1 - (above + at_least).mean() / 2), float((at_least <= _FALSE_POSITIVES + 1e-12).mean())
