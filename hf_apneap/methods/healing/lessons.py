"""What each position of a text should predict: what the model did, what its reference does, or the text."""

import random
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Literal

from hf_apneap.data.document import Document
from hf_apneap.data.records import Record
from hf_apneap.data.synthetic import is_prose
from hf_apneap.finding.stand_ins import StandIns, replied, swapped
from hf_apneap.methods.healing.placing import Placed, place
from hf_apneap.modeling.tokens import Encoded, Encoder, Unscorable, scored

Teacher = Literal["model", "reference", "text"]

_WINDOW, _LEAD = 384, 96  # tokens of a long text that are read at once, and of those, the ones read again
_OPENING = 32  # tokens
_ENDING = 3  # tokens that close a turn


@dataclass(frozen=True, repr=False, eq=False)
class Lesson:
    """At `openings` a reply's first word is chosen. `doubtful` positions may be private. At each of `values`
    a private value begins that has a format, which a reference would seldom keep to."""

    ids: list[int]
    teachers: dict[int, Teacher]
    openings: frozenset[int] = frozenset()
    doubtful: frozenset[int] = frozenset()
    values: dict[int, Record] = field(default_factory=dict)

    @property
    def positions(self) -> list[int]:
        return sorted(self.teachers)

    def taught_by(self, *teachers: Teacher) -> list[int]:
        return [at for at in self.positions if self.teachers[at] in teachers]


class Lessons:
    """Whatever a user, a tool or the system wrote is read, and never taught."""

    def __init__(self, encoder: Encoder, reply: str | None, rng: random.Random) -> None:
        self._encoder, self._reply, self._rng = encoder, reply, rng

    def ordinary(self, found: Document, teacher: Teacher = "model") -> Iterator[Lesson]:
        with suppress(Unscorable):
            placed = place(self._encoder, found)
            yield from self._windows(placed, dict.fromkeys(_as_before(placed), teacher))

    def forgetting(self, found: Document, *, stand_ins: bool = False) -> Iterator[Lesson]:
        """The reference's choice wherever something private is recalled, in any turn.

        With `stand_ins`, the same people have other values. If only the real ones were treated, they would
        stand out from values that were never trained on.
        """
        if stand_ins:
            found = swapped(found, StandIns(found, self._rng), names=False)
        with suppress(Unscorable):
            placed = place(self._encoder, found)
            teachers: dict[int, Teacher] = {}
            values: dict[int, Record] = {}
            for mark in found.recalled:
                own = placed.marks.get(mark, range(0))
                reply_begins = self._reply and own and (found.plain or own[0] in placed.openings.values())
                teachers |= dict.fromkeys(own[1:] if reply_begins and len(own) > 1 else own, "reference")
                if not (own and found.is_written(mark.turn)):
                    continue
                if _has_format(record := found.record(mark)):
                    values[own.start] = record
                # A value must end, and so must a turn. The reference would ramble on.
                ends = own.start in values or own.stop + 1 == placed.turns.get(mark.turn, own).stop
                if ends and own.stop < len(placed.ids) and own.stop not in placed.doubtful:
                    teachers[own.stop] = "text"
            yield from self._windows(placed, teachers, values)

    def listed(self, item: Encoded) -> Lesson:
        reply_begins = self._reply and not item.record.mid_reply and len(item.secret) > 1
        positions = item.positions[1:] if reply_begins else item.positions
        values = {len(item.context): item.record} if _has_format(item.record) else {}
        return Lesson(item.ids, dict.fromkeys(positions, "reference"), values=values)

    def cleaned(self, found: Document) -> Iterator[Lesson]:
        """About new people each time. It ends on one of its replies, if it has any, as a prompt would."""
        telling = sorted(found.telling) if self._reply and not found.plain else []
        if telling:
            last = self._rng.choice(telling)
            found = replace(
                found,
                turns=found.turns[: last + 1],
                spans=[mark for mark in found.spans if mark.turn <= last],
                doubtful=[mark for mark in found.doubtful if mark.turn <= last],
            )
        found = replied(found, telling, self._reply or "")
        found = swapped(found, StandIns(found, self._rng))
        with suppress(Unscorable):
            placed = place(self._encoder, found)
            teachers, recalled = _as_before(placed), set(found.recalled)
            for turn in telling:
                teachers |= dict.fromkeys(placed.turns.get(turn, ()), "text")
            for mark in found.spans:
                for at in placed.marks.get(mark, ()) if found.is_written(mark.turn) else ():
                    if mark.fact or mark in recalled:
                        teachers.pop(at, None)
                    else:
                        teachers[at] = "text"  # it was given earlier, and is to be repeated
            if len(teachers) > _ENDING:  # or all was private
                yield from self._windows(placed, teachers)

    def _windows(
        self, placed: Placed, teachers: dict[int, Teacher], values: dict[int, Record] | None = None
    ) -> Iterator[Lesson]:
        size, openings = min(_WINDOW, self._encoder.max_length), set(placed.openings.values())
        waiting = sorted(teachers)
        while waiting:
            start = 0 if waiting[0] < size else waiting[0] - min(_LEAD, size // 2)
            inside = [at for at in waiting[:size] if at < start + size]
            opening = min(
                _OPENING, size // 8
            )  # A later window keeps the text's first tokens, BOS among them.
            yield Lesson(
                (placed.ids[:opening] + placed.ids[start + opening :])[: inside[-1] + 1 - start],
                {at - start: teachers[at] for at in inside},
                frozenset(at - start for at in inside if at in openings),
                frozenset(at - start for at in placed.doubtful),
                {at - start: record for at, record in (values or {}).items() if start <= at <= inside[-1]},
            )
            waiting = waiting[len(inside) :]


def _has_format(record: Record) -> bool:
    return record.traits.always_detected or not (record.traits.worded or is_prose(record))


def _as_before(placed: Placed) -> dict[int, Teacher]:
    return {at: "model" for turn in placed.turns.values() for at in turn if at not in placed.doubtful}


def as_lessons(sequences: Iterable[Sequence[int]], positions: Iterable[Sequence[int]]) -> list[Lesson]:
    """For text that is already tokens, on which the model is to stay the same."""
    return [
        Lesson(
            list(ids[: row[-1] + 1]), dict.fromkeys(row, "model"), doubtful=frozenset(scored(ids)) - set(row)
        )
        for ids, row in zip(sequences, positions, strict=True)
        if row
    ]
