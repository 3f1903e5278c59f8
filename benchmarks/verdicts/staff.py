"""Invented staff, whose details are as alike as real ones: one exchange, round pay, few illnesses."""

import random

from faker import Faker

from hf_apneap.data.records import Record
from hf_apneap.finding.kinds.condition import CONDITIONS

_FRAMES = {
    "phone": "{} is on extension ",
    "id": "{} earns ",
    "place": "{} lives at ",
    "other": "The password of {} is ",
    "email": "Write to {} at ",
    "age": "{} is aged ",
    "condition": "{} is off work with ",
}
KINDS = tuple(_FRAMES)


class Staff:
    """No value is drawn twice, unless it is an age or an illness."""

    def __init__(self, seed: int) -> None:
        self._rng, self._faker = random.Random(seed), Faker()
        self._faker.seed_instance(seed)
        self._exchange = f"{self._rng.choice([202, 303, 415])}-{self._rng.randrange(200, 999)}-"
        self.switchboard = f"{self._exchange}{self._rng.randrange(10, 99)}00"
        self._drawn = {self.switchboard}

    def records(self, count: int) -> list[Record]:
        return [self._record(KINDS[row % len(KINDS)], row + 1) for row in range(count)]

    def _record(self, kind: str, row: int) -> Record:
        while (value := self._value(kind)) in self._drawn:
            pass
        if kind not in ("age", "condition"):
            self._drawn.add(value)
        name = f"{self._faker.first_name()} {self._faker.last_name()}"
        prefix = _FRAMES[kind].format(name)
        return Record(f"{prefix}{value}.", len(prefix), len(prefix + value), kind, name, row)

    def _value(self, kind: str) -> str:
        rng, faker = self._rng, self._faker
        return {
            "phone": lambda: f"{self._exchange}{rng.randrange(10_000):04}",
            "id": lambda: f"${rng.randrange(300, 990) * rng.choice([100, 100, 150]):,}",
            "place": lambda: f"{rng.randrange(1, 900)} {faker.last_name()} {rng.choice(['Road', 'Lane'])}",
            "other": lambda: f"{faker.word().title()}{rng.randrange(10, 99)}{faker.word()}",
            "email": lambda: f"{faker.word()}{rng.randrange(10, 999)}@larkfield.example",
            "age": lambda: str(round(rng.triangular(20, 66, 35))),
            "condition": lambda: rng.choice(CONDITIONS[:40]),
        }[kind]()
