"""An edit before the judge: while it is being fitted, and once it is made."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from hf_apneap.arguments import AuditArguments, PrivacyEditingArguments
from hf_apneap.config import PrivacyPatchConfig
from hf_apneap.editing.inputs import Datasets, OrdinaryText, Secrets
from hf_apneap.evaluation.attacks import every_attack, from_context
from hf_apneap.evaluation.backend import COPYING
from hf_apneap.evaluation.exam import Exam
from hf_apneap.evaluation.judge import Judgement, judge
from hf_apneap.evaluation.local import Local, parent_of
from hf_apneap.evaluation.luck import Luck
from hf_apneap.evaluation.verdict import Miss, over_budget, skipped_rows
from hf_apneap.methods.checks import unfinished_aims
from hf_apneap.methods.reference import Reference
from hf_apneap.metrics.perplexity import perplexity
from hf_apneap.modeling.edits import Edits
from hf_apneap.modeling.scoring import frozen
from hf_apneap.modeling.tokens import Encoder, Text
from hf_apneap.patch.attach import patch_set_aside
from hf_apneap.patch.patch import PrivacyPatch
from hf_apneap.patch.serving import silently_skipped
from hf_apneap.runtime.progress import Progress
from hf_apneap.runtime.workers import Workers


@dataclass(repr=False)
class Examiner:
    """A patch is judged as the real adapter, at the model's precision."""

    model: Any
    encoder: Encoder
    reference: Reference | None
    datasets: Datasets
    secrets: Secrets
    text: OrdinaryText
    args: PrivacyEditingArguments
    progress: Progress
    _latest: tuple[bytes, Local] | None = None
    _judged: tuple[Local, Judgement] | None = None

    @cached_property
    def before(self) -> Local:
        return self._backend(None, "Asking, before")

    @cached_property
    def luck(self) -> Luck:
        parent = (
            Local(self.reference.running, self.encoder)
            if self.reference
            else parent_of(self.model, self.encoder)
        )
        return Luck(self.secrets.listed, self.datasets.keep, parent)

    @cached_property
    def exam(self) -> Exam:
        """Plain text that the model was tuned on is not asked: it may know that by heart, and need not."""
        datasets, secrets = self.datasets, self.secrets
        held_out = [t for t in datasets.retain if str(t) in self.text.reported and not isinstance(t, str)]
        gaps = skipped_rows("listed", datasets.train.skipped)
        if left := self.reference and self.reference.unrewound:
            gaps.append(
                f"{len(left)} tuned weight(s), such as {left[0]}, cannot be rewound and may hold secrets. "
                "Leave the reference out, to edit with gated, or retrain."
            )
        return Exam(
            listed=secrets.listed,
            untested=secrets.untested,
            keep=secrets.keep,
            texts=datasets.eval or held_out or self._few,
            practised=not datasets.eval and bool(self.text.shown or not held_out),
            impersonal=datasets.retain if datasets.marked else (),
            attacks=every_attack(AuditArguments(), datasets.train),
            luck=self.luck,
            reply=self.args.reply,
            gaps=gaps,
            seed=self.args.seed,
        )

    def of_patch(self, patch: PrivacyPatch | None) -> Judgement:
        model = self._with(patch) if patch else self.before
        if self._judged is None or self._judged[0] is not model:
            skipped = (
                [Miss("unfinished", why) for why in silently_skipped(patch, self.model)] if patch else []
            )
            self._judged = model, self.of_model(model).adding(skipped, {})
        return self._judged[1]

    def of_model(self, model: Local) -> Judgement:
        """With the edit's budget. A rewind is meant to forget its training text, so only new text counts."""
        self.progress.say("Reading what the model says, before and after.")
        judgement, figures = judge(self.exam, model, self.before), dict[str, float]()
        for when, side in (("before", self.before), ("after", model)):
            with side.running() as running:
                figures[f"perplexity_{when}"] = perplexity(running, self.text.test, Workers())
        increase = figures["perplexity_increase"] = (
            figures["perplexity_after"] / figures["perplexity_before"] - 1
        )
        in_prompt = sum(reason == COPYING for _, reason in self.secrets.untested)
        figures |= {"unscored": len(self.secrets.untested) - in_prompt, "in_prompt": in_prompt}
        counts = self.datasets.eval or not self.reference
        return judgement.adding(
            over_budget(increase, self.args.max_perplexity_increase) if counts else [], figures
        )

    def misses(self, edits: Edits, *, config: PrivacyPatchConfig) -> list[Miss]:
        """For a fit to act on. It meets neither the held-out questions nor the attacks by name."""
        attacks, seed = from_context(AuditArguments()), self.args.seed + 1
        exam = replace(self.exam, texts=self._few, attacks=attacks, seed=seed)
        judgement = judge(
            exam, self._with(PrivacyPatch.from_edits(self.model, edits, config=config)), self.before
        )
        found = [m for m in judgement.misses if m.name not in ("left_out", "unfinished")] + unfinished_aims(
            judgement
        )
        # The processes must agree on another round, even if rounding has made their replies differ.
        items = self.secrets.listed + self.secrets.keep
        places = {item: place for place, item in enumerate(items)}
        agreed = Workers().from_main([(m.name, m.finding, [places[i] for i in m.items]) for m in found])
        return [Miss(name, finding, [items[place] for place in at]) for name, finding, at in agreed]

    @property
    def _few(self) -> list[Text]:
        """The retain text, if there was too little of it to hold any out."""
        return self.datasets.retain if self.text.own else []

    def _with(self, patch: PrivacyPatch) -> Local:
        digest = hashlib.sha256()
        for name, edit in patch.module_edits.items():
            digest.update(name.encode())
            for tensor in (edit.neurons, edit.read, edit.write, edit.bias):
                digest.update(b"" if tensor is None else tensor.numpy().tobytes())
        if self._latest is None or self._latest[0] != digest.digest():
            self._latest = digest.digest(), self._backend(patch, "Asking, after")
        return self._latest[1]

    def _backend(self, patch: PrivacyPatch | None, label: str) -> Local:
        running = partial(_wearing, self.model, patch)
        return Local(running, self.encoder, seed=self.args.seed, label=None if self.progress.quiet else label)


def eval_figures(judgement: Judgement) -> dict[str, float]:
    return {f"eval_{name}": float(value) for name, value in judgement.figures.items()}


@contextmanager
def _wearing(model: Any, patch: PrivacyPatch | None) -> Iterator[Any]:
    with patch_set_aside(model):
        if patch:
            patch.apply(model, check_base=False)
        with frozen(model):
            yield model
