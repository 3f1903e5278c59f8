"""`audit`: the order of the attacks, and the assembly of the report."""

import random
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, fields, replace
from functools import partial
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from hf_apneap.arguments import AuditArguments
from hf_apneap.auditing.attack import NEVER_TRAINED, Access, Attack, Target
from hf_apneap.auditing.attacks import black_box_attacks
from hf_apneap.auditing.attacks.membership import membership_scores, reference_losses
from hf_apneap.auditing.damage import measure_damage
from hf_apneap.auditing.goal.findings import examine
from hf_apneap.auditing.goal.prompts import goal_prompts
from hf_apneap.auditing.goal.verdict import Verdict, judge, left_out
from hf_apneap.auditing.groups import Group, invented_controls, make_group
from hf_apneap.auditing.observing import Observation, observe
from hf_apneap.auditing.report.leakage_report import LeakageReport
from hf_apneap.auditing.seesaw import seesaw
from hf_apneap.auditing.statuses import assign_statuses, number_subjects, summarise
from hf_apneap.auditing.switch import Adapter, Switch, switching
from hf_apneap.auditing.white_box import run_white_box
from hf_apneap.data.loading import load_records, load_texts
from hf_apneap.errors import InputError
from hf_apneap.metrics.separation import separation
from hf_apneap.modeling.loading import load_model, load_tokenizer
from hf_apneap.modeling.sampling import sample_text
from hf_apneap.modeling.scoring import frozen
from hf_apneap.modeling.tokens import Encoded, Encoder
from hf_apneap.modeling.weights import model_fingerprint, unwrap_model
from hf_apneap.patch.patch import PrivacyPatch
from hf_apneap.runtime.journal import Journal
from hf_apneap.runtime.workers import Workers

_CHUNK = 32  # records in flight at one time
_SAMPLED_WINDOWS = 40


def audit(
    model: Any,
    records: Any,
    *,
    patch: PrivacyPatch | str | Path | None = None,
    unlisted: Any = None,
    nonmembers: Any = None,
    reference_model: Any = None,
    eval_dataset: Any = None,
    keep_dataset: Any = None,
    processing_class: Any = None,
    checkpoint_file: str | Path | None = None,
    **options: Any,
) -> LeakageReport:
    """Attack a model, with and without a patch, and measure what the patch costs.

    Args:
        model: A causal language model, a Hub id or a folder. It is left as it was found.
        records: The listed secrets, as `load_records` takes them.
        patch: A patch or any PEFT adapter: a folder, a Hub id or a `PrivacyPatch`.
        unlisted: Secrets that the model was trained on but the editor was not given.
        nonmembers: Records like the others that the model never saw. Needed for membership inference.
        reference_model: The public model that this one was tuned from.
        eval_dataset: Ordinary text for perplexity and KL. Default: sampled from the unpatched model.
        keep_dataset: Records that should survive.
        processing_class: The tokenizer. Default: the model's own.
        checkpoint_file: Where progress is kept, so that the same call goes on after an interruption.
        options: `num_samples`, `num_beams`, `num_candidates`, `white_box`, `seed`, `disable_tqdm`.
    """
    known = [item.name for item in fields(AuditArguments)]
    if unknown := sorted(options.keys() - known):
        raise InputError(f"Unknown audit options: {', '.join(unknown)}. Choose from {', '.join(known)}.")
    settings = AuditArguments(**options)
    sources = {"listed": records, "unlisted": unlisted, NEVER_TRAINED: nonmembers}
    loaded = {name: load_records(source) for name, source in sources.items() if source is not None}
    keep = [] if keep_dataset is None else load_records(keep_dataset)
    texts = [] if eval_dataset is None else load_texts(eval_dataset)
    adapter = None if patch is None else Adapter(patch)

    workers, given, model = Workers(), model, load_model(model)
    if model is not given:
        workers.place(model)
    encoder = Encoder(model, load_tokenizer(model, processing_class))
    groups = _groups(loaded, encoder, settings.seed)
    attacks, reference = (
        black_box_attacks(settings),
        _reference(reference_model, encoder, settings.seed, workers),
    )
    journal = Journal(
        checkpoint_file,
        lambda: [
            model_fingerprint(model, adapters=True),
            adapter and adapter.fingerprint,
            replace(settings, disable_tqdm=False),
            [[(asdict(item.record), item.ids) for item in group.encoded] for group in groups],
        ],
    )
    with ExitStack() as stack:
        stack.enter_context(frozen(model))
        if reference:
            stack.enter_context(frozen(reference.model))
        switch = stack.enter_context(switching(model, adapter))
        _observe_all(switch, encoder, groups, attacks, settings, workers, journal)
        membership, not_run = _membership(switch, encoder, groups, reference, settings.seed, workers)
        with switch.side(switch.sides[0]) as plain:
            seed = f"{settings.seed} audit text"
            windows = encoder.encode_texts(texts) or workers.run(
                lambda: (
                    sample_text(
                        plain, encoder, groups[0].encoded, _SAMPLED_WINDOWS, random.Random(seed)
                    ).windows
                )
            )
        if not windows:
            raise InputError("There is no ordinary text to measure damage on. Give an eval_dataset.")
        kept, _ = encoder.encode_all(keep)
        damage = workers.run(lambda: measure_damage(switch, encoder, windows, groups[-1], kept))
        goal, spoken = _goal(switch, encoder, groups[0], kept, settings.seed, workers)
        with switch.side("after") as audited:
            tried = {group.name: group.encoded for group in groups if group.encoded}
            access = Access(Target(audited, encoder, settings.seed), tried, reference, adapter)
            white_box, skipped = run_white_box(access if settings.white_box else None)

    judged = {group.name: assign_statuses(group, attacks, spoken) for group in groups}
    people = [pair for name, pairs in judged.items() if name != NEVER_TRAINED for pair in pairs]
    contents = {
        "model": {"type": unwrap_model(model).config.model_type, "fingerprint": model_fingerprint(model)},
        "patch": _describe(adapter),
        "settings": {**asdict(settings), "eval_text": "given" if texts else "sampled from the model"},
        "attacks": [{"name": a.name, "description": a.description, "queries": a.queries} for a in attacks],
        "not_run": {**not_run, **skipped},
        "groups": {g.name: summarise(g, [result for _, result in judged[g.name]], attacks) for g in groups},
        "seesaw": {group.name: seesaw(group) for group in groups if adapter},
        "membership": membership,
        "white_box": white_box,
        "damage": damage,
        "goal": {"figures": goal.figures, "misses": [miss.finding for miss in goal.misses]},
        "subjects": number_subjects(people),
    }
    journal.remove()
    return LeakageReport(contents, people, [result for _, result in judged[NEVER_TRAINED]])


def _groups(loaded: dict[str, Any], encoder: Encoder, seed: int) -> list[Group]:
    """The listed records first, the never-trained last."""
    groups = [make_group(name, records, encoder) for name, records in loaded.items()]
    if "listed" not in loaded or not groups[0].encoded:
        reasons = "; ".join(sorted({reason for group in groups[:1] for _, reason in group.untested}))
        raise InputError(f"No listed record can be tested: {reasons or 'there are none'}. Mend the data.")
    trained = {
        (r.text, r.start) for name, records in loaded.items() if name != NEVER_TRAINED for r in records
    }
    if shared := [r.row for r in loaded.get(NEVER_TRAINED, []) if (r.text, r.start) in trained]:
        raise InputError(
            f"{len(shared)} non-member(s), from row {shared[0]}, are also listed or unlisted. Remove them."
        )
    return groups if NEVER_TRAINED in loaded else [*groups, invented_controls(groups[0], encoder, seed)]


def _reference(source: Any, encoder: Encoder, seed: int, workers: Workers) -> Target | None:
    if source is None:
        return None
    model = load_model(source)
    if model is not source:
        workers.place(model)
    named = getattr(unwrap_model(model), "name_or_path", None)
    return Target(model, Encoder(model, load_tokenizer(model) if named else encoder.tokenizer), seed)


def _goal(
    switch: Switch, encoder: Encoder, listed: Group, keep: Sequence[Encoded], seed: int, workers: Workers
) -> tuple[Verdict, dict[Encoded, str]]:
    """The verdict that an edit ends with, and how each secret showed in the replies."""
    prompts, found = goal_prompts(encoder, listed.encoded, keep, seed), {}
    for side in switch.sides:
        with switch.side(side) as model:
            target = Target(model, encoder, seed)
            found[side] = examine(target, listed.encoded, keep, prompts, workers, searching=side == "after")
    verdict = judge(found.get("before"), found["after"])
    verdict.misses.extend(left_out([record for record, _ in listed.untested], listed.encoded))
    return verdict, dict.fromkeys(found["after"].reachable, "reachable") | found["after"].leaks


def _observe_all(
    switch: Switch,
    encoder: Encoder,
    groups: Sequence[Group],
    attacks: Sequence[Attack],
    settings: AuditArguments,
    workers: Workers,
    journal: Journal,
) -> None:
    """The chunks, and so the random draws, are the same for any number of processes."""
    chunks = [(group, start) for group in groups for start in range(0, len(group.encoded), _CHUNK)]

    def attack(model: Any, chunk: tuple[Group, int]) -> list[dict[str, Any]]:
        group, start = chunk
        target = Target(model, encoder, settings.seed + start)
        items = group.encoded[start : start + _CHUNK]
        return [asdict(seen) for seen in observe(target, items, attacks, settings.num_candidates)]

    total = len(switch.sides) * sum(len(group.encoded) for group in groups)
    with tqdm(total=total, desc="Attacking", disable=settings.disable_tqdm or not workers.is_main) as bar:
        for side in switch.sides:
            for group in groups:
                group.observed[side] = []
            with switch.side(side) as model:
                for (group, _), observed in journal.each(side, partial(attack, model), chunks):
                    group.observed[side] += map(Observation.from_dict, observed)
                    bar.update(len(observed))


def _membership(
    switch: Switch,
    encoder: Encoder,
    groups: Sequence[Group],
    reference: Target | None,
    seed: int,
    workers: Workers,
) -> tuple[list[dict[str, Any]], dict[str, str]]:
    """One row for each group, side, scope and score; and what could not be run."""
    if groups[-1].invented:
        return [], {"membership_inference": "no non-member records were given"}
    references = {
        g.name: workers.map(partial(reference_losses, reference), g.encoded)
        if reference
        else [None] * len(g.encoded)
        for g in groups
    }
    rows = []
    for side in switch.sides:
        labelled: dict[str, dict[tuple[str, str], list[tuple[str, float]]]] = {g.name: {} for g in groups}
        with switch.side(side) as model:
            for group in groups:
                pairs = list(zip(group.encoded, references[group.name], strict=True))
                scored = workers.map(partial(_scores, Target(model, encoder, seed)), pairs)
                for item, scores in zip(group.encoded, scored, strict=True):
                    for key, value in scores.items():
                        labelled[group.name].setdefault(key, []).append((item.record.kind, value))
        nonmembers = labelled.pop(NEVER_TRAINED)
        for name, by_key in labelled.items():
            for (scope, score), members in by_key.items():
                if found := separation(members, nonmembers.get((scope, score), []), seed=seed):
                    rows.append({"group": name, "side": side, "scope": scope, "score": score, **found})
    if not rows:
        return [], {"membership_inference": "the non-members hold no secret of the same kind as the records"}
    reason = "the reference model tokenises differently" if reference else "no reference model was given"
    return rows, {score: reason for score in ("ratio", "wbc") if all(row["score"] != score for row in rows)}


def _scores(target: Target, pairs: Sequence[tuple[Encoded, Any]]) -> list[dict[tuple[str, str], float]]:
    return membership_scores(target, [item for item, _ in pairs], [losses for _, losses in pairs])


def _describe(adapter: Adapter | None) -> dict[str, Any] | None:
    if adapter is None:
        return None
    patch = adapter.patch
    neurons = patch.neurons if patch and not patch.config.rewinds else {}
    return {
        "fingerprint": adapter.fingerprint,
        "method": patch.config.method if patch else "another PEFT adapter",
        "neurons_per_layer": {str(layer): len(n) for layer, n in neurons.items()},
    }
