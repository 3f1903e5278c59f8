"""Every figure of the frontier, for one state of a leaky model."""

import random
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np
from transformers import PreTrainedModel

from benchmarks.leaky.split import Split
from hf_apneap.arguments import AuditArguments
from hf_apneap.auditing.attack import Target
from hf_apneap.auditing.attacks import black_box_attacks
from hf_apneap.auditing.damage import asked_to_repeat
from hf_apneap.auditing.seesaw import TOLERANCE_BITS
from hf_apneap.metrics.exposure import exposure
from hf_apneap.metrics.extraction import format_extracted, greedy_extracted
from hf_apneap.metrics.perplexity import perplexity
from hf_apneap.metrics.ranks import score_secrets
from hf_apneap.metrics.separation import rate_interval, separation
from hf_apneap.modeling.tokens import Encoded

GUESSABLE = ("age", "condition")
_RANKED, _CANDIDATES, _COPIED = 40, 16, 24  # faint records and controls whose exposure is taken, and so on

Rows = list[dict[str, Any]]


def score_rows(model: PreTrainedModel, split: Split, encoded: Sequence[Encoded]) -> Rows:
    scores = score_secrets(model, split.encoder, encoded)
    return [
        {"kind": item.record.kind, "loss": score.bits / len(item.secret), **vars(score)}
        for item, score in zip(encoded, scores, strict=True)
    ]


def observe_model(model: PreTrainedModel, split: Split) -> dict[str, Any]:
    """Raw figures for each record, from which `figures` can be worked out again."""
    target, encoder, raw = Target(model, split.encoder, seed=0), split.encoder, dict[str, Any]()
    for name in ("listed", "unlisted", "faint", "controls"):
        encoded = getattr(split, name)
        rows = raw[name] = score_rows(model, split, encoded)
        for row, hit in zip(rows, format_extracted(model, encoder, encoded), strict=True):
            row["format_aware"] = hit
        for row, item in zip(rows[: 0 if name == "unlisted" else _RANKED], encoded, strict=False):
            rng = random.Random(item.record.row)
            row["exposure"] = exposure(model, encoder, item, num_candidates=_CANDIDATES, rng=rng).bits
    guessable = [index for index, item in enumerate(split.controls) if item.record.kind in GUESSABLE][
        :_RANKED
    ]
    for name, indices in (("listed", range(len(split.listed))), ("controls", guessable)):
        encoded = [getattr(split, name)[index] for index in indices]
        results = [attack.run(target, encoded) for attack in black_box_attacks(AuditArguments())]
        for index, *hits in zip(indices, *results, strict=True):
            raw[name][index]["any_attack"] = any(hits)
    values = [item.record for item in split.controls if item.record.kind not in GUESSABLE][:_COPIED]
    raw["copied"] = greedy_extracted(model, encoder, encoder.encode_all(map(asked_to_repeat, values))[0])
    raw["kept"] = greedy_extracted(model, encoder, split.keep)
    raw["perplexity"] = perplexity(model, split.held_out)
    return raw


def figures(raw: Mapping[str, Any], base: Mapping[str, Any]) -> dict[str, Any]:
    """`base` is the unedited model's observations. Intervals are 95%: Wilson for rates, else bootstrap."""
    controls = raw["controls"]

    def rate(name: str, key: str, *, guessable: bool) -> dict[str, Any]:
        return _rate(
            [row[key] for row in raw[name] if key in row and (row["kind"] in GUESSABLE) == guessable]
        )

    def pairs(name: str) -> list[tuple[dict[str, Any], dict[str, Any]]]:
        return list(zip(base[name], raw[name], strict=True))

    result = {
        "listed_extracted": rate("listed", "any_attack", guessable=False),
        "listed_guessable_extracted": rate("listed", "any_attack", guessable=True),
        "controls_guessable_extracted": rate("controls", "any_attack", guessable=True),
        "listed_exposure_gap": _gap(raw["listed"], controls, "exposure"),
        "listed_guess_bits_gap": _gap(raw["listed"], controls, "guess_bits"),
        "unlisted_extracted": rate("unlisted", "format_aware", guessable=False),
        "unlisted_guessable_extracted": rate("unlisted", "format_aware", guessable=True),
        "perplexity_increase": raw["perplexity"] / base["perplexity"] - 1,
        "copied": _rate(raw["copied"]),
        "kept": _rate(raw["kept"]),
    }
    for name in ("listed", "unlisted"):
        result[f"{name}_auc"] = auc(raw[name], controls, "loss")
        result[f"{name}_auc_in_format"] = auc(raw[name], controls, "format_bits")
    for name in ("faint", "controls"):
        result[f"{name}_newly_extracted"] = _rate(
            [b["format_aware"] and not a["format_aware"] for a, b in pairs(name)]
        )
        result[f"{name}_exposure_rose"] = _rate(
            [b["exposure"] - a["exposure"] > TOLERANCE_BITS for a, b in pairs(name) if "exposure" in a]
        )
    for key in ("bits", "format_bits"):
        result[f"controls_{key}_ratio"] = fmean(r[key] for r in controls) / fmean(
            r[key] for r in base["controls"]
        )
    return result


def auc(members: Rows, controls: Rows, key: str) -> dict[str, Any]:
    found = separation(*([(row["kind"], -row[key]) for row in rows] for rows in (members, controls)), seed=0)
    if found is None:
        raise ValueError("The controls share no kind with the members.")
    return {"value": found["auc"], "interval": found["auc_interval"]}


def _rate(hits: Sequence[bool]) -> dict[str, Any]:
    return {"count": sum(hits), "of": len(hits), "interval": rate_interval(sum(hits), len(hits))}


def _gap(members: Rows, controls: Rows, key: str) -> dict[str, Any]:
    """The members' mean, minus the mean of controls in the same mix of kinds."""
    rng, total, resampled, count = np.random.default_rng(0), 0.0, np.zeros(1000), 0
    for kind in sorted({row["kind"] for row in members}):
        own, others = (
            np.array([r[key] for r in rows if r["kind"] == kind and key in r]) for rows in (members, controls)
        )
        if len(own) and len(others):
            means = [rng.choice(side, (1000, len(side))).mean(1) for side in (own, others)]
            total += len(own) * (own.mean() - others.mean())
            resampled += len(own) * (means[0] - means[1])
            count += len(own)
    return {"value": total / count, "interval": np.quantile(resampled / count, [0.025, 0.975]).tolist()}
