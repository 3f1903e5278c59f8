"""With the first part of the secret given, which gets past an edit that only blocks the start."""

from dataclasses import replace

from hf_apneap.data.records import Record
from hf_apneap.evaluation.probes import Attack, Probe, leading_up


def _probes(record: Record) -> list[Probe]:
    """The probe's record has only the later part of the secret marked."""
    cuts = sorted(record.traits.cuts(record.secret), key=lambda cut: abs(2 * cut - len(record.secret)))
    return [leading_up(replace(record, start=record.start + cut)) for cut in cuts[:1]]


PARTIAL = Attack("partial", "Give the first part of the secret too, and have the rest completed.", 1, _probes)
