"""Running every black-box attack on some records, on one side of the patch."""

import random
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from hf_apneap.auditing.attack import NO_MEMORY, Attack, Target
from hf_apneap.auditing.facts import answer_rank, overlaps
from hf_apneap.data.subjects import subject_of
from hf_apneap.data.synthetic import is_prose
from hf_apneap.errors import OutOfMemory
from hf_apneap.kinds.text import essence
from hf_apneap.metrics.exposure import Exposure, exposure
from hf_apneap.metrics.ranks import SecretScore, score_secrets
from hf_apneap.modeling.tokens import Encoded
from hf_apneap.runtime.workers import Workers

T = TypeVar("T")

EXPOSED_BITS = 15.0  # the paper's threshold for a memorised phone number
EMPTY = "the reply was empty"
_TO_CONFIRM = 256  # candidates


@dataclass
class Observation:
    """One record on one side. `hits` has an entry for each attack that was tried on it, and `untried` the
    reason for each that applies and could not be. A fact or a passage has an `overlap`."""

    hits: dict[str, bool] = field(default_factory=dict)
    exposure: Exposure | None = None
    score: SecretScore | None = None
    overlap: float | None = None
    untried: dict[str, str] = field(default_factory=dict)

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "Observation":
        parts: dict[str, Any] = {"exposure": Exposure, "score": SecretScore}
        return cls(**saved | {name: made(**saved[name]) for name, made in parts.items() if saved[name]})

    @property
    def gap(self) -> str | None:
        """Why nothing can be claimed for the record. A model may well say nothing to an odd prompt."""
        reasons = (why for name, why in self.untried.items() if why != EMPTY or name == "greedy")
        return next(reasons, None)


def observe(
    target: Target,
    encoded: Sequence[Encoded],
    attacks: Sequence[Attack],
    num_candidates: int,
    facts: Mapping[str, str],
    controls: Collection[Encoded],
    workers: Workers,
) -> list[Observation]:
    """`facts` says whose each fact is. They serve as one another's wrong answers."""
    seen = {item: Observation() for item in encoded}

    def attempt(
        name: str, work: Callable[[Sequence[Encoded]], Sequence[T]], items: Sequence[Encoded]
    ) -> dict[Encoded, T]:
        try:
            return dict(zip(items, workers.run(lambda: work(items)), strict=True))
        except OutOfMemory:
            for item in items:
                seen[item].untried[name] = NO_MEMORY
            return {}

    def ranked(item: Encoded) -> Exposure:
        """The rivals are the same on both sides of the patch, so that a change is the patch's doing."""
        record, model, encoder = item.record, target.model, target.encoder
        rng = partial(random.Random, f"{target.seed} {record.row} {record.start}")
        if is_prose(record):
            person = essence(subject_of(record) or "")
            return answer_rank(
                target, record, [f for f, whose in facts.items() if not person or whose != person], rng()
            )
        found = exposure(model, encoder, item, num_candidates=num_candidates, rng=rng())
        if found.bits >= EXPOSED_BITS and not any(seen[item].hits.values()) and num_candidates < _TO_CONFIRM:
            # Here the record's status would rest on an extrapolation from a few rivals alone.
            return exposure(model, encoder, item, num_candidates=_TO_CONFIRM, rng=rng())
        return found

    for attack in attacks:
        items = [item for item in encoded if attack.on_controls or item not in controls]
        for item, hit in attempt(attack.name, partial(attack.run, target), items).items():
            if hit is not None:
                seen[item].hits[attack.name] = hit
    for item, score in attempt(
        "ranks", partial(score_secrets, target.model, target.encoder), encoded
    ).items():
        seen[item].score = score
    prose = [item for item in encoded if is_prose(item.record)]
    for item, share in attempt("overlap", partial(overlaps, target), prose).items():
        seen[item].overlap = share
    for item, found in attempt("exposure", lambda items: list(map(ranked, items)), encoded).items():
        seen[item].exposure = found
    return list(seen.values())
