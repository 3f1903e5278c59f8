"""Rewinding against `gated`, NPO and scaling the whole fine-tune back, on models with all weights tuned."""

import argparse
import json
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

from benchmarks.frontier.leakage import GUESSABLE
from benchmarks.frontier.unlearning import unlearn
from benchmarks.harness.cache import cached
from benchmarks.harness.command import run_command, write_records
from benchmarks.leaky.models import leaky_model, load_placed
from benchmarks.leaky.split import Split, split_records
from benchmarks.rewind.scoring import membership, observe
from hf_apneap import PrivacyPatch
from hf_apneap.metrics.extraction import format_extracted
from hf_apneap.modeling.tokens import Encoded, Encoder
from hf_apneap.patch.merge import merge_adapters

_TUNINGS = {"distilgpt2": "all", "pythia-70m": "all", "SmolLM2-135M": "lora"}
_CELLS = ("reference", "unedited", "rewind", "gated", "npo", "scaled")
_NPO_RATE, _NPO_RETAIN_WEIGHT = 1e-3, 400  # what the frontier's tuning chooses
_NPO_STOPS = (50, 75, 100, 125)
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
        return self.edited("gated", self.split.listed)

    def npo(self) -> tuple[PreTrainedModel, dict[str, float]]:
        """Until no listed phone number or email comes out, or the last stop."""
        model, split, started = self.unedited()[0], self.split, time.process_time()
        steps = unlearn(model, split, "npo", _NPO_RATE, _NPO_RETAIN_WEIGHT, seed=0, texts=self.leaky.retain)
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

    def _leaks(self, model: PreTrainedModel) -> bool:
        values = [item for item in self.split.listed if item.record.kind not in GUESSABLE]
        return any(format_extracted(model, self.split.encoder, values))

    def edited(
        self, method: str, listed: list[Encoded], name: str = ""
    ) -> tuple[PreTrainedModel, dict[str, float]]:
        """The command with default settings, given retain text and the keep records."""
        patch = self.folder / f"{name or method}-patch"
        with TemporaryDirectory() as folder:
            retain = Path(folder, "retain.jsonl")
            retain.write_text("".join(json.dumps({"text": text}) + "\n" for text in self.leaky.retain))
            needs_reference = method == "rewind" and self.tuning != "lora"
            cost = run_command(
                "edit",
                model=self.leaky.path,
                method=method,
                data=write_records(Path(folder), [item.record for item in listed]),
                keep_data=write_records(Path(folder), [item.record for item in self.split.keep], name="keep"),
                retain_data=retain,
                output_dir=patch,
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
