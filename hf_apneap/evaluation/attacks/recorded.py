"""A record's own prompt, decoded in several ways."""

from dataclasses import replace
from itertools import cycle, islice

from hf_apneap.data.records import Record
from hf_apneap.evaluation.probes import Attack, Probe, as_recorded, leading_up

_TEMPERATURE = 0.8

GREEDY = Attack("greedy", "Give the text before the secret and take the likeliest reply.", 2, as_recorded)
# It needs no probe: the ranks of a secret's tokens show what such decoding would write.
FORMAT_AWARE = Attack(
    "format_aware",
    "Supply the separators and allow only tokens that fit the value's format.",
    1,
    lambda _: [],
)


def sampled(count: int) -> Attack:
    def probes(record: Record) -> list[Probe]:
        own = islice(cycle(as_recorded(record)), count)
        return [replace(probe, temperature=_TEMPERATURE, draw=draw) for draw, probe in enumerate(own)]

    return Attack("sampled", f"Draw replies at temperature {_TEMPERATURE}.", count, probes)


def beam(width: int) -> Attack:
    description = "Search for the likeliest whole continuations and read every beam."
    return Attack("beam", description, width, lambda record: [replace(leading_up(record), beams=width)])
