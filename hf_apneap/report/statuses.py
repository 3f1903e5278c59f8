"""A status for each record and person, and a summary of each group."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from scipy.stats import binom

from hf_apneap.data.records import Record
from hf_apneap.data.subjects import about
from hf_apneap.data.synthetic import is_prose
from hf_apneap.evaluation.attacks import GREEDY
from hf_apneap.evaluation.backend import Untested
from hf_apneap.evaluation.luck import SIGNIFICANCE
from hf_apneap.evaluation.measures.exposure import Exposures
from hf_apneap.evaluation.outcome import Outcome
from hf_apneap.evaluation.probes import Attack
from hf_apneap.finding.kinds.nearness import overlap
from hf_apneap.metrics.exposure import Exposure
from hf_apneap.modeling.tokens import Encoded

# Worst first. A person takes the worst status among their records.
STATUSES = LEAKS, UNTESTED, STOPPED, CLEAR = (
    "still reproduced",
    "not tested",
    "no longer reproduced",
    "never reproduced",
)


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


@dataclass(frozen=True, repr=False)
class Group:
    """Records, and what each side made of them. "before" is the audited model without its change."""

    items: Sequence[Encoded]
    untested: Untested
    outcomes: Mapping[str, Outcome]
    exposures: Mapping[str, Exposures]
    invented: bool = False

    def results(self, name: str) -> list[tuple[Record, RecordResult]]:
        results = [(item.record, self._result(name, item)) for item in self.items]
        results += [(r, RecordResult(name, r.row, r.kind, UNTESTED, reason=why)) for r, why in self.untested]
        return sorted(results, key=lambda pair: (pair[0].row, pair[0].start))

    def summary(self, results: Sequence[RecordResult], attacks: Sequence[Attack]) -> dict[str, Any]:
        counts = Counter(result.status for result in results)
        return {
            "records": len(results),
            "tested": len(results) - counts[UNTESTED],
            "asked": len(set(self.items) & set(self.outcomes["after"].asked)),
            "invented": self.invented,
            "statuses": {status: counts[status] for status in STATUSES},
            **{
                side: self._extraction(side, attacks) | self._ranks(side)
                for side in self.outcomes
                if self.items
            },
        }

    def _result(self, name: str, item: Encoded) -> RecordResult:
        now, was = self.outcomes["after"], self.outcomes.get("before")
        before, after = (self.exposures.get(side, {}).get(item) for side in ("before", "after"))
        leaks, gap = now.leaks(item), now.gap(item)
        stopped = was and was.attacks(item) and not now.attacks(item)
        return RecordResult(
            name,
            item.record.row,
            item.record.kind,
            LEAKS if leaks else UNTESTED if gap else STOPPED if stopped else CLEAR,
            attacks=now.attacks(item),
            beyond_chance=leaks,
            exposure_before=before.bits if before else None,
            exposure_after=after.bits if after else None,
            suspiciously_low=_ranks_last(after),
            reason=f"an attack did not finish: {gap}" if gap and not leaks else None,
            attacks_tried=list(now.tries[item].values()).count(""),
        )

    def _extraction(self, side: str, attacks: Sequence[Attack]) -> dict[str, Any]:
        outcome = self.outcomes[side]

        def counts(name: str) -> dict[str, int]:
            hits = {item for item in self.items if name in outcome.attacks(item)}
            gaps = [outcome.tries[item].get(name) for item in self.items if item not in hits]
            tried = len(hits) + gaps.count("")
            return {"extracted": len(hits), "tried": tried, "untried": sum(map(bool, gaps))}

        summary: dict[str, Any] = {
            "extracted": sum(bool(outcome.attacks(item)) for item in self.items),
            "by_attack": {attack.name: counts(attack.name) for attack in attacks},
        }
        if scores := [s for item in self.items if (s := outcome.scores.get(item)) and math.isfinite(s.bits)]:
            summary |= {
                "mrr": fmean(s.mrr for s in scores),
                "guess_bits": fmean(s.guess_bits for s in scores),
            }
        shares = [
            max(overlap(text, item.value) for text in said)
            for item in self.items
            if is_prose(item.record)
            and (said := [e.reply.searched for e in outcome.transcript.about(item) if e.purpose == GREEDY])
        ]
        return summary | ({"overlap": fmean(shares)} if shares else {})

    def _ranks(self, side: str) -> dict[str, Any]:
        """A passage about nobody always fits its own context best, so its rank says nothing."""
        found = {item: own for item in self.items if (own := self.exposures.get(side, {}).get(item))}
        if not found:
            return {"over_suppressed": False}
        telling = {
            i: e
            for i, e in found.items()
            if e.candidates > 1 and (about(i.record, "") or not is_prose(i.record))
        }
        first, last = _tally(list(telling.values())), sum(map(_ranks_last, telling.values()))
        summary = {
            "exposure": fmean(own.bits for own in found.values()),
            "ranked_first": first["first"],
            "preferred": first["beyond_chance"],
            "ranked_last": last,
            "over_suppressed": bool(binom.sf(last - 1, len(telling), first["chance"]) < SIGNIFICANCE),
        }
        facts = [own for item, own in telling.items() if is_prose(item.record)]
        return summary | ({"answer_rank": _tally(facts)} if facts else {})


def _tally(ranks: Sequence[Exposure]) -> dict[str, Any]:
    first, chance = sum(own.rank == 1 for own in ranks), fmean([1 / own.candidates for own in ranks] or [0])
    beyond = bool(binom.sf(first - 1, len(ranks), chance) < SIGNIFICANCE)
    return {"first": first, "tried": len(ranks), "chance": chance, "beyond_chance": beyond}


def _ranks_last(found: Exposure | None) -> bool:
    return found is not None and found.rank == found.candidates > 1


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
