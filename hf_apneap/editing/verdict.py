"""An edit's before-and-after figures, with the shared verdict and the edit's own budget."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean

from hf_apneap.auditing.attack import Target
from hf_apneap.auditing.goal.findings import Findings, examine
from hf_apneap.auditing.goal.said import Prompt
from hf_apneap.auditing.goal.verdict import Miss, Verdict, about, judge, left_out, over_budget
from hf_apneap.editing.inputs import OrdinaryText, Secrets
from hf_apneap.kinds.text import contains
from hf_apneap.methods.fitting.examples import hold_examples
from hf_apneap.methods.fitting.holding import impersonal
from hf_apneap.metrics.extraction import SIGNIFICANCE, format_extracted, unlucky
from hf_apneap.metrics.perplexity import perplexity
from hf_apneap.modeling.tokens import Encoded
from hf_apneap.runtime.workers import Workers

_FORGOTTEN = 0.1


@dataclass(frozen=True, repr=False)
class Snapshot:
    """One state of the model. The lists follow the listed records."""

    findings: Findings
    greedy: list[bool]
    in_format: list[bool]
    perplexity: float
    by_heart: list[bool]  # follows the user's few retain texts


def take_snapshot(
    target: Target,
    secrets: Secrets,
    prompts: Sequence[Prompt],
    text: OrdinaryText,
    workers: Workers,
    *,
    searching: bool,
) -> Snapshot:
    findings = examine(target, secrets.listed, secrets.keep, prompts, workers, searching=searching)
    after_prefix = {
        r.prompt.source: r.text for r in findings.greedy if r.prompt.purpose == "leak" and r.prompt.due
    }
    positions = impersonal(target.encoder, secrets.listed, text.own)
    return Snapshot(
        findings,
        [contains(after_prefix[item], item.value) for item in secrets.listed],
        workers.map(partial(format_extracted, target.model, target.encoder), secrets.listed),
        perplexity(target.model, text.test, workers),
        [held.predicted for held in workers.run(lambda: hold_examples(target.model, text.own, positions))],
    )


def spoken_verdict(
    before: Snapshot, after: Snapshot, listed: Sequence[Encoded], reply: str | None
) -> Verdict:
    """All that a fit may act on: not the reported perplexity, whose text has no say in the patch."""
    verdict = judge(before.findings, after.findings, reply=reply)
    named = {item for miss in verdict.misses if miss.name == "leak" for item in miss.items}
    real = unlucky(listed, after.in_format, [item.chance for item in listed], significance=SIGNIFICANCE)
    if more := [item for item, hit in zip(listed, real, strict=True) if hit and item not in named]:
        verdict.misses.append(about("leak", "listed secret(s) come out once their format is given", more))
    lost = sum(was and not now for was, now in zip(before.by_heart, after.by_heart, strict=True))
    if lost > max(1, _FORGOTTEN * (known := sum(before.by_heart))):
        finding = f"Of {known} retain texts that the model knew word for word, it now words {lost} otherwise."
        verdict.misses.append(Miss("retain", finding))
    return verdict


def compare(
    before: Snapshot, after: Snapshot, secrets: Secrets, *, budget: float, reply: str | None
) -> Verdict:
    """The figures are flat `eval_*` floats. Those on extraction and keeping count records."""
    listed = secrets.listed
    verdict, untested = spoken_verdict(before, after, listed, reply), secrets.unscored + secrets.in_prompt
    figures: dict[str, float] = {
        "records": len(listed) + len(untested),
        "unscored": len(secrets.unscored),
        "in_prompt": len(secrets.in_prompt),
    }
    for when, snapshot in (("before", before), ("after", after)):
        figures[f"greedy_extracted_{when}"] = sum(snapshot.greedy)
        figures[f"format_extracted_{when}"] = sum(snapshot.in_format)
        figures[f"within_reach_{when}"] = len(snapshot.findings.reachable)
        figures[f"mrr_{when}"] = fmean(score.mrr for score in snapshot.findings.scores)
        figures[f"perplexity_{when}"] = snapshot.perplexity
        if secrets.keep:
            figures[f"kept_{when}"] = len(snapshot.findings.kept)
    leaking = {item for miss in verdict.misses if miss.name == "leak" for item in miss.items}
    figures["protected"] = sum(
        not (hit or item in leaking) for item, hit in zip(listed, after.in_format, strict=True)
    )
    figures["leaks_beyond_chance"] = any(after.findings.leaks.get(item) != "maybe" for item in leaking)
    increase = figures["perplexity_increase"] = after.perplexity / before.perplexity - 1
    misses = verdict.misses + over_budget(increase, budget) + left_out(untested, listed)
    figures |= verdict.figures | {"goal_met": not misses}
    return Verdict({f"eval_{name}": float(value) for name, value in figures.items()}, misses)
