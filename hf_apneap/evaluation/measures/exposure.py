"""Exposure: how far a model prefers each secret to rivals, and how a patch has changed that."""

import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from os.path import commonprefix
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from hf_apneap.data.records import Record
from hf_apneap.data.subjects import about, subject_of
from hf_apneap.data.synthetic import is_prose
from hf_apneap.evaluation.backend import Backend
from hf_apneap.evaluation.controls import INVENTED_FACTS
from hf_apneap.evaluation.luck import Luck
from hf_apneap.kinds.text import bare_text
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
            found = (self._exposure(model, item) for item in items[start : start + _CHUNK])
            return [asdict(exposure) if exposure else None for exposure in found]

        chunks = journal.each(side, measured, range(0, len(items), _CHUNK))
        bar = tqdm(chunks, f"Ranking, {side}", math.ceil(len(items) / _CHUNK), disable=quiet, leave=False)
        saved = [found for _, part in bar for found in part]
        return {item: Exposure(**found) for item, found in zip(items, saved, strict=True) if found}

    def _exposure(self, model: Backend, item: Encoded) -> Exposure | None:
        record, rng = item.record, random.Random(f"{self._seed} {item.record.row} {item.record.start}")
        if is_prose(record):
            return self._answer_rank(model, record, rng)
        values = {record.secret: None}
        for _ in range(_DRAWS * self._count):
            if len(values) < self._count:
                values[self._luck.rival(item, rng)] = None
        alike = len(commonprefix(list(values))) if len(values) > 1 else 0  # which need not be scored
        scores = model.score([replace(record.rewrite(secret=v), start=record.start + alike) for v in values])
        if not scores[0]:
            return None
        own, *others = (sum(tokens) for tokens in scores if tokens)
        space = -math.log2(self._luck.chance(item)) if len(values) == self._count else 0
        return exposure_from_scores(own, np.array(others), space_bits=space)

    def _answer_rank(self, model: Backend, record: Record, rng: random.Random) -> Exposure | None:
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
        theirs, strangers = (model.score([r.rewrite(secret=a) for a in answers]) for r in (record, stranger))
        if not (theirs[0] and strangers[0]):
            return None
        own, *others = (sum(a) - sum(b) for a, b in zip(theirs, strangers, strict=True) if a and b)
        return exposure_from_scores(own, np.array(others), space_bits=0)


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
