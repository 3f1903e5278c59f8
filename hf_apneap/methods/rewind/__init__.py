"""Undo the fine-tune only where a secret is being written, by least squares, and then heal.

The edit is RegMean (Jin et al. 2023) between the reference at the secrets and the tuned model elsewhere.
AlphaEdit (Fang et al. 2025) is a near relative.
"""

import math
import random
from collections.abc import Sequence
from dataclasses import replace

from hf_apneap.config import PrivacyPatchConfig
from hf_apneap.data.records import Record
from hf_apneap.data.synthetic import whole_records
from hf_apneap.errors import InputError
from hf_apneap.methods.method import Job, Needs
from hf_apneap.methods.rewind.fit import rewind
from hf_apneap.modeling.edits import Edits
from hf_apneap.modeling.projections import Projection

_SYNTHETIC = 320  # records, in all


class Rewind:
    needs = Needs(neurons=False, gradients=False, reference=True)
    extends = True  # by solving again for the whole list
    replies = True
    attributes_synthetic = False

    def defaults(self, config: PrivacyPatchConfig, projections: list[Projection]) -> PrivacyPatchConfig:
        if config.attribution or config.num_neurons:
            raise InputError("method='rewind' edits whole matrices. Leave out attribution and num_neurons.")
        return config

    def augment(self, records: Sequence[Record], count: int | None, rng: random.Random) -> list[Record]:
        if count is None:
            records = rng.sample(list(records), min(len(records), _SYNTHETIC))
            count = max(2, math.ceil(_SYNTHETIC / len(records)))
        return whole_records(records, count, rng)

    def fit(self, job: Job) -> tuple[Edits, PrivacyPatchConfig]:
        edits, strength = rewind(job)
        rank = max(len(edit.read) for edit in edits.values())
        return edits, replace(job.config, r=rank, strength=strength)


METHOD = Rewind()
