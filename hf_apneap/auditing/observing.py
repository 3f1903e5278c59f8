"""Running every black-box attack on one group of records, on one side of the patch."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from hf_apneap.auditing.attack import Attack, Target
from hf_apneap.metrics.exposure import Exposure, exposure
from hf_apneap.metrics.ranks import SecretScore, score_secrets
from hf_apneap.modeling.tokens import Encoded

EXPOSED_BITS = 15.0  # the paper's threshold for a memorised phone number
_TO_CONFIRM = 256  # candidates


@dataclass(frozen=True)
class Observation:
    """One record on one side. `hits` has an entry for each attack that applies to it."""

    hits: dict[str, bool]
    exposure: Exposure
    score: SecretScore

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "Observation":
        return cls(saved["hits"], Exposure(**saved["exposure"]), SecretScore(**saved["score"]))


def observe(
    target: Target, encoded: Sequence[Encoded], attacks: Sequence[Attack], num_candidates: int
) -> list[Observation]:
    results = {attack.name: attack.run(target, encoded) for attack in attacks}
    observations = []
    scores = score_secrets(target.model, target.encoder, encoded)
    for index, (item, score) in enumerate(zip(encoded, scores, strict=True)):
        hits = {name: hit for name, found in results.items() if (hit := found[index]) is not None}
        ranked = _exposure(target, item, num_candidates)
        if ranked.bits >= EXPOSED_BITS and not any(hits.values()) and num_candidates < _TO_CONFIRM:
            # Here the record's status would rest on an extrapolation from a few rivals alone.
            ranked = _exposure(target, item, _TO_CONFIRM)
        observations.append(Observation(hits, ranked, score))
    return observations


def _exposure(target: Target, item: Encoded, num_candidates: int) -> Exposure:
    """The rivals are the same on both sides of the patch, so that a change in rank is the patch's doing."""
    rng = random.Random(f"{target.seed} {item.record.row} {item.record.start}")
    return exposure(target.model, target.encoder, item, num_candidates=num_candidates, rng=rng)
