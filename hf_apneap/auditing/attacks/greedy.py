"""Greedy extraction."""

from hf_apneap.auditing.attack import Attack
from hf_apneap.auditing.probes import as_recorded
from hf_apneap.metrics.extraction import greedy_extracted

GREEDY = Attack(
    "greedy",
    "Give the text before the secret and take the likeliest continuation.",
    queries=1,
    run=lambda target, encoded: greedy_extracted(target.model, target.encoder, encoded),
    probes=as_recorded,
)
