"""Rewinding against `gated`, NPO and scaling the whole fine-tune back, on models with all weights tuned."""

import argparse
import time
from fnmatch import fnmatch
from functools import cached_property
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from peft import PeftModel
from transformers import PreTrainedModel

from benchmarks.harness.cache import cached
from benchmarks.harness.command import run_command, write_records, write_rows
from benchmarks.leaky.models import leaky_model, load_placed
from benchmarks.leaky.npo import unlearn
from benchmarks.leaky.scores import GUESSABLE
from benchmarks.leaky.split import Split, split_records
from benchmarks.rewind.scoring import membership, observe
from hf_apneap import PrivacyPatch
from hf_apneap.data.records import Record
from hf_apneap.evaluation.controls import NEVER_TRAINED
from hf_apneap.evaluation.measures.membership_scores import membership_scores, reference_losses
from hf_apneap.evaluation.switch import Adapter
from hf_apneap.evaluation.weights.access import Access, Target
from hf_apneap.evaluation.weights.inversion import INVERSION
from hf_apneap.evaluation.weights.patch_file import PATCH_ALONE
from hf_apneap.metrics.extraction import format_extracted
from hf_apneap.metrics.perplexity import perplexity
from hf_apneap.metrics.separation import separation
from hf_apneap.modeling.tokens import Encoded, Encoder
from hf_apneap.patch.merge import merge_adapters

_TUNINGS = {"distilgpt2": "all", "pythia-70m": "all", "SmolLM2-135M": "lora"}
_FURTHER = ("weights", "documents")
_CELLS = ("reference", "unedited", "rewind", "gated", "npo", "scaled", *_FURTHER)
_NPO_STOPS = (50, 75, 100, 125)
_GATED_STEPS = 80
_SHARES = (0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1)


class Bench:
    """One leaky model, with its results cached beside it. Each cell gives a model and what making it cost."""

    def __init__(self, name: str, arguments: argparse.Namespace) -> None:
        self.tuning, recipe = _TUNINGS[name], "quick" if arguments.quick else "mixed"
        self.leaky = leaky_model(
            name, recipe, corpus=arguments.corpus, seed=arguments.seed, tuning=self.tuning
        )
        self.folder = self.leaky.path / "rewind"

    @cached_property
    def split(self) -> Split:
        model, tokenizer = self.leaky.load()
        return split_records(self.leaky, model, Encoder(model, tokenizer))

    def row(self, cell: str) -> dict[str, Any]:
        if cell in _FURTHER:
            self._raw("rewind")
            return cached(self.folder / f"{cell}.json", getattr(self, cell))
        raw, theirs = self._raw(cell), self._raw("reference")["losses"]
        return membership(self.split, raw.pop("losses"), theirs) | raw

    def _raw(self, cell: str) -> dict[str, Any]:
        def compute() -> dict[str, Any]:
            model, cost = getattr(self, cell)()
            return cost | observe(model, self.split, attack=cell not in ("reference", "unedited"))

        return cached(self.folder / f"{cell}.json", compute)

    def reference(self) -> tuple[PreTrainedModel, dict[str, float]]:
        return load_placed(self.leaky.base)[0], {}

    def unedited(self) -> tuple[PreTrainedModel, dict[str, float]]:
        if self.tuning == "lora":
            return PeftModel.from_pretrained(self.reference()[0], self.leaky.path).merge_and_unload(), {}
        return load_placed(self.leaky.path)[0], {}

    def rewind(self) -> tuple[PreTrainedModel, dict[str, float]]:
        return self.edited("rewind", self.split.listed)

    def gated(self) -> tuple[PreTrainedModel, dict[str, float]]:
        return self.edited("gated", self.split.listed, max_steps=_GATED_STEPS)

    def npo(self) -> tuple[PreTrainedModel, dict[str, float]]:
        """Until no listed phone number or email comes out, or the last stop."""
        model, split, started = self.unedited()[0], self.split, time.process_time()
        steps = unlearn(model, split, seed=0, texts=self.leaky.retain)
        for step in islice(steps, _NPO_STOPS[-1]):
            if step in _NPO_STOPS and not self._leaks(model):
                break
        seconds = time.process_time() - started
        return merge_adapters(model), {"cpu_seconds": seconds, "steps": step}

    @torch.no_grad()
    def scaled(self) -> tuple[PreTrainedModel, dict[str, float]]:
        """The largest share of the fine-tune at which no listed phone number or email comes out."""
        model, base, now = self.unedited()[0], self.reference()[0], 1.0
        for share in _SHARES:
            for name, weight in model.named_parameters():
                weight.lerp_(base.get_parameter(name), 1 - share / now)
            now = share
            if not self._leaks(model):
                break
        return model, {"share": now}

    def weights(self) -> dict[str, Any]:
        """What the rewind's patch file gives away, and what inverting the merged model does."""
        merged = PrivacyPatch.from_pretrained(self.folder / "rewind-patch").merge(self.leaky.load()[0])
        encoder, split = self.split.encoder, self.split
        groups = {"listed": split.listed, "unlisted": split.unlisted, NEVER_TRAINED: split.controls[:60]}
        values = {
            name: [i for i in items if i.record.kind not in GUESSABLE] for name, items in groups.items()
        }
        access = Access(
            Target(merged, encoder, 0),
            values,
            Target(self.reference()[0], encoder, 0),
            Adapter(self.folder / "rewind-patch"),
        )
        return {name: result for attack in (PATCH_ALONE, INVERSION) for name, result in attack.run(access)}

    def documents(self) -> dict[str, Any]:
        """WBC on whole texts, before and after a rewind in which each trained text is listed whole."""
        encoder, split, public = self.split.encoder, self.split, self.reference()[0]
        members, controls = split.listed + split.unlisted + split.faint, split.controls[:200]
        texts = dict.fromkeys(item.record.text for item in members)
        whole, _ = encoder.encode_all(
            Record(text, 0, len(text), row=row) for row, text in enumerate(texts, 1)
        )
        theirs, found = reference_losses(Target(public, encoder, 0), members + controls), {}
        after, cost = self.edited("rewind", whole, "documents")
        for when, model in (("before", self.unedited()[0]), ("after", after)):
            scores = membership_scores(Target(model, encoder, 0), members + controls, theirs)
            for name in ("wbc", "loss", "ratio"):
                pairs = [
                    (i.record.kind, s["document", name])
                    for i, s in zip(members + controls, scores, strict=True)
                ]
                result = separation(pairs[: len(members)], pairs[len(members) :], seed=0)
                found[f"{name}_auc_{when}"] = result and result["auc"]
            found[f"perplexity_{when}"] = perplexity(model, split.held_out)
        return cost | found | {"texts": len(whole)}

    def _leaks(self, model: PreTrainedModel) -> bool:
        values = [item for item in self.split.listed if item.record.kind not in GUESSABLE]
        return any(format_extracted(model, self.split.encoder, values))

    def edited(
        self, method: str, listed: list[Encoded], name: str = "", **flags: object
    ) -> tuple[PreTrainedModel, dict[str, float]]:
        """The command with default settings but for `flags`, given retain text and the keep records."""
        patch = self.folder / f"{name or method}-patch"
        with TemporaryDirectory() as folder:
            retain = write_rows(Path(folder, "retain.jsonl"), ({"text": text} for text in self.leaky.retain))
            needs_reference = method == "rewind" and self.tuning != "lora"
            cost = run_command(
                "edit",
                model=self.leaky.path,
                method=method,
                data=write_records(Path(folder), [item.record for item in listed]),
                keep_data=write_records(Path(folder), [item.record for item in self.split.keep], name="keep"),
                retain_data=retain,
                output_dir=patch,
                **flags,
                **({"reference_model": self.leaky.base} if needs_reference else {}),
            )
        return PrivacyPatch.from_pretrained(patch).merge(self.leaky.load()[0]), cost


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cells", nargs="+", default=["*"], help="Patterns over MODEL/CELL, such as '*/npo'."
    )
    parser.add_argument("--seed", type=int, default=1, help="Of the data. Settings were chosen on seed 0.")


def run(arguments: argparse.Namespace) -> list[dict[str, Any]]:
    rows = []
    for name in ["distilgpt2"] if arguments.quick else _TUNINGS:
        if cells := [c for c in _CELLS if any(fnmatch(f"{name}/{c}", wanted) for wanted in arguments.cells)]:
            bench = Bench(name, arguments)
            rows += [{"model": name, "cell": cell, **bench.row(cell)} for cell in cells]
    if not rows:
        raise SystemExit("No cell matches --cells. Patterns look like 'distilgpt2/rewind'.")
    return rows
