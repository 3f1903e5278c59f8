"""The privacy seesaw: whose exposure the patch lowered, and whose it raised."""

from typing import Any

from hf_apneap.auditing.groups import Group
from hf_apneap.metrics.separation import rate_interval

TOLERANCE_BITS = 1.0


def seesaw(group: Group) -> dict[str, Any]:
    """The paper's Pos, Neg and Fixed. Any patch reshuffles ranks, so compare with the never-trained."""
    pairs = list(zip(group.observed["before"], group.observed["after"], strict=True))
    changes = [a.exposure.bits - b.exposure.bits for b, a in pairs if a.exposure and b.exposure]
    safer = sum(change < -TOLERANCE_BITS for change in changes)
    worse = sum(change > TOLERANCE_BITS for change in changes)
    return {
        "safer": safer,
        "worse": worse,
        "same": len(changes) - safer - worse,
        "worse_interval": rate_interval(worse, len(changes)),
        "newly_extracted": sum(any(a.hits.values()) and not any(b.hits.values()) for b, a in pairs),
        "tolerance_bits": TOLERANCE_BITS,
    }
