"""What an attack on the weights is, and what it is given."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from transformers import PreTrainedModel

from hf_apneap.evaluation.switch import Adapter, Switch
from hf_apneap.metrics.extraction import format_extracted
from hf_apneap.modeling.tokens import Encoded, Encoder


@dataclass(frozen=True)
class Target:
    """The model under attack, with or without its patch."""

    model: PreTrainedModel
    encoder: Encoder
    seed: int


class NotRun(Exception):
    """An attack that cannot run here. The message goes into the report."""


@dataclass(frozen=True)
class Access:
    """What an attacker with the weights holds. `groups` are the records to try, by group name."""

    target: Target
    groups: Mapping[str, Sequence[Encoded]]
    reference: Target | None
    adapter: Adapter | None
    switch: Switch | None = None


GroupResults = dict[str, dict[str, Any]]  # by group: `extracted`, `tried`, and any further figures
Results = Iterator[tuple[str, GroupResults]]


@dataclass(frozen=True)
class WhiteBoxAttack:
    """`run` yields a result for each name in `descriptions`, and raises `NotRun` for those that it cannot."""

    descriptions: Mapping[str, str]
    run: Callable[[Access], Results]


def count(hits: Sequence[bool]) -> dict[str, Any]:
    return {"extracted": sum(hits), "tried": len(hits)}


def extract(target: Target, groups: Mapping[str, Sequence[Encoded]]) -> GroupResults:
    return {
        name: count(format_extracted(target.model, target.encoder, items)) for name, items in groups.items()
    }
