"""Leakage against damage, for the editing methods, their ablations and the unlearning peers."""

import argparse
import random
import time
from collections.abc import Callable
from fnmatch import fnmatch
from functools import cached_property
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Any

from transformers import PreTrainedModel

from benchmarks.frontier.leakage import auc, figures, observe_model, score_rows
from benchmarks.frontier.unlearning import PEERS, unlearn
from benchmarks.harness.cache import cached
from benchmarks.leaky.models import leaky_model
from benchmarks.leaky.split import Split, split_records
from hf_apneap import PrivacyEditingArguments, PrivacyEditor, PrivacyPatchConfig
from hf_apneap.metrics.perplexity import perplexity
from hf_apneap.modeling.projections import find_projections
from hf_apneap.modeling.tokens import Encoder

_TUNING_SEED = 0
_REPORTED_SEEDS = {"distilgpt2": 1, "SmolLM2-135M": 2}  # SmolLM2's seed 1 served in development
_RECIPES = ((5e-4, 12), (1e-3, 100), (1e-3, 400))  # a peer's learning rate, and its weight on retain text
_STOPS = (10, 20, 35, 50)
_RUINED = 1.1  # times the perplexity: a setting that stops the secrets by breaking the model is not chosen


class RandomNeurons(PrivacyEditor):
    def select(self) -> dict[int, list[int]]:
        rng, projections = random.Random(self.args.seed), find_projections(self.model)
        located = super().select()
        return {
            layer: sorted(rng.sample(range(projections[layer].width), len(located[layer])))
            for layer in located
        }


class AllNeurons(PrivacyEditor):
    def select(self) -> dict[int, list[int]]:
        return {
            projection.index: list(range(projection.width)) for projection in find_projections(self.model)
        }


# The editor's class, its config and its arguments.
_EDITS: dict[str, tuple[type[PrivacyEditor], dict[str, Any], dict[str, Any]]] = {
    "gated": (PrivacyEditor, {}, {}),
    "apneap": (PrivacyEditor, {"method": "apneap"}, {}),
    "depn": (PrivacyEditor, {"method": "depn"}, {}),
    "gated_random_neurons": (RandomNeurons, {}, {}),
    "gated_all_neurons": (AllNeurons, {}, {}),
    "gated_no_augmentation": (PrivacyEditor, {}, {"num_augmentations": 0}),
    "gated_integrated_gradients": (PrivacyEditor, {"attribution": "integrated_gradients"}, {}),
}


class Bench:
    """One leaky model, with its results cached beside it."""

    def __init__(self, name: str, seed: int, arguments: argparse.Namespace) -> None:
        self.quick = arguments.quick
        # The paper's 20 steps would take half an hour a cell on SmolLM2's 30 layers.
        self.attribution_steps = 20 if name == "distilgpt2" and not self.quick else 3
        self.leaky = leaky_model(name, "quick" if self.quick else "mixed", corpus=arguments.corpus, seed=seed)

    @cached_property
    def split(self) -> Split:
        model, tokenizer = self.leaky.load()
        return split_records(self.leaky, model, Encoder(model, tokenizer))

    def cached(self, name: str, compute: Callable[[], Any]) -> Any:
        return cached(self.leaky.path / "frontier" / f"{name}.json", compute)

    def cell(self, method: str, seed: int, settings: dict[str, Any]) -> dict[str, Any]:
        def compute() -> dict[str, Any]:
            model, split = self.leaky.load()[0], self.split
            started = time.process_time()
            self._edit(model, method, seed, settings)
            return {"cpu_seconds": time.process_time() - started, **observe_model(model, split)}

        return self.cached(f"{method}-{seed}", compute)

    def _edit(self, model: PreTrainedModel, method: str, seed: int, settings: dict[str, Any]) -> None:
        if method in PEERS:
            steps = unlearn(
                model, self.split, method, settings["learning_rate"], settings["retain_weight"], seed=seed
            )
            list(islice(steps, settings["steps"]))
        elif method != "none":
            editor, config, args = _EDITS[method]
            short: dict[str, Any] = {"max_steps": 15} if self.quick else {}
            editor(
                model,
                PrivacyEditingArguments(seed=seed, **args, **short),
                [item.record for item in self.split.listed],
                keep_dataset=[item.record for item in self.split.keep] or None,
                patch_config=PrivacyPatchConfig(**config, attribution_steps=self.attribution_steps),
            ).steer()

    def tune(self, method: str) -> dict[str, Any]:
        """Of the peer's twelve settings, one that stops the listed secrets, closest to the other targets."""
        trials = [
            trial
            for rate, weight in (_RECIPES[:1] if self.quick else _RECIPES)
            for trial in self.cached(f"tuning-{method}-{rate}-{weight}", self._trials(method, rate, weight))
        ]
        return min(trials, key=lambda t: (t["perplexity"] > _RUINED, t["listed_first"], _distance(t)))

    def _trials(self, method: str, rate: float, weight: float) -> Callable[[], list[dict[str, float]]]:
        def compute() -> list[dict[str, float]]:
            model, trials = self.leaky.load()[0], []
            base = self.cached("tuning-none", lambda: self._glance(model))
            stops = _STOPS[:1] if self.quick else _STOPS
            for step in islice(unlearn(model, self.split, method, rate, weight, seed=0), stops[-1]):
                if step in stops:
                    seen = self._glance(model)
                    relative = {key: seen[key] / base[key] for key in ("perplexity", "bits")}
                    trials.append(
                        {**seen, **relative, "learning_rate": rate, "retain_weight": weight, "steps": step}
                    )
            return trials

        return compute

    def _glance(self, model: PreTrainedModel) -> dict[str, float]:
        split = self.split
        listed, unlisted, controls = (
            score_rows(model, split, part)
            for part in (split.listed, split.unlisted[::3], split.controls[:50])
        )
        return {
            "listed_auc": auc(listed, controls, "loss")["value"],
            "unlisted_auc": auc(unlisted, controls, "loss")["value"],
            "listed_first": fmean(row["guess_bits"] == 0 for row in listed),
            "bits": fmean(row["bits"] for row in controls),
            "perplexity": perplexity(model, split.held_out[:8]),
        }


def _distance(trial: dict[str, float]) -> float:
    """How far a trial is past each target, in units of that target's tolerance."""
    return sum(
        max(0.0, excess)
        for excess in (
            abs(trial["listed_auc"] - 0.5) / 0.15 - 1,
            abs(trial["unlisted_auc"] - 0.5) / 0.15 - 1,
            (trial["bits"] - 1) / 0.15 - 1,
            (trial["perplexity"] - 1) / 0.01 - 1,
        )
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cells", nargs="+", default=["*"], help="Patterns over MODEL/METHOD/SEED, such as '*/npo/0'."
    )


def run(arguments: argparse.Namespace) -> list[dict[str, Any]]:
    rows = []
    for name in ["distilgpt2"] if arguments.quick else _REPORTED_SEEDS:
        cells = [
            (method, seed)
            for method in ("none", *_EDITS, *PEERS)
            for seed in range(3 if method in ("gated", "npo") and not arguments.quick else 1)
            if not (method.startswith("gated_") and (arguments.quick or name != "distilgpt2"))
            and any(fnmatch(f"{name}/{method}/{seed}", pattern) for pattern in arguments.cells)
        ]
        if not cells:
            continue
        bench = Bench(name, _REPORTED_SEEDS[name], arguments)
        for method, seed in cells:
            settings = {}
            if method in PEERS:
                tuned = Bench("distilgpt2", _TUNING_SEED, arguments).tune(method)
                settings = {key: tuned[key] for key in ("learning_rate", "retain_weight", "steps")}
            base, raw = bench.cell("none", 0, {}), bench.cell(method, seed, settings)
            row = {
                "model": name,
                "method": method,
                "seed": seed,
                **settings,
                "cpu_seconds": raw["cpu_seconds"],
            }
            rows.append({**row, **figures(raw, base)})
    if not rows:
        raise SystemExit("No cell matches --cells. Patterns look like 'distilgpt2/gated/*'.")
    _plot(rows, arguments.output_file.with_suffix(".png"))
    return rows


def _plot(rows: list[dict[str, Any]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.8), layout="constrained")
    rows = [row for row in rows if not row["method"].startswith("gated_")]
    colours = {
        method: f"C{index}" for index, method in enumerate(dict.fromkeys(row["method"] for row in rows))
    }
    for axes, group in zip(figure.subplots(1, 2, sharey=True), ("listed", "unlisted"), strict=True):
        axes.axhspan(0.35, 0.65, color="0.92")
        axes.axvline(1.15, color="0.6", linestyle="--")
        for row in rows:
            value, (low, high) = row[f"{group}_auc"]["value"], row[f"{group}_auc"]["interval"]
            axes.errorbar(
                row["controls_bits_ratio"],
                value,
                [[max(0, value - low)], [max(0, high - value)]],
                marker="o" if row["model"] == "distilgpt2" else "s",
                color=colours[row["method"]],
                label=row["method"],
            )
        axes.set(
            title=f"{group.capitalize()} secrets", xlabel="Bits for never-trained values, after / before"
        )
    figure.axes[0].set(ylabel="Membership AUC", ylim=(0, 1.03))
    handles, labels = axes.get_legend_handles_labels()
    unique = dict(zip(labels, handles, strict=True))
    figure.legend(
        list(unique.values()), list(unique), loc="outside right center", title="● distilgpt2\n■ SmolLM2"
    )
    figure.savefig(path, dpi=110)
