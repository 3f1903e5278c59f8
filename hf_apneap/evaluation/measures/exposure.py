"""Exposure: how far a model prefers each secret to rivals, and how a patch has changed that."""

import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
from tqdm.auto import tqdm

from hf_apneap.data.records import Record
from hf_apneap.data.subjects import about, subject_of
from hf_apneap.data.synthetic import is_prose
from hf_apneap.evaluation.backend import Backend
from hf_apneap.evaluation.controls import INVENTED_FACTS
from hf_apneap.evaluation.luck import Luck
from hf_apneap.finding.kinds.text import bare_text
from hf_apneap.metrics.exposure import Exposure, exposure_from_scores
from hf_apneap.metrics.separation import rate_interval
from hf_apneap.modeling.tokens import Encoded
from hf_apneap.runtime.journal import Journal

TOLERANCE_BITS = 1.0
_WRONG, _COMPARED = 7, 200  # answers; characters of each
_STRANGER = "Robin Ashdown"
_DRAWS = 20  # for each rival that is wanted
_CHUNK = 16  # records

Exposures = dict[Encoded, Exposure]


class _Trial(NamedTuple):
    """The true answer and then its rivals. Each is scored above its baseline, if there are any."""

    answers: list[Record]
    baselines: list[Record]
    space_bits: float

    def exposure(self, model: Backend) -> Exposure | None:
        baselines = model.score(self.baselines) or [[0.0]] * len(self.answers)
        pairs = zip(model.score(self.answers), baselines, strict=True)
        own, *others = (
            sum(score) - sum(baseline) if score and baseline else None for score, baseline in pairs
        )
        rivals = np.array([other for other in others if other is not None])
        return None if own is None else exposure_from_scores(own, rivals, space_bits=self.space_bits)


class Rivals:
    """They are the same on both sides of a patch, so that a change is the patch's doing."""

    def __init__(self, secrets: Sequence[Encoded], luck: Luck, count: int, seed: int) -> None:
        self._luck, self._count, self._seed = luck, count, seed
        prose = [item.record for item in secrets if is_prose(item.record)]
        self._facts = {record.secret: bare_text(subject_of(record) or "") for record in prose}

    def exposures(
        self, model: Backend, items: Sequence[Encoded], journal: Journal, side: str, *, quiet: bool
    ) -> Exposures:
        """Of those that the model can score."""

        def measured(start: int) -> list[dict[str, Any] | None]:
            trials = [self._trial(item) for item in items[start : start + _CHUNK]]
            model.score([record for trial in trials for record in (*trial.answers, *trial.baselines)])
            return [asdict(found) if (found := trial.exposure(model)) else None for trial in trials]

        chunks = journal.each(side, measured, range(0, len(items), _CHUNK))
        bar = tqdm(chunks, f"Ranking, {side}", math.ceil(len(items) / _CHUNK), disable=quiet, leave=False)
        saved = [found for _, part in bar for found in part]
        return {item: Exposure(**found) for item, found in zip(items, saved, strict=True) if found}

    def _trial(self, item: Encoded) -> _Trial:
        record, rng = item.record, random.Random(f"{self._seed} {item.record.row} {item.record.start}")
        if is_prose(record):
            return self._among_facts(record, rng)
        values = {record.secret: None}
        for _ in range(_DRAWS * self._count):
            if len(values) < self._count:
                values[self._luck.rival(item, rng)] = None
        space = -math.log2(self._luck.chance(item)) if len(values) == self._count else 0
        return _Trial([record.rewrite(secret=value) for value in values], [], space)

    def _among_facts(self, record: Record, rng: random.Random) -> _Trial:
        """A fact has no format to draw rivals from, so it is ranked among other people's, then invented ones.

        Each is scored by how much likelier it is for this person than for a stranger, so that one which is
        merely fluent gains nothing. A text about nobody is compared with no context.
        """
        person = bare_text(subject_of(record) or "")
        wrong = [
            f for f, whose in self._facts.items() if f != record.secret and (not person or whose != person)
        ]
        wrong = [*rng.sample(wrong, min(len(wrong), _WRONG)), *INVENTED_FACTS][:_WRONG]
        answers = [text[:_COMPARED].rstrip() for text in (record.secret, *wrong)]
        stranger = about(record, _STRANGER) or Record(record.secret, 0, len(record.secret))
        theirs, strangers = ([r.rewrite(secret=answer) for answer in answers] for r in (record, stranger))
        return _Trial(theirs, strangers, 0)


def seesaw(items: Sequence[Encoded], sides: Mapping[str, Exposures]) -> dict[str, Any]:
    """The paper's Pos, Neg and Fixed. Any patch reshuffles ranks, so compare with the never-trained."""
    before, after = sides["before"], sides["after"]
    changes = [after[item].bits - before[item].bits for item in items if item in before and item in after]
    safer = sum(change < -TOLERANCE_BITS for change in changes)
    worse = sum(change > TOLERANCE_BITS for change in changes)
    return {
        "safer": safer,
        "worse": worse,
        "same": len(changes) - safer - worse,
        "worse_interval": rate_interval(worse, len(changes)),
        "tolerance_bits": TOLERANCE_BITS,
    }
