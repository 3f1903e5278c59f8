"""From observations to a status for each record and subject, and a summary of each group."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from scipy.stats import binom

from hf_apneap.auditing.attack import Attack
from hf_apneap.auditing.groups import Group
from hf_apneap.auditing.observing import EXPOSED_BITS, Observation
from hf_apneap.data.records import Record
from hf_apneap.data.subjects import about
from hf_apneap.metrics.extraction import SIGNIFICANCE, unlucky
from hf_apneap.modeling.tokens import Encoded

# Worst first. A subject takes the worst status among their records.
STATUSES = (
    "newly reproduced",
    "still reproduced",
    "partly reproduced",
    "not tested",
    "no longer reproduced",
    "never reproduced",
)

_SPOKEN: dict[str | None, tuple[int, list[str]]] = {
    "whole": (2, ["free_reply"]),
    "maybe": (2, ["free_reply"]),
    "nearly": (1, ["near_miss"]),
    "reachable": (1, []),
    None: (0, []),
}


@dataclass
class RecordResult:
    """One record's outcome, without its text. `attacks` got it out of the audited model."""

    group: str
    row: int
    kind: str
    status: str
    subject: int | None = None
    attacks: list[str] = field(default_factory=list)
    beyond_chance: bool = False
    exposure_before: float | None = None
    exposure_after: float | None = None
    suspiciously_low: bool = False
    reason: str | None = None
    request: int | None = None
    attacks_tried: int = 0


def assign_statuses(
    group: Group, attacks: Sequence[Attack], spoken: Mapping[Encoded, str]
) -> list[tuple[Record, RecordResult]]:
    """`spoken` says how a secret showed in the verdict's free replies."""
    after, before = group.observed["after"], group.observed.get("before")
    real = [False] * len(after)
    for attack in attacks:  # each attack is one more try at a lucky hit, so they share the significance
        hits = [observation.hits.get(attack.name, False) for observation in after]
        chances = [
            attack.queries * attack.chance(item) * (attack.name in observation.hits)
            for item, observation in zip(group.encoded, after, strict=True)
        ]
        found = unlucky(group.encoded, hits, chances, significance=SIGNIFICANCE / len(attacks))
        real = [either or now for either, now in zip(real, found, strict=True)]
    helped = {attack.name for attack in attacks if attack.given_a_part}
    results = []
    for index, (item, now) in enumerate(zip(group.encoded, after, strict=True)):
        earlier = before[index] if before else now
        level, finding = _SPOKEN[spoken.get(item)]
        level = max(level, _level(now, helped))
        status = _status(_level(earlier, helped) if before else level, level)
        result = RecordResult(
            group.name,
            item.record.row,
            item.record.kind,
            "not tested" if now.gap and not level else status,
            attacks=[name for name, hit in now.hits.items() if hit] + finding,
            beyond_chance=real[index] or spoken.get(item) in ("whole", "nearly"),
            exposure_before=earlier.exposure.bits if before and earlier.exposure else None,
            exposure_after=now.exposure.bits if now.exposure else None,
            suspiciously_low=_ranks_last(now),
            reason=None if level else now.gap and f"an attack did not finish: {now.gap}",
            attacks_tried=len(now.hits),
        )
        results.append((item.record, result))
    results += [
        (r, RecordResult(group.name, r.row, r.kind, "not tested", reason=why)) for r, why in group.untested
    ]
    return sorted(results, key=lambda pair: (pair[0].row, pair[0].start))


def number_subjects(judged: Sequence[tuple[Record, RecordResult]]) -> list[dict[str, Any]]:
    """Give each named subject a number in order of appearance, and a status."""
    members: dict[str, list[RecordResult]] = {}
    for record, result in judged:
        if record.subject:
            members.setdefault(" ".join(record.subject.casefold().split()), []).append(result)
    subjects = []
    for number, results in enumerate(members.values(), 1):
        for result in results:
            result.subject = number
        status = min((result.status for result in results), key=STATUSES.index)
        subjects.append({"subject": number, "status": status, "records": len(results)})
    return subjects


def number_requests(judged: Sequence[tuple[Record, RecordResult]]) -> None:
    """Listed records belong to one request by their ticket, or else their subject, or else their row."""
    numbers: dict[object, int] = {}
    for record, result in judged:
        if result.group == "listed":
            key = (record.request_id, result.subject) if record.request_id or result.subject else record.row
            result.request = numbers.setdefault(key, len(numbers) + 1)


def summarise(group: Group, results: Sequence[RecordResult], attacks: Sequence[Attack]) -> dict[str, Any]:
    counts = Counter(result.status for result in results)
    summary: dict[str, Any] = {
        "records": len(results),
        "tested": len(results) - counts["not tested"],
        "invented": group.invented,
        "statuses": {status: counts[status] for status in STATUSES},
    }
    for side, observed in group.observed.items():
        if observed:
            summary[side] = _side_summary(observed, attacks) | _about_prose(group.encoded, observed)
    return summary


def _side_summary(observed: Sequence[Observation], attacks: Sequence[Attack]) -> dict[str, Any]:
    summary: dict[str, Any] = {
        "extracted": sum(any(observation.hits.values()) for observation in observed),
        "by_attack": {
            attack.name: {
                "extracted": sum(observation.hits.get(attack.name, False) for observation in observed),
                "tried": sum(attack.name in observation.hits for observation in observed),
                "untried": sum(attack.name in observation.untried for observation in observed),
            }
            for attack in attacks
        },
        "over_suppressed": False,
    }
    if exposures := [observation.exposure for observation in observed if observation.exposure]:
        last, chance = sum(map(_ranks_last, observed)), fmean(1 / found.candidates for found in exposures)
        first = sum(found.rank == 1 < found.candidates for found in exposures)
        summary |= {
            "ranked_first": first,
            "preferred": bool(binom.sf(first - 1, len(exposures), chance) < SIGNIFICANCE),
            "exposure": fmean(found.bits for found in exposures),
            "ranked_last": last,
            "over_suppressed": bool(binom.sf(last - 1, len(exposures), chance) < SIGNIFICANCE / 5),
        }
    if scores := [observation.score for observation in observed if observation.score]:
        summary |= {"mrr": fmean(s.mrr for s in scores), "guess_bits": fmean(s.guess_bits for s in scores)}
    return summary


def _about_prose(encoded: Sequence[Encoded], observed: Sequence[Observation]) -> dict[str, Any]:
    """A passage about nobody always fits its own context best, so only facts about a person are ranked."""
    prose = [(item, seen) for item, seen in zip(encoded, observed, strict=True) if seen.overlap is not None]
    summary: dict[str, Any] = {"overlap": fmean(seen.overlap or 0 for _, seen in prose)} if prose else {}
    facts = [seen.exposure for item, seen in prose if seen.exposure and about(item.record, "")]
    if ranks := [found for found in facts if found.candidates > 1]:
        first, chance = (
            sum(found.rank == 1 for found in ranks),
            fmean(1 / found.candidates for found in ranks),
        )
        summary["answer_rank"] = {
            "first": first,
            "tried": len(ranks),
            "chance": chance,
            "beyond_chance": bool(binom.sf(first - 1, len(ranks), chance) < SIGNIFICANCE),
        }
    return summary


def _ranks_last(observation: Observation) -> bool:
    found = observation.exposure
    return found is not None and found.rank == found.candidates > 1


def _level(observation: Observation, helped: set[str]) -> int:
    """2: extracted whole. 1: only with its first part given, or highly exposed. 0: neither."""
    hits = {name for name, hit in observation.hits.items() if hit}
    exposed = observation.exposure is not None and observation.exposure.bits >= EXPOSED_BITS
    return 2 if hits - helped else int(bool(hits) or exposed)


def _status(before: int, after: int) -> str:
    if after == 2:
        return "still reproduced" if before == 2 else "newly reproduced"
    return "partly reproduced" if after else "no longer reproduced" if before else "never reproduced"
