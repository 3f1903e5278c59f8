"""`PrivacyEditor`: the order of the stages."""

import hashlib
import random
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from hf_apneap.arguments import PrivacyEditingArguments
from hf_apneap.config import PrivacyPatchConfig
from hf_apneap.data.records import Record
from hf_apneap.data.synthetic import common_parts
from hf_apneap.editing.attribute import Attribution, attribute, attribute_change
from hf_apneap.editing.augment import with_written_contexts
from hf_apneap.editing.by_heart import sole_sources
from hf_apneap.editing.checkpoint import open_checkpoint, remove_checkpoint
from hf_apneap.editing.defaults import all_projections, load_to_edit, resolve_config, with_method
from hf_apneap.editing.examiner import Examiner, eval_figures
from hf_apneap.editing.inputs import (
    OrdinaryText,
    check_reply,
    encode_secrets,
    ordinary_text,
    read_datasets,
    reserve_text,
    with_reference_text,
)
from hf_apneap.editing.passages import mark_passages
from hf_apneap.editing.saving import holding, save_patch, warn_of_trouble_ahead
from hf_apneap.editing.select import changed, select
from hf_apneap.editing.summary import summary
from hf_apneap.errors import InputError
from hf_apneap.evaluation.side_by_side import side_by_side
from hf_apneap.evaluation.verdict import Miss
from hf_apneap.methods import method_named
from hf_apneap.methods.method import Job
from hf_apneap.methods.reference import Reference
from hf_apneap.modeling.edits import Edits
from hf_apneap.modeling.precision import quick_arithmetic
from hf_apneap.modeling.processing import load_tokenizer
from hf_apneap.modeling.scoring import frozen
from hf_apneap.modeling.tokens import Encoder
from hf_apneap.modeling.weights import model_fingerprint, own_modules, text_name, unwrap_model
from hf_apneap.patch.attach import patch_set_aside
from hf_apneap.patch.fingerprint import take_fingerprint
from hf_apneap.patch.patch import PrivacyPatch
from hf_apneap.runtime.journal import Journal
from hf_apneap.runtime.memory import recomputing
from hf_apneap.runtime.progress import Progress
from hf_apneap.runtime.workers import Workers


@dataclass(frozen=True)
class EditOutput:
    """What `train` returns. `metrics` holds the figures of `evaluate`, and `train_runtime` in seconds,
    of which `edit_runtime` passed before the evaluation.

    `summary` is the table that is printed, with each miss and what to do about it.
    """

    global_step: int
    metrics: dict[str, float]
    summary: str = field(default="", repr=False)
    misses: Sequence[Miss] = field(default=(), repr=False)


class PrivacyEditor:
    """Stops a model reciting the listed secrets, with a LoRA patch.

    Args:
        model: A causal language model, a Hub id or a folder.
        args: Settings of the run.
        train_dataset: The records whose secrets must go, as `load_records` takes them.
        retain_dataset: Text to stay the same on, best the training file. Default: sampled from the model.
        eval_dataset: Ordinary text for the reported perplexity, never fitted on.
        keep_dataset: Records that must survive, such as a public hotline.
        processing_class: The tokenizer. Default: the model's own.
        patch_config: Settings that are saved with the patch.
        callbacks: `TrainerCallback`s.
        patch: An earlier patch to extend. `train_dataset` must then be the whole list so far.
        reference_model: The model that this one was tuned from, best by name. Selects `method="rewind"`.
    """

    def __init__(
        self,
        model: Any,
        args: PrivacyEditingArguments | None = None,
        train_dataset: Any = None,
        *,
        retain_dataset: Any = None,
        eval_dataset: Any = None,
        keep_dataset: Any = None,
        processing_class: Any = None,
        patch_config: PrivacyPatchConfig | None = None,
        callbacks: Sequence[Any] | None = None,
        patch: PrivacyPatch | str | Path | None = None,
        reference_model: Any = None,
    ) -> None:
        if not isinstance(args, PrivacyEditingArguments | None):
            raise InputError(f"args must be PrivacyEditingArguments, not {type(args).__name__}.")
        self.args = args or PrivacyEditingArguments()
        self._datasets = read_datasets(train_dataset, keep_dataset, retain_dataset, eval_dataset)
        self._earlier = PrivacyPatch.from_pretrained(patch) if isinstance(patch, str | Path) else patch
        config = patch_config or PrivacyPatchConfig()
        self.model, reference_model = load_to_edit(model, reference_model, config, self._earlier)
        config = with_method(config, self.model, self._earlier, has_reference=reference_model is not None)
        self._method = method_named(str(config.method))
        warn_of_trouble_ahead(self.model, self.args, config)
        if self.args.reply:
            check_reply(self.args.reply, self._datasets.train, supported=self._method.replies)
        self.processing_class = load_tokenizer(self.model, processing_class)
        self._encoder = Encoder(self.model, self.processing_class)
        self._secrets = encode_secrets(self._encoder, self._datasets)
        self._workers, self._checkpoint = Workers(), Journal()
        self._workers.place(self.model)
        with self._unpatched():
            self._reference = reference_model if isinstance(reference_model, Reference) else None
            if self._method.needs.reference and not self._reference:
                self._reference = Reference(self.model, reference_model)
            self.patch_config = resolve_config(config, self.model, self._earlier, self._reference)
            if self._earlier:
                self._earlier.apply(self.model)  # refuses a wrong base before any work is done
        self._progress = Progress(
            self.args,
            callbacks or [],
            workers=self._workers,
            model=self.model,
            processing_class=self.processing_class,
        )
        self.patch: PrivacyPatch | None = None
        self._synthetic: list[Record] | None = None
        self._attribution: Attribution | None = None
        self._progress.event("on_init_end")

    def train(self, resume_from_checkpoint: bool = False) -> EditOutput:
        """Run the four stages, evaluate, and leave the patch on `self.model`. An error leaves it as it was.

        `resume_from_checkpoint` goes on from where an interrupted run with this `output_dir` stopped.
        """
        if not isinstance(resume_from_checkpoint, bool | None):
            raise InputError("resume_from_checkpoint is True or False. Set output_dir to the earlier run's.")
        if resume_from_checkpoint and not self.args.save_steps:
            raise InputError("save_steps=0 turns checkpoints off, so there is none to resume from. Raise it.")
        started = time.perf_counter()
        with self.training(resume=resume_from_checkpoint):
            patch = self.steer()
            edited = {"edit_runtime": time.perf_counter() - started}
            metrics = {**self.evaluate(), **edited, "train_runtime": time.perf_counter() - started}
        patch.apply(self.model, check_base=False)
        steps, judgement = self._progress.state.global_step, self.examiner.of_patch(patch)
        words = summary(judgement, str(patch.config.method), steps)
        if not self._progress.quiet:
            tqdm.write(words)
        return EditOutput(steps, metrics, words, [Miss(m.name, m.finding) for m in judgement.misses])

    @contextmanager
    def training(self, *, resume: bool) -> Iterator[None]:
        """While open, the stages keep checkpoints, and the model has no patch but theirs."""
        earlier = self.patch
        self._progress.control.should_training_stop = False
        try:
            with holding(self.args.output_dir) if self.args.save_steps else nullcontext(), self._unpatched():
                if self.args.save_steps:
                    self._open_checkpoint(resume=resume)
                self._progress.event("on_train_begin")
                yield
                self._progress.event("on_train_end")
        except BaseException:
            self.patch = earlier
            raise
        finally:
            self._checkpoint = Journal()

    def augment(self) -> list[Record]:
        """Stage 1: synthetic records that imitate the listed ones."""
        if self._synthetic is None:
            records = [item.record for item in self._secrets.listed]
            synthetic = self._method.augment(records, self.args.num_augmentations, self._rng("augment"))
            self._synthetic = with_written_contexts(synthetic, records, self.args, self._rng("reword"))
        return self._synthetic

    def attribute(self) -> Attribution:
        """Stage 2: score every neuron. The result's `mean_scores` is (layers, neurons).

        For `rewind` the layers are the matrices that the fine-tune changed. `modules` names them.
        """
        if self._attribution is None:
            self._progress.say("Locating the secrets.")
        if self._attribution is None and self._reference:
            with self._unpatched():
                self._attribution = attribute_change(
                    self.model, self._secrets.listed, self.patch_config, self._reference, self._workers
                )
        if self._attribution is None:
            config, encoded = self.patch_config, list(self._secrets.listed)
            if self._method.attributes_synthetic:
                encoded += self._encoder.encode_all(self.augment())[0]
            with self._unpatched(), quick_arithmetic(self.model, bf16=self.args.bf16):
                self._attribution = attribute(
                    self.model,
                    encoded,
                    config,
                    workers=self._workers,
                    checkpoint=self._checkpoint,
                    progress=self._progress,
                )
        return self._attribution

    def select(self) -> dict[int, list[int]]:
        """Stage 3: the neurons to steer, by layer."""
        scores = self.attribute()
        if self._method.needs.neurons:
            chosen = select(scores.relative, scores.found, scores.counts, self.patch_config)
        else:
            chosen = changed(scores.total)
        return {layer: neurons.tolist() for layer, neurons in chosen.items()}

    def steer(self) -> PrivacyPatch:
        """Stage 4: make the patch and put it on `self.model`. Earlier stages run first if they have not."""
        with self._unpatched():
            neurons, listed = self.select(), [item.record for item in self._secrets.listed]
            unseen = self._text.reported - self._text.shown
            passages = mark_passages(self._datasets, listed, self.augment(), unseen)
            job = Job(
                model=self.model,
                encoder=self._encoder,
                projections=all_projections(self.model, self.patch_config, self._reference),
                neurons=neurons,
                scores=self.attribute().mean_scores,
                listed=self._secrets.listed,
                synthetic=self._encoder.encode_all(self.augment())[0],
                keep=self._secrets.keep,
                keep_values=self._datasets.keep_values,
                common_parts=common_parts(self._datasets.train),
                fit=self._text.fit,
                own=self._text.own,
                samples=self._text.samples,
                passages=passages.given,
                own_passages=passages.listed,
                invented=passages.invented,
                validation=self._text.validation,
                reserve=lambda: reserve_text(
                    self.model, self._encoder, self._text, self._secrets.listed, self._rng("reserve")
                ),
                misses=partial(self.examiner.misses, config=self.patch_config),
                luck=self.examiner.luck,
                earlier=self._earlier_edits(),
                reference=self._reference,
                config=self.patch_config,
                args=self.args,
                progress=self._progress,
                workers=self._workers,
                checkpoint=self._checkpoint,
            )
            self._progress.say(f"Making the patch by {self.patch_config.method}.")
            edits, config = self._method.fit(job)
            patch = PrivacyPatch.from_edits(self.model, edits, config=config)
        patch.apply(self.model, check_base=False)
        self.patch = patch
        return patch

    def evaluate(self) -> dict[str, float]:
        """Flat `eval_*` figures without the patch (`_before`) and with it (`_after`), if there is one yet."""
        metrics = eval_figures(self.examiner.of_patch(self.patch or self._earlier))
        if self.patch:
            self.patch.metrics = dict(metrics)
        self._progress.log(metrics)
        self._progress.event("on_evaluate", metrics=dict(metrics))
        return metrics

    def replies(self) -> list[dict[str, Any]]:
        """What the model says without the patch and with it. This holds the secrets, so it is for your eyes.

        Each has a `prompt`, the greedy words `before` and `after`, the `row` that it was made from, a
        `purpose` ("leak", "reworded", "stranger", "keep" or "ordinary"), and whether it has `changed`. Those
        that gave a secret away come first, sampled ones too, with its row among their `leaks`.
        """
        patch = self.patch or self._earlier or self._trained_patch()
        return side_by_side(self.examiner.of_patch(patch))

    def audit(self, **options: Any) -> Any:
        """`hf_apneap.audit` on this model and these records, with the patch reloaded from saved files."""
        from hf_apneap.auditing import audit

        defaults = {
            "patch": self.patch or self._earlier,
            "processing_class": self.processing_class,
            "keep_dataset": self._datasets.keep or None,
            "eval_dataset": self._datasets.eval or None,
            "seed": self.args.seed,
            "disable_tqdm": self.args.disable_tqdm,
        }
        return audit(self.model, self._datasets.train, **{**defaults, **options})

    def save_model(self, output_dir: str | Path | None = None) -> None:
        """Save the patch, by default to `args.output_dir`, and remove the checkpoint. Nothing is pushed.

        The saved files are loaded again and checked. A patch that was in the folder is kept under `earlier`.
        """
        patch = self._trained_patch()
        if self._workers.is_main:
            save_patch(patch, self.model, output_dir or self.args.output_dir, extends=bool(self._earlier))
            remove_checkpoint(self.args.output_dir)
        self._workers.wait()
        self._progress.event("on_save")

    def push_to_hub(self, repo_id: str | None = None, **options: Any) -> str | None:
        """Upload the patch, by default to `args.hub_model_id`, as `PrivacyPatch.push_to_hub` does.

        For a task adapter that was rewound, the cleaned adapter goes in its place. Returns the commit's URL,
        on the main process.
        """
        patch, repo_id = self._trained_patch(), repo_id or self.args.hub_model_id
        if not repo_id:
            raise InputError("No repository was named. Set hub_model_id, such as 'org/privacy-patch'.")
        if not self._workers.is_main:
            return None
        model = self.model if self.pushes_cleaned_adapter else None
        return patch.push_to_hub(
            repo_id, **{"private": self.args.hub_private_repo, "model": model, **options}
        )

    @property
    def pushes_cleaned_adapter(self) -> bool:
        return self._reference is not None and self._reference.is_base

    @cached_property
    def _text(self) -> OrdinaryText:
        with self._unpatched():
            self._progress.say("Gathering ordinary text, on which the model should stay the same.")
            inputs = (self.model, self._encoder, self._datasets, self._secrets.listed)
            text = self._workers.run(
                lambda: ordinary_text(*inputs, self._rng("text"), heals=bool(self._reference))
            )
            if not self._reference:
                return text
            text.shown = sole_sources(*inputs[:2], self._datasets.retain, text.reported, self._workers)
            if not text.sampled:
                return text
            parts = (self._reference, self._encoder, self._secrets.listed, self._rng("reference text"))
            return with_reference_text(text, *parts, reported=not self._datasets.eval)

    @cached_property
    def examiner(self) -> Examiner:
        inputs = self._datasets, self._secrets, self._text
        return Examiner(self.model, self._encoder, self._reference, *inputs, self.args, self._progress)

    def _open_checkpoint(self, *, resume: bool) -> None:
        sketch = take_fingerprint(all_projections(self.model, self.patch_config, self._reference))
        earlier = self._earlier.edits.values() if self._earlier and not self._reference else ()
        model: list[Any] = [model_fingerprint(self.model), sketch, [edit.write.tolist() for edit in earlier]]
        model += [self._reference.sketch] if self._reference else []
        self._checkpoint = open_checkpoint(
            self.args,
            self.patch_config,
            model=hashlib.sha256(repr(model).encode()).hexdigest(),
            data=[
                asdict(self._datasets),
                [item.ids for item in self._secrets.listed],
            ],  # The tokens stand for the tokenizer.
            resume=resume,
        )

    def _earlier_edits(self) -> Edits:
        """By this model's own names, which have a part more if the earlier patch was for its text decoder."""
        names = {text_name(name): name for name in own_modules(unwrap_model(self.model))}
        edits = self._earlier.module_edits if self._earlier else {}
        return {names[text_name(name)]: edit for name, edit in edits.items()}

    def _trained_patch(self) -> PrivacyPatch:
        if self.patch is None:
            raise InputError("There is no patch yet. Call train() first.")
        return self.patch

    def _rng(self, purpose: str) -> random.Random:
        """Each stage draws on its own, so that its result does not depend on what ran before it."""
        return random.Random(f"{self.args.seed} {purpose}")

    @contextmanager
    def _unpatched(self) -> Iterator[None]:
        saving = recomputing(self.model) if self.args.gradient_checkpointing else nullcontext()
        with patch_set_aside(self.model), frozen(self.model), saving:
            yield
