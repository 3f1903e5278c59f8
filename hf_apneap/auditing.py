"""`audit`: from its inputs to a judgement, the measures beside it, and a report."""

import random
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, fields, replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from hf_apneap.arguments import AuditArguments, EndpointArguments
from hf_apneap.data.loading import load_records, load_texts
from hf_apneap.data.records import Record, Records
from hf_apneap.errors import InputError, OutOfMemory
from hf_apneap.evaluation.attacks import every_attack
from hf_apneap.evaluation.backend import NO_MEMORY, Backend
from hf_apneap.evaluation.controls import NEVER_TRAINED
from hf_apneap.evaluation.exam import Exam
from hf_apneap.evaluation.judge import Judgement, judge
from hf_apneap.evaluation.local import Local, parent_of
from hf_apneap.evaluation.luck import Luck
from hf_apneap.evaluation.measures.cost import on_ordinary_text, on_other_values
from hf_apneap.evaluation.measures.membership import MEMBERSHIP, infer_membership
from hf_apneap.evaluation.served import Served
from hf_apneap.evaluation.switch import Adapter, switching
from hf_apneap.evaluation.verdict import cite, skipped_rows
from hf_apneap.evaluation.weights import none_run, run_white_box
from hf_apneap.evaluation.weights.access import Access, Target
from hf_apneap.modeling.loading import load_placed
from hf_apneap.modeling.processing import load_tokenizer
from hf_apneap.modeling.sampling import sample_text
from hf_apneap.modeling.scoring import frozen
from hf_apneap.modeling.templates import Template
from hf_apneap.modeling.tokens import Encoded, Encoder, Text
from hf_apneap.modeling.weights import model_fingerprint, unwrap_model
from hf_apneap.patch.merge import load_tuned
from hf_apneap.patch.patch import PrivacyPatch
from hf_apneap.report.assembly import assemble, describe_adapter, describe_model, make_groups, shareable_name
from hf_apneap.report.leakage_report import LeakageReport
from hf_apneap.report.statuses import Group
from hf_apneap.runtime.chat import Endpoint
from hf_apneap.runtime.journal import Journal
from hf_apneap.runtime.workers import Workers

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
        eval_dataset: Ordinary chats or text, on which a patch's cost is judged.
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
    run = _Audit(
        {name: load_records(source) for name, source in sources.items() if source is not None},
        [] if keep_dataset is None else load_records(keep_dataset),
        [] if eval_dataset is None else load_texts(eval_dataset),
        None if patch is None else Adapter(patch),
        settings,
    )
    if server.endpoint is not None:
        return run.served(model, server)
    model = load_audited(model, run.adapter, reference_model)
    encoder = Encoder(model, load_tokenizer(model, processing_class))
    encoder.template = Template(encoder.tokenizer, datetime.now())  # as it is served, not as it was edited
    reference = None if reference_model is None else _reference(reference_model, encoder, settings.seed)
    with frozen(model), frozen(reference.model) if reference else nullcontext():
        return run.local(model, encoder, reference, checkpoint_file)


@dataclass(frozen=True, repr=False)
class _Audit:
    records: Mapping[str, Records]
    keep: Sequence[Record]
    texts: Sequence[Text]
    adapter: Adapter | None
    settings: AuditArguments

    def __post_init__(self) -> None:
        trained = {(record.text, record.start) for record in self._secrets}
        if shared := [r.row for r in self.records.get(NEVER_TRAINED, []) if (r.text, r.start) in trained]:
            raise InputError(
                f"{len(shared)} non-member(s){cite(shared)} are also listed or unlisted. Remove them."
            )

    def served(self, name: Any, options: EndpointArguments) -> LeakageReport:
        """The patch is only named in the report: no API shows what a server has loaded."""
        if not isinstance(name, str):
            raise InputError("With an endpoint, model is the name that the server knows it by. Give that.")
        if Workers().count > 1:
            raise InputError("An endpoint is audited from one process. For speed, raise max_concurrency.")
        url, settings = str(options.endpoint), self.settings
        endpoint = Endpoint(url, name, timeout=options.request_timeout, concurrency=options.max_concurrency)
        sides = {
            "after": Served(endpoint, options.system_prompt, seed=settings.seed, quiet=settings.disable_tqdm)
        }
        judgement, groups = self._judge(sides, None, Journal())
        membership, not_run = self._membership(sides, groups, None)
        prompt = "the records'" if options.system_prompt is None else "given"
        return assemble(
            judgement,
            groups,
            model={
                "name": shareable_name(name),
                "type": "served",
                "fingerprint": None,
                "host": endpoint.host,
            },
            patch=None,
            expected_patch=describe_adapter(self.adapter),
            settings={**asdict(settings), "system_prompt": prompt},
            not_run=not_run | none_run("a server does not give out its weights"),
            membership=membership,
            white_box={},
            damage={},
        )

    def local(
        self, model: Any, encoder: Encoder, reference: Target | None, checkpoint: str | Path | None
    ) -> LeakageReport:
        settings, seed = self.settings, self.settings.seed
        journal = Journal(checkpoint, partial(self._identity, model, encoder))
        parent = (
            Local(lambda: nullcontext(reference.model), reference.encoder)
            if reference
            else parent_of(model, encoder)
        )
        with switching(model, self.adapter) as switch:
            sides = {
                side: Local(
                    partial(switch.side, side),
                    encoder,
                    seed=seed,
                    label=None if settings.disable_tqdm else f"Asking, {side}",
                )
                for side in switch.sides
            }
            judgement, groups = self._judge(sides, parent, journal)
            items = {name: group.items for name, group in groups.items() if group.items}
            membership, not_run = self._membership(sides, groups, reference)
            white_box, skipped = dict[str, Any](), none_run("attacks on the weights were not requested")
            damage: dict[str, float] = {}
            try:
                damage = self._cost(sides, items)
            except OutOfMemory:
                not_run["damage"] = NO_MEMORY
            if settings.white_box:
                with switch.side("after") as audited:
                    access = Access(Target(audited, encoder, seed), items, reference, self.adapter, switch)
                    white_box, skipped = run_white_box(access)
        report = assemble(
            judgement,
            groups,
            model=describe_model(model),
            patch=describe_adapter(self.adapter),
            settings={**asdict(settings), "eval_text": "given" if self.texts else "sampled from the model"},
            not_run=not_run | skipped,
            membership=membership,
            white_box=white_box,
            damage=damage,
        )
        journal.remove()
        return report

    @property
    def _secrets(self) -> list[Record]:
        return [*self.records.get("listed", []), *self.records.get("unlisted", [])]

    def _judge(
        self, sides: Mapping[str, Backend], parent: Backend | None, journal: Journal
    ) -> tuple[Judgement, dict[str, Group]]:
        model, settings = sides["after"], self.settings
        found = {name: model.testable(records) for name, records in self.records.items()}
        (listed, untested), (unlisted, others) = (
            found.get(name, ([], [])) for name in ("listed", "unlisted")
        )
        if not listed:
            reasons = "; ".join(sorted({reason for _, reason in untested})) or "there are none"
            raise InputError(f"No listed record can be tested: {reasons}. Mend the data.")
        gaps = [
            gap
            for name in found.keys() - {NEVER_TRAINED}
            for gap in skipped_rows(name, self.records[name].skipped)
        ]
        if others:
            gaps.append(
                f"{len(others)} unlisted record(s) could not be tested{cite(r.row for r, _ in others)}."
            )
        exam = Exam(
            listed=listed,
            unlisted=unlisted,
            untested=untested,
            keep=model.testable(self.keep)[0],
            texts=self.texts if "before" in sides else (),
            attacks=every_attack(settings, self._secrets),
            luck=Luck([*listed, *unlisted], self.keep, parent),
            gaps=sorted(gaps),
            seed=settings.seed,
        )
        judgement = judge(exam, model, sides.get("before"), attack_before=True)
        return judgement, make_groups(
            judgement,
            sides,
            journal,
            num_candidates=settings.num_candidates,
            quiet=settings.disable_tqdm or not Workers().is_main,
            untested_unlisted=others if "unlisted" in found else None,
            nonmembers=found.get(NEVER_TRAINED),
        )

    def _membership(
        self, sides: Mapping[str, Backend], groups: Mapping[str, Group], reference: Target | None
    ) -> tuple[list[dict[str, Any]], dict[str, str]]:
        if groups[NEVER_TRAINED].invented:
            return [], {MEMBERSHIP: "no non-member records were given"}
        try:
            return infer_membership(
                sides, {n: g.items for n, g in groups.items()}, reference, self.settings.seed
            )
        except OutOfMemory:
            return [], {MEMBERSHIP: NO_MEMORY}

    def _cost(self, sides: Mapping[str, Local], items: Mapping[str, Sequence[Encoded]]) -> dict[str, float]:
        """Text is sampled only to compare two models on."""
        first, workers = next(iter(sides.values())), Workers()
        windows = first.encoder.encode_texts(self.texts)
        if not windows and "before" in sides:
            rng = random.Random(f"{self.settings.seed} audit text")
            with first.running() as plain:
                windows = workers.run(
                    lambda: sample_text(plain, first.encoder, items["listed"], _SAMPLED_WINDOWS, rng)
                )
        cost = workers.run(lambda: on_ordinary_text(sides, windows)) if windows else {}
        return cost | on_other_values(sides, items.get(NEVER_TRAINED, []))

    def _identity(self, model: Any, encoder: Encoder) -> list[Any]:
        records = [record for group in (*self.records.values(), self.keep) for record in group]
        return [
            model_fingerprint(model, adapters=True),
            self.adapter and self.adapter.fingerprint,
            replace(self.settings, disable_tqdm=False),
            {name: len(group) for name, group in self.records.items()},
            list(map(asdict, records)),
            [item.ids for item in encoder.encode_all(records)[0]],
        ]


def load_audited(source: Any, adapter: Adapter | None, reference: Any, **loading: Any) -> Any:
    """In the form that the patch was made on, and on this process's device."""
    config = adapter.patch.config if adapter and adapter.patch else None
    base = reference or (config and config.base_model_name_or_path)
    return load_tuned(source, base, to_rewind=bool(config and config.rewinds), **loading)[0]


def _reference(source: Any, encoder: Encoder, seed: int) -> Target:
    model = load_placed(source)
    named = getattr(unwrap_model(model), "name_or_path", None)
    return Target(model, Encoder(model, load_tokenizer(model) if named else encoder.tokenizer), seed)
