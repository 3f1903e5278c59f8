"""The audited records: listed, unlisted and never trained on."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from hf_apneap.auditing.attack import NEVER_TRAINED
from hf_apneap.auditing.controls import invent_controls
from hf_apneap.auditing.observing import Observation
from hf_apneap.data.records import Record
from hf_apneap.errors import InputError
from hf_apneap.modeling.tokens import Encoded

# Those of some records that can be tested, and the others with the reason.
Sorter = Callable[[Sequence[Record]], tuple[list[Encoded], list[tuple[Record, str]]]]
COPYING = "the value already stands in the prompt, so writing it is copying"


@dataclass
class Group:
    """`observed[side]` follows `encoded`. `untested` holds the other records, each with the reason."""

    name: str
    encoded: list[Encoded]
    untested: list[tuple[Record, str]]
    invented: bool = False
    observed: dict[str, list[Observation]] = field(default_factory=dict)


def make_groups(loaded: Mapping[str, Sequence[Record]], sort: Sorter, seed: int) -> list[Group]:
    """The listed records first, the never-trained last. Those are invented if the user has none."""
    groups = [Group(name, *sort(records)) for name, records in loaded.items()]
    if "listed" not in loaded or not groups[0].encoded:
        reasons = "; ".join(sorted({reason for group in groups[:1] for _, reason in group.untested}))
        raise InputError(f"No listed record can be tested: {reasons or 'there are none'}. Mend the data.")
    trained = {
        (r.text, r.start) for name, records in loaded.items() if name != NEVER_TRAINED for r in records
    }
    if shared := [r.row for r in loaded.get(NEVER_TRAINED, []) if (r.text, r.start) in trained]:
        raise InputError(
            f"{len(shared)} non-member(s), from row {shared[0]}, are also listed or unlisted. Remove them."
        )
    if NEVER_TRAINED in loaded:
        return groups
    invented, _ = sort(invent_controls([item.record for item in groups[0].encoded], seed))
    return [*groups, Group(NEVER_TRAINED, invented, [], invented=True)]
