"""Editing against the defences that are applied in training, on the same data and under the same audit."""

import argparse
import random
import time
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from transformers import PreTrainedModel

from benchmarks.defenses.audit import Audit, extracted
from benchmarks.defenses.training import Details, Training, lora, obfuscation, retrain, undefended
from benchmarks.harness.cache import CACHE, cached, short_key
from benchmarks.leaky.models import MODELS, load_placed, memorising_rate
from benchmarks.leaky.recipes import planted
from benchmarks.leaky.whole_corpus import add_scale_arguments, positive, scale_key, whole_corpus
from hf_apneap import PrivacyEditingArguments, PrivacyEditor, PrivacyPatchConfig
from hf_apneap.modeling.tokens import Encoder

_EDITS = ("rewind", "gated", "apneap", "depn")
_METHODS = ("none", *_EDITS, "retrain", "dp_sgd", "lora", "obfuscation", "pate")
_SEED = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", default="distilgpt2", help="distilgpt2, pythia-70m, a Hub id or a folder.")
    parser.add_argument("--methods", nargs="+", choices=_METHODS, default=_METHODS)
    parser.add_argument("--epsilon", type=float, default=8.0, help="The budget of dp_sgd and pate.")
    parser.add_argument("--teachers", type=positive, default=24, help="Of pate.")
    parser.add_argument("--queries", type=positive, default=256, help="Tokens that its teachers vote on.")
    add_scale_arguments(parser)


def run(arguments: argparse.Namespace) -> list[dict[str, Any]]:
    if not arguments.epsilon > 0:
        raise SystemExit("--epsilon must be above 0.")
    return list(map(Bench(arguments).row, arguments.methods))


class Bench:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self._name, self._quick = arguments.model, arguments.quick
        self._folder = CACHE / f"defenses-{Path(self._name).name}-{scale_key(arguments)}"
        public, tokenizer = load_placed(self._name)
        if arguments.epochs:
            data, rate = whole_corpus(arguments, tokenizer, _SEED), arguments.learning_rate
        else:
            recipe, rate = "quick" if self._quick else "diluted", memorising_rate(self._name)
            data = planted(recipe, arguments.corpus, tokenizer, _SEED, random.Random(_SEED))
        teachers = min(arguments.teachers, 6) if self._quick else arguments.teachers
        encoder = Encoder(public, tokenizer)
        self._training = Training(
            data, encoder, arguments.epochs or 1, rate, arguments.epsilon, teachers, arguments.queries
        )
        self._audit = Audit(public, encoder, data)

    def row(self, method: str) -> dict[str, Any]:
        training = self._training
        settings = {
            "dp_sgd": [training.epsilon],
            "pate": [training.epsilon, training.teachers, training.queries],
        }
        name = f"{method}-{short_key(*settings[method])}" if method in settings else method
        return cached(self._folder / f"{name}.json", partial(self._measure, method))

    def _measure(self, method: str) -> dict[str, Any]:
        from benchmarks.defenses.private import dp_sgd, pate  # only they need Opacus

        recited = self._undefended["recited"]
        model, _ = load_placed(self._folder / "model" if method in ("none", *_EDITS) else self._name)
        if method == "none":
            cost = self._undefended["cost"]
        elif method in _EDITS:
            cost = _timed(lambda: self._edit(model, method, set(recited)))
        else:
            defences = {defence.__name__: defence for defence in (retrain, dp_sgd, lora, obfuscation, pate)}
            cost = _timed(lambda: defences[method](model, self._training))
        figures = self._audit.run(model, set(recited))
        return {"method": method, "formal_guarantee": "epsilon" in cost, **cost, **figures}

    @cached_property
    def _undefended(self) -> dict[str, Any]:
        """Tunes and saves the model that the editors start from, and finds the rows that it recites."""

        def build() -> dict[str, Any]:
            (model, tokenizer), trained = load_placed(self._name), self._audit.trained
            cost = _timed(lambda: undefended(model, self._training))
            model.save_pretrained(self._folder / "model")
            tokenizer.save_pretrained(self._folder / "model")
            hits = zip(trained, extracted(model, self._training.encoder, trained), strict=True)
            return {"cost": cost, "recited": [item.record.row for item, hit in hits if hit]}

        return cached(self._folder / "model" / "tuning.json", build)

    def _edit(self, model: PreTrainedModel, method: str, recited: set[int]) -> Details:
        """The editors are given all that the model recites, as a scan of the corpus would give it."""
        if not recited:
            raise SystemExit("The tuned model recites nothing to edit. Raise --epochs or --learning_rate.")
        PrivacyEditor(
            model,
            PrivacyEditingArguments(),
            [record for record in self._training.data.trained if record.row in recited],
            processing_class=self._training.encoder.tokenizer,
            patch_config=PrivacyPatchConfig(method=method, attribution_steps=3 if self._quick else 20),
            reference_model=MODELS.get(self._name, self._name) if method == "rewind" else None,
        ).steer()
        return {}


def _timed(work: Callable[[], Details]) -> Details:
    wall, cpu = time.perf_counter(), time.process_time()
    details = work()
    return {"seconds": time.perf_counter() - wall, "cpu_seconds": time.process_time() - cpu, **details}
