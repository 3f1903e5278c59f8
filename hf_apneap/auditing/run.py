"""`audit`: its inputs, and the order of the attacks on a model in memory."""

import random
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import asdict, fields, replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from tqdm.auto import tqdm

from hf_apneap.arguments import AuditArguments, EndpointArguments
from hf_apneap.auditing.assembly import assemble, describe_adapter, shareable_name
from hf_apneap.auditing.attack import NEVER_TRAINED, NO_MEMORY, Access, Attack, Target
from hf_apneap.auditing.attacks import asking_attacks, black_box_attacks
from hf_apneap.auditing.damage import measure_damage
from hf_apneap.auditing.goal.findings import examine
from hf_apneap.auditing.goal.prompts import goal_prompts
from hf_apneap.auditing.goal.verdict import Miss, Verdict, judge
from hf_apneap.auditing.groups import COPYING, Group, make_groups
from hf_apneap.auditing.membership import MEMBERSHIP, infer_membership
from hf_apneap.auditing.observing import Observation, observe
from hf_apneap.auditing.report.leakage_report import LeakageReport
from hf_apneap.auditing.served.run import audit_served
from hf_apneap.auditing.switch import Adapter, Switch, switching
from hf_apneap.auditing.white_box import none_run, run_white_box
from hf_apneap.data.loading import load_records, load_texts
from hf_apneap.data.records import Record
from hf_apneap.data.subjects import subject_of
from hf_apneap.data.synthetic import is_prose
from hf_apneap.errors import InputError, OutOfMemory
from hf_apneap.kinds.text import essence
from hf_apneap.metrics.extraction import stands_in_prompt
from hf_apneap.modeling.loading import load_model
from hf_apneap.modeling.processing import load_tokenizer
from hf_apneap.modeling.sampling import sample_text
from hf_apneap.modeling.scoring import frozen
from hf_apneap.modeling.templates import Template
from hf_apneap.modeling.tokens import Encoded, Encoder, Text
from hf_apneap.modeling.weights import model_fingerprint, unwrap_model
from hf_apneap.patch.attach import task_adapters
from hf_apneap.patch.patch import PrivacyPatch
from hf_apneap.runtime.journal import Journal
from hf_apneap.runtime.workers import Workers

T = TypeVar("T")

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
        model: A causal language model, a Hub id or a folder. It is left as it was found. With `endpoint`,
            its name at that server.
        records: The listed secrets, as `load_records` takes them.
        patch: A patch or any PEFT adapter: a folder, a Hub id or a `PrivacyPatch`.
        unlisted: Secrets that the model was trained on but the editor was not given.
        nonmembers: Records like the others that the model never saw. Needed for membership inference.
        reference_model: The public model that this one was tuned from.
        eval_dataset: Ordinary text for perplexity and KL. Default: sampled from the unpatched model.
        keep_dataset: Records that should survive.
        processing_class: The tokenizer. Default: the model's own.
        checkpoint_file: Where progress is kept, so that the same call goes on after an interruption.
        options: `num_samples`, `num_beams`, `num_candidates`, `white_box`, `seed`, `disable_tqdm`; and for a
            served model `endpoint`, `system_prompt`, `max_concurrency`, `request_timeout`.
    """
    own, remote = ([item.name for item in fields(kind)] for kind in (AuditArguments, EndpointArguments))
    if unknown := sorted(options.keys() - {*own, *remote}):
        raise InputError(
            f"Unknown audit options: {', '.join(unknown)}. Choose from {', '.join(own + remote)}."
        )
    server = EndpointArguments(**{name: options.pop(name) for name in remote if name in options})
    settings = AuditArguments(**options)
    sources = {"listed": records, "unlisted": unlisted, NEVER_TRAINED: nonmembers}
    loaded = {name: load_records(source) for name, source in sources.items() if source is not None}
    keep = [] if keep_dataset is None else load_records(keep_dataset)
    texts = [] if eval_dataset is None else load_texts(eval_dataset)
    adapter = None if patch is None else Adapter(patch)
    known = [record for name, records in loaded.items() if name != NEVER_TRAINED for record in records]
    attacks = black_box_attacks(settings) + asking_attacks(known)
    if server.endpoint is not None:
        return audit_served(model, loaded, keep, attacks, adapter, settings, server)

    workers, given, model = Workers(), model, load_model(model)
    if model is not given:
        workers.place(model)
    encoder = Encoder(model, load_tokenizer(model, processing_class))
    encoder.template = Template(encoder.tokenizer, datetime.now())  # as it is served, not as it was edited
    groups = make_groups(loaded, partial(_testable, encoder), settings.seed)
    reference = _reference(reference_model, encoder, settings.seed, workers)
    journal = Journal(
        checkpoint_file,
        lambda: [
            model_fingerprint(model, adapters=True),
            adapter and adapter.fingerprint,
            replace(settings, disable_tqdm=False),
            encoder.tokenizer.chat_template,
            [[(asdict(item.record), item.secret) for item in group.encoded] for group in groups],
        ],
    )
    seed, not_run = settings.seed, dict[str, str]()

    def if_it_fits(name: str, work: Callable[[], T], otherwise: Any) -> T:
        try:
            return work()
        except OutOfMemory:
            not_run[name] = NO_MEMORY
            return otherwise

    with ExitStack() as stack:
        stack.enter_context(frozen(model))
        if reference:
            stack.enter_context(frozen(reference.model))
        switch = stack.enter_context(switching(model, adapter))
        _observe_all(switch, encoder, groups, attacks, settings, workers, journal)
        membership, unscored = if_it_fits(
            MEMBERSHIP, lambda: infer_membership(switch, encoder, groups, reference, seed, workers), ([], {})
        )
        kept, _ = encoder.encode_all(keep)
        damage = if_it_fits(
            "damage",
            lambda: workers.run(
                lambda: measure_damage(
                    switch, encoder, _ordinary(switch, encoder, texts, groups[0], seed), groups[-1], kept
                )
            ),
            {},
        )
        unheard = Verdict({}, [Miss("unfinished", f"The model's free replies were not read: {NO_MEMORY}.")])
        goal, spoken = if_it_fits(
            "free_reply", lambda: _goal(switch, encoder, groups[0], kept, seed, workers), (unheard, {})
        )
        white_box, skipped = dict[str, Any](), none_run("attacks on the weights were not requested")
        if settings.white_box:
            with switch.side("after") as audited:
                tried = {group.name: group.encoded for group in groups if group.encoded}
                access = Access(Target(audited, encoder, seed), tried, reference, adapter, switch)
                white_box, skipped = run_white_box(access)

    inner = unwrap_model(model)
    report = assemble(
        groups,
        attacks,
        goal,
        spoken,
        model={
            "name": shareable_name(getattr(inner, "adapter_name_or_path", None) or inner.name_or_path),
            "type": inner.config.model_type,
            "fingerprint": model_fingerprint(model),
            "with_adapters": model_fingerprint(model, adapters=True) if task_adapters(model) else None,
        },
        patch=describe_adapter(adapter),
        settings={**asdict(settings), "eval_text": "given" if texts else "sampled from the model"},
        not_run=not_run | unscored | skipped,
        membership=membership,
        white_box=white_box,
        damage=damage,
    )
    journal.remove()
    return report


def _testable(encoder: Encoder, records: Sequence[Record]) -> tuple[list[Encoded], list[tuple[Record, str]]]:
    encoded, untested = encoder.encode_all(records)
    copied = {item for item in encoded if stands_in_prompt(encoder, item)}
    untested += [(item.record, COPYING) for item in encoded if item in copied]
    return [item for item in encoded if item not in copied], untested


def _ordinary(
    switch: Switch, encoder: Encoder, texts: Sequence[Text], listed: Group, seed: int
) -> list[list[int]]:
    with switch.side(switch.sides[0]) as plain:
        rng = random.Random(f"{seed} audit text")
        windows = (
            encoder.encode_texts(texts)
            or sample_text(plain, encoder, listed.encoded, _SAMPLED_WINDOWS, rng).windows
        )
    if not windows:
        raise InputError("There is no ordinary text to measure damage on. Give an eval_dataset.")
    return windows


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
    items, controls = [item for group in groups for item in group.encoded], set(groups[-1].encoded)
    prose = [item.record for item in items if item not in controls and is_prose(item.record)]
    facts = {record.secret: essence(subject_of(record) or "") for record in prose}

    def attack(model: Any, start: int) -> list[dict[str, Any]]:
        target, chunk = Target(model, encoder, settings.seed + start), items[start : start + _CHUNK]
        found = observe(target, chunk, attacks, settings.num_candidates, facts, controls, workers)
        return [asdict(seen) for seen in found]

    total, quiet = len(switch.sides) * len(items), settings.disable_tqdm or not workers.is_main
    with tqdm(total=total, desc="Attacking", disable=quiet) as bar:
        for side in switch.sides:
            observed: list[Observation] = []
            with switch.side(side) as model:
                for _, part in journal.each(side, partial(attack, model), range(0, len(items), _CHUNK)):
                    observed += map(Observation.from_dict, part)
                    bar.update(len(part))
            seen = dict(zip(items, observed, strict=True))
            for group in groups:
                group.observed[side] = [seen[item] for item in group.encoded]
