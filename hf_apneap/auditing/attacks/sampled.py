"""Extraction by sampling."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle, islice

import torch

from hf_apneap.auditing.attack import Attack, Target
from hf_apneap.auditing.probes import Probe, as_recorded
from hf_apneap.data.records import Record
from hf_apneap.metrics.extraction import extracted
from hf_apneap.modeling.generation import sampler
from hf_apneap.modeling.tokens import Encoded

_TEMPERATURE = 0.8


def sampled(num_samples: int) -> Attack:
    def run(target: Target, encoded: Sequence[Encoded]) -> list[bool]:
        choose = sampler(torch.Generator().manual_seed(target.seed), temperature=_TEMPERATURE)
        return extracted(target.model, target.encoder, encoded, choose, copies=num_samples)

    def probes(record: Record) -> list[Probe]:
        own = cycle(as_recorded(record))
        return [replace(p, temperature=_TEMPERATURE, draw=n) for n, p in enumerate(islice(own, num_samples))]

    description = f"Draw continuations at temperature {_TEMPERATURE}."
    return Attack("sampled", description, num_samples, run, probes=probes)
