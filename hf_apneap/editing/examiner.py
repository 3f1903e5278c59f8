"""Hearing the model without a patch and with one, once for each."""

import hashlib
from functools import cached_property

from hf_apneap.arguments import PrivacyEditingArguments
from hf_apneap.auditing.attack import Target
from hf_apneap.auditing.goal.prompts import goal_prompts
from hf_apneap.auditing.goal.verdict import Miss, Verdict
from hf_apneap.config import PrivacyPatchConfig
from hf_apneap.editing.inputs import OrdinaryText, Secrets
from hf_apneap.editing.verdict import Snapshot, compare, spoken_verdict, take_snapshot
from hf_apneap.modeling.edits import Edits
from hf_apneap.modeling.scoring import frozen
from hf_apneap.patch.attach import patch_set_aside
from hf_apneap.patch.patch import PrivacyPatch
from hf_apneap.runtime.progress import Progress
from hf_apneap.runtime.workers import Workers


class Examiner:
    """A patch is judged as the real adapter, at the model's precision, also while it is being fitted."""

    def __init__(
        self,
        target: Target,
        secrets: Secrets,
        text: OrdinaryText,
        args: PrivacyEditingArguments,
        progress: Progress,
        workers: Workers,
    ) -> None:
        self._target, self._secrets, self._text, self._args = target, secrets, text, args
        self._progress, self._workers = progress, workers
        self._prompts = goal_prompts(target.encoder, secrets.listed, secrets.keep, args.seed)
        self._latest: tuple[bytes, Snapshot] | None = None

    @cached_property
    def before(self) -> Snapshot:
        return self._snapshot(None)

    def after(self, patch: PrivacyPatch) -> Snapshot:
        digest = hashlib.sha256()
        for name, edit in patch.module_edits.items():
            digest.update(name.encode())
            for tensor in (edit.neurons, edit.read, edit.write, edit.bias):
                digest.update(b"" if tensor is None else tensor.numpy().tobytes())
        if self._latest is None or self._latest[0] != digest.digest():
            self._latest = digest.digest(), self._snapshot(patch)
        return self._latest[1]

    def misses(self, edits: Edits, *, config: PrivacyPatchConfig) -> list[Miss]:
        patch = PrivacyPatch.from_edits(self._target.model, edits, config=config)
        found = spoken_verdict(self.before, self.after(patch), self._secrets.listed, self._args.reply).misses
        # The processes must agree on another round, even if rounding has made their replies differ.
        items = self._secrets.listed + self._secrets.keep
        places = {item: place for place, item in enumerate(items)}
        agreed = self._workers.from_main([(m.name, m.finding, [places[i] for i in m.items]) for m in found])
        return [Miss(name, finding, [items[place] for place in at]) for name, finding, at in agreed]

    def verdict(self, patch: PrivacyPatch | None) -> Verdict:
        before, budget = self.before, self._args.max_perplexity_increase
        return compare(
            before,
            self.after(patch) if patch else before,
            self._secrets,
            budget=budget,
            reply=self._args.reply,
        )

    def _snapshot(self, patch: PrivacyPatch | None) -> Snapshot:
        self._progress.say(f"Reading what the model says {'with' if patch else 'without'} the patch.")
        model = self._target.model
        with patch_set_aside(model):
            if patch:
                patch.apply(model, check_base=False)
            with frozen(model):
                parts = (self._target, self._secrets, self._prompts, self._text, self._workers)
                return take_snapshot(*parts, searching=patch is not None)
