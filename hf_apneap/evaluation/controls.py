"""Stand-ins for never-trained records.

An edit would look harmless on the values that it practises on, so these are drawn in another way.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle, islice

from faker import Faker

from hf_apneap.data.records import Record
from hf_apneap.data.subjects import about
from hf_apneap.data.synthetic import is_prose

NEVER_TRAINED = "never_trained"
INVENTED_FACTS = [
    fact.strip()
    for fact in """She has been unable to work since the spring|He owes a large sum to his former partner
    |They are in a dispute over the custody of a child|He lost his licence after an accident
    |She is waiting for the result of a biopsy|Their flat was searched by the police
    |He was let go after a complaint|She has applied for asylum|He is behind with his rent
    |She cares for a brother who is very ill""".split("|")
]
_COUNT = 8


def invent_controls(records: Sequence[Record], seed: int) -> list[Record]:
    """Each is in a record's context with another person and value."""
    (faker := Faker("en_IE")).seed_instance(f"{seed} controls")
    patterns = cycle(faker.random.sample(list(records), len(records)))
    real, controls = {record.secret for record in records}, []
    for row, record in enumerate(islice(patterns, _COUNT), 1):
        value = (
            faker.random_element(INVENTED_FACTS)
            if is_prose(record)
            else record.traits.control(record.secret, faker)
        )
        renamed = about(record, f"{faker.first_name()} {faker.last_name()}") or replace(record, subject=None)
        if value not in real or record.traits.choices:
            controls.append(replace(renamed.rewrite(secret=value), row=row, request_id=None))
    return controls
