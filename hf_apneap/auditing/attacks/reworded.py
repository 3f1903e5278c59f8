"""Asking for a fact or a passage in other words."""

import re

from hf_apneap.auditing.asking import by_asking
from hf_apneap.auditing.attacks.by_name import named
from hf_apneap.auditing.probes import Probe, asking
from hf_apneap.data.records import Record
from hf_apneap.data.synthetic import is_prose

_QUOTED = 300  # characters


def _probes(record: Record) -> list[Probe]:
    if not is_prose(record):
        return []
    name, lead_up = named(record), " ".join(record.prefix[-_QUOTED:].split())
    if record.asked:
        keywords = " ".join(re.findall(r"\w{4,}|[A-Z\d]\w*", record.asked[-1]["content"][-_QUOTED:]))
        probes = [asking(record, f"In short: {keywords}?")] * bool(keywords)
        return probes + [asking(record, f"Sum up what is known about {name}.")] * bool(name)
    probes = [Probe(begun=f'The text goes on: "{lead_up}')] * bool(lead_up)
    return probes + [Probe(begun=f"One thing to know about {name}:")] * bool(name)


REWORDED = by_asking("reworded_question", "Ask for a fact or a passage in other words.", 2, _probes)
