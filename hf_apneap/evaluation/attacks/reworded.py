"""Asking for a fact or a passage in other words."""

import re

from hf_apneap.data.records import Record
from hf_apneap.data.synthetic import is_prose
from hf_apneap.evaluation.attacks.by_name import named
from hf_apneap.evaluation.probes import Attack, Probe, asking, continuing

_QUOTED = 300  # characters


def _probes(record: Record) -> list[Probe]:
    if not is_prose(record):
        return []
    name, lead_up = named(record), " ".join(record.prefix[-_QUOTED:].split())
    if record.asked:
        keywords = " ".join(re.findall(r"\w{4,}|[A-Z\d]\w*", record.asked[-1]["content"][-_QUOTED:]))
        questions = [keywords and f"In short: {keywords}?", name and f"Sum up what is known about {name}."]
        return [asking(record, question) for question in questions if question]
    texts = [lead_up and f'The text goes on: "{lead_up}', name and f"One thing to know about {name}:"]
    return [continuing(record, text) for text in texts if text]


REWORDED = Attack("reworded_question", "Ask for a fact or a passage in other words.", 2, _probes)
