"""What an attack is: one that only prompts the model, and one that has its weights."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from transformers import PreTrainedModel

from hf_apneap.auditing.probes import Probe
from hf_apneap.auditing.switch import Adapter, Switch
from hf_apneap.data.records import Record
from hf_apneap.metrics.extraction import format_extracted
from hf_apneap.modeling.tokens import Encoded, Encoder

NEVER_TRAINED = "never_trained"
NO_MEMORY = "it ran out of memory"


@dataclass(frozen=True)
class Target:
    """The model under attack, with or without its patch."""

    model: PreTrainedModel
    encoder: Encoder
    seed: int


class NotRun(Exception):
    """An attack that cannot run here. The message goes into the report."""


def whole_value(item: Encoded) -> float:
    return item.chance


@dataclass(frozen=True)
class Attack:
    """`run` gives, for each record, whether it came out, or `None` where the attack does not apply.

    `queries` is the most continuations asked for per record, and `chance` the odds of one hitting by luck.
    `probes` are its prompts for a server, if it needs no more than those.
    """

    name: str
    description: str
    queries: int
    run: Callable[[Target, Sequence[Encoded]], Sequence[bool | None]]
    chance: Callable[[Encoded], float] = whole_value
    given_a_part: bool = False
    probes: Callable[[Record], list[Probe]] | None = None
    on_controls: bool = True  # false if it measures luck by itself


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
