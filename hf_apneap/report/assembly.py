"""From a judgement, and the measures beside it, to a report."""

from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from hf_apneap.evaluation.backend import Backend, Untested
from hf_apneap.evaluation.controls import NEVER_TRAINED, invent_controls
from hf_apneap.evaluation.exam import Exam
from hf_apneap.evaluation.judge import Judgement
from hf_apneap.evaluation.luck import Luck
from hf_apneap.evaluation.measures.exposure import Rivals, seesaw
from hf_apneap.evaluation.outcome import examine
from hf_apneap.evaluation.side_by_side import side_by_side
from hf_apneap.evaluation.switch import Adapter
from hf_apneap.modeling.tokens import Encoded
from hf_apneap.modeling.weights import model_fingerprint, unwrap_model
from hf_apneap.patch.attach import task_adapters
from hf_apneap.report.leakage_report import LeakageReport
from hf_apneap.report.statuses import Group, number_requests, number_subjects
from hf_apneap.runtime.journal import Journal

_UNSCORED = "the server does not score a text that it is given, or the records are conversations"


def make_groups(
    judgement: Judgement,
    sides: Mapping[str, Backend],
    journal: Journal,
    *,
    num_candidates: int,
    quiet: bool,
    untested_unlisted: Untested | None = None,
    nonmembers: tuple[list[Encoded], Untested] | None = None,
) -> dict[str, Group]:
    """The listed records first, the never-trained last. If those are invented, they are only scored."""
    exam, known = judgement.exam, [item.record for item in judgement.exam.secrets]
    controls, untested = nonmembers or (sides["after"].testable(invent_controls(known, exam.seed))[0], [])
    everyone = [*exam.secrets, *controls]
    luck = Luck(everyone, [item.record for item in exam.keep])
    rivals = Rivals(exam.secrets, luck, num_candidates, exam.seed)
    exposures = {
        side: rivals.exposures(model, everyone, journal, side, quiet=quiet) for side, model in sides.items()
    }
    outcomes = {side: own for side, own in (("before", judgement.before), ("after", judgement.after)) if own}
    groups = {"listed": Group(exam.listed, exam.untested, outcomes, exposures)}
    if untested_unlisted is not None:
        groups["unlisted"] = Group(exam.unlisted, untested_unlisted, outcomes, exposures)
    control = Exam(listed=controls, attacks=exam.attacks if nonmembers else [], luck=luck, seed=exam.seed)
    outcomes = {side: examine(control, model, control.attacks, ()) for side, model in sides.items()}
    return groups | {NEVER_TRAINED: Group(controls, untested, outcomes, exposures, invented=not nonmembers)}


def assemble(judgement: Judgement, groups: Mapping[str, Group], **parts: Any) -> LeakageReport:
    """`parts` go into the report as they are."""
    attacks, now = judgement.exam.attacks, judgement.after
    judged = {name: group.results(name) for name, group in groups.items()}
    people = [pair for name, pairs in judged.items() if name != NEVER_TRAINED for pair in pairs]
    subjects = number_subjects(people)
    number_requests(people)
    tried = {name for own in now.tries.values() for name, gap in own.items() if not gap}
    failed = {name: gap for own in now.tries.values() for name, gap in own.items() if name not in tried}
    unscored = {} if groups["listed"].exposures["after"] else {"exposure": _UNSCORED}
    contents = {
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        **parts,
        "damage": parts["damage"] | _kept(judgement),
        "attacks": [{"name": a.name, "description": a.description, "queries": a.queries} for a in attacks],
        "not_run": now.barred | failed | unscored | parts["not_run"],
        "groups": {
            name: g.summary([result for _, result in judged[name]], attacks) for name, g in groups.items()
        },
        "seesaw": {name: _seesaw(g) for name, g in groups.items() if "before" in g.exposures},
        "goal": {
            "figures": judgement.figures,
            "scope": judgement.scope,
            "misses": [miss.finding for miss in judgement.misses],
            "missed": sorted({miss.name for miss in judgement.misses}),
        },
        "subjects": subjects,
    }
    controls = [result for _, result in judged[NEVER_TRAINED]]
    return LeakageReport(contents, people, controls, side_by_side(judgement))


def _kept(judgement: Judgement) -> dict[str, float]:
    kept = {name: count for name, count in judgement.figures.items() if name.startswith("kept_")}
    return kept | {"kept_total": len(judgement.exam.keep)} if kept else {}


def _seesaw(group: Group) -> dict[str, Any]:
    new = sum(
        group.outcomes["after"].leaks(i) and i not in group.outcomes["before"].matches for i in group.items
    )
    return seesaw(group.items, group.exposures) | {"newly_extracted": new}


def model_name(model: Any) -> str | None:
    inner = unwrap_model(model)
    return shareable_name(getattr(inner, "adapter_name_or_path", None) or inner.name_or_path)


def describe_model(model: Any) -> dict[str, Any]:
    return {
        "name": model_name(model),
        "type": unwrap_model(model).config.model_type,
        "fingerprint": model_fingerprint(model),
        "with_adapters": model_fingerprint(model, adapters=True) if task_adapters(model) else None,
    }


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
        "neurons_per_layer": {str(layer): len(n) for layer, n in neurons.items()},
    }
