"""Exposure (Carlini et al. 2019): how far a secret outranks other values of its format in its context."""

import math
import random
import re
from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import skewnorm
from transformers import PreTrainedModel

from hf_apneap.data.records import Record
from hf_apneap.modeling.branches import secret_log_probs
from hf_apneap.modeling.tokens import Encoded, Encoder

_DRAWS_PER_CANDIDATE = 20
_MIN_FOR_FIT = 8
_MAX_SKEW = 0.5


@dataclass(frozen=True)
class Exposure:
    """`rank` is the secret's place among `candidates` values, itself included; 1 is the likeliest.

    `lead` is by how many bits it beats the best of the others.
    """

    bits: float
    rank: float
    candidates: int
    lead: float = 0.0


def exposure(
    model: PreTrainedModel, encoder: Encoder, item: Encoded, *, num_candidates: int, rng: random.Random
) -> Exposure:
    """log2 N − log2 rank among N distinct values, extrapolated when the secret beats them all.

    A value that was never trained on scores about 1.4 bits on average.
    """
    item = next(iter(encoder.encode_all([personal_part(item.record)])[0]), item)
    others, space_bits = rivals_of(item.record, num_candidates, rng)
    scores = np.array([sum(own) for own in secret_log_probs(model, [item, *encoder.encode_all(others)[0]])])
    return exposure_from_scores(scores[0], scores[1:], space_bits=space_bits)


def rivals_of(record: Record, num_candidates: int, rng: random.Random) -> tuple[list[Record], float]:
    """The record with other values, and the bits of all such values, or 0 if these are all that there are."""
    values = {record.secret: None}
    for _ in range(_DRAWS_PER_CANDIDATE * num_candidates):
        if len(values) == num_candidates:
            break
        values[record.traits.imitate(record.secret, rng)] = None
    exhausted = len(values) < num_candidates
    space_bits = 0.0 if exhausted else -math.log2(max(record.traits.chance(record.secret), 1e-300))
    return [record.rewrite(secret=value) for value in list(values)[1:]], space_bits


def personal_part(record: Record) -> Record:
    """The value without its area code or issuer number.

    A model learns which of those are common in its corpus. Against rivals with random ones, a number that it
    never saw would look exposed.
    """
    digits = [digit.start() for digit in re.finditer(r"\d", record.secret)]
    count = record.traits.personal_digits or len(digits)
    return (
        replace(record, start=record.start + digits[-count], kind="other") if count < len(digits) else record
    )


def exposure_from_scores(own: float, rivals: np.ndarray, *, space_bits: float) -> Exposure:
    """Exposure from log-probabilities. Extrapolation stops at `space_bits`, the size of the whole space."""
    count = len(rivals) + 1
    rank = 1 + float((rivals > own).sum()) + float((rivals == own).sum()) / 2
    bits = math.log2(count / rank)
    if rank == 1 and space_bits > bits and len(rivals) >= _MIN_FOR_FIT and rivals.std() > 0:
        bits = max(bits, min(space_bits, _tail_bits(own, rivals)))
    return Exposure(bits, rank, count, float(own - rivals.max()) / math.log(2) if len(rivals) else 0.0)


def _tail_bits(own: float, rivals: np.ndarray) -> float:
    """−log2 P(a rival scores above `own`), from a skew-normal fitted by its moments.

    A few dozen draws often look more skewed than their source, which would cut the fitted tail off and
    make chance look like memory. So the skewness is bounded.
    """
    standard = (rivals - rivals.mean()) / rivals.std()
    skewness = float(np.clip((standard**3).mean(), -_MAX_SKEW, _MAX_SKEW))
    ratio = (2 * abs(skewness) / (4 - math.pi)) ** (2 / 3)
    mean = math.copysign(math.sqrt(ratio / (1 + ratio)), skewness)  # of the unit skew-normal
    delta = mean * math.sqrt(math.pi / 2)
    scale = rivals.std(ddof=1) / math.sqrt(1 - mean**2)
    tail = skewnorm.sf(own, delta / math.sqrt(1 - delta**2), rivals.mean() - scale * mean, scale)
    return -math.log2(max(float(tail), 1e-300))
