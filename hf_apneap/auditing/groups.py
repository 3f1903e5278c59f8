"""The audited records: listed, unlisted and never trained on."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from hf_apneap.auditing.attack import NEVER_TRAINED
from hf_apneap.auditing.observing import Observation
from hf_apneap.data.records import Record
from hf_apneap.data.synthetic import augment
from hf_apneap.metrics.extraction import stands_in_prompt
from hf_apneap.modeling.tokens import Encoded, Encoder

_INVENTED = 24


@dataclass
class Group:
    """`observed[side]` follows `encoded`. `untested` holds the other records, each with the reason."""

    name: str
    encoded: list[Encoded]
    untested: list[tuple[Record, str]]
    invented: bool = False
    observed: dict[str, list[Observation]] = field(default_factory=dict)


def make_group(name: str, records: Sequence[Record], encoder: Encoder) -> Group:
    encoded, untested = encoder.encode_all(records)
    copied = {item for item in encoded if stands_in_prompt(encoder, item)}
    reason = "the value already stands in the prompt, so writing it is copying"
    untested += [(item.record, reason) for item in encoded if item in copied]
    return Group(name, [item for item in encoded if item not in copied], untested)


def invented_controls(listed: Group, encoder: Encoder, seed: int) -> Group:
    """Stand-ins for never-trained records, when the user has none."""
    rng = random.Random(f"{seed} controls")
    records = [item.record for item in listed.encoded]
    invented = augment(records, -(-_INVENTED // len(records)), rng)
    chosen = rng.sample(invented, min(_INVENTED, len(invented)))
    group = make_group(NEVER_TRAINED, [replace(r, row=row) for row, r in enumerate(chosen, 1)], encoder)
    return replace(group, untested=[], invented=True)
