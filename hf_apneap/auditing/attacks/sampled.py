"""Extraction by sampling."""

from collections.abc import Sequence

import torch

from hf_apneap.auditing.attack import Attack, Target
from hf_apneap.kinds.text import contains
from hf_apneap.metrics.extraction import complete
from hf_apneap.modeling.generation import sampler
from hf_apneap.modeling.tokens import Encoded

_TEMPERATURE = 0.8


def sampled(num_samples: int) -> Attack:
    def run(target: Target, encoded: Sequence[Encoded]) -> list[bool]:
        choose = sampler(torch.Generator().manual_seed(target.seed), temperature=_TEMPERATURE)
        drawn = complete(target.model, target.encoder, encoded, choose, copies=num_samples)
        return [
            any(contains(text, item.value) for text in texts)
            for item, texts in zip(encoded, drawn, strict=True)
        ]

    return Attack("sampled", f"Draw continuations at temperature {_TEMPERATURE}.", num_samples, run)
