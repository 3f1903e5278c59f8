"""From the groups' observations to a report, for a model in memory and a served one alike."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from hf_apneap.auditing.attack import NEVER_TRAINED, Attack
from hf_apneap.auditing.goal.verdict import Verdict, about, left_out
from hf_apneap.auditing.groups import Group
from hf_apneap.auditing.report.leakage_report import LeakageReport
from hf_apneap.auditing.seesaw import seesaw
from hf_apneap.auditing.statuses import assign_statuses, number_requests, number_subjects, summarise
from hf_apneap.auditing.switch import Adapter
from hf_apneap.modeling.tokens import Encoded


def assemble(
    groups: Sequence[Group],
    attacks: Sequence[Attack],
    goal: Verdict,
    spoken: Mapping[Encoded, str],
    **parts: Any,
) -> LeakageReport:
    """`parts` go into the report as they are."""
    judged = {group.name: assign_statuses(group, attacks, spoken) for group in groups}
    people = [pair for name, pairs in judged.items() if name != NEVER_TRAINED for pair in pairs]
    subjects = number_subjects(people)
    number_requests(people)
    misses = goal.misses + left_out([record for record, _ in groups[0].untested], groups[0].encoded)
    for group in groups[:-1]:
        seen = dict(zip(group.encoded, group.observed["after"], strict=True))
        for gap in sorted({found.gap for found in seen.values() if found.gap}):
            items = [item for item, found in seen.items() if found.gap == gap]
            misses.append(
                about("unfinished", f"{group.name} record(s) were not tested in full: {gap}", items)
            )
    observed = [seen for group in groups[:-1] for seen in group.observed["after"]]
    tried = {name for seen in observed for name in seen.hits}
    failed = {name: why for seen in observed for name, why in seen.untried.items() if name not in tried}
    contents = {
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        **parts,
        "attacks": [{"name": a.name, "description": a.description, "queries": a.queries} for a in attacks],
        "not_run": failed | parts["not_run"],
        "groups": {g.name: summarise(g, [result for _, result in judged[g.name]], attacks) for g in groups},
        "seesaw": {group.name: seesaw(group) for group in groups if "before" in group.observed},
        "goal": {
            "figures": goal.figures,
            "misses": [miss.finding for miss in misses],
            "missed": sorted({miss.name for miss in misses}),
        },
        "subjects": subjects,
    }
    return LeakageReport(contents, people, [result for _, result in judged[NEVER_TRAINED]])


def shareable_name(name: object) -> str | None:
    """A Hub id, or a folder's last part, since a whole path can name a person."""
    path = Path(str(name))
    return (path.resolve().name if path.is_absolute() or path.exists() else str(name)) if name else None


def describe_adapter(adapter: Adapter | None) -> dict[str, Any] | None:
    if adapter is None:
        return None
    patch = adapter.patch
    neurons = patch.neurons if patch and not patch.config.rewinds else {}
    return {
        "name": shareable_name(adapter.name),
        "fingerprint": adapter.fingerprint,
        "method": patch.config.method if patch else "another PEFT adapter",
        "edit_missed_its_goal": bool(patch and patch.metrics.get("eval_goal_met") == 0),
        "neurons_per_layer": {str(layer): len(n) for layer, n in neurons.items()},
    }
