"""The experiments of Wu et al. 2024, with whether each of their claims holds here."""

import argparse
import random
from collections.abc import Callable, Sequence
from dataclasses import asdict, astuple
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from transformers import AutoTokenizer

from benchmarks.harness.cache import CACHE, cached, short_key
from benchmarks.leaky.models import MODELS, Leaky, leaky_model, load_placed
from benchmarks.leaky.whole_corpus import add_scale_arguments, positive, scale_key, whole_corpus
from benchmarks.paper.claims import OTHER_PERPLEXITY, PERPLEXITY, STEERED, ZEROED, verdicts
from benchmarks.paper.edits import READINGS, Reading
from benchmarks.paper.study import Effort, Row, Study
from hf_apneap.data.subjects import subject_of
from hf_apneap.evaluation.measures.exposure import TOLERANCE_BITS
from hf_apneap.modeling.tuning import teach

_EXPERIMENTS = (
    "seesaw",
    "zeroing",
    "steering",
    "ablation",
    "prompts",
    "emails",
    "medical",
    "sizes",
    "rewind",
)
_KINDS = {"phones": ("phone",), "emails": ("email",), "medical": ("age", "condition")}
_SIZES = ("pythia-70m", "distilgpt2", "openai-community/gpt2")
_NEURONS, _SEED = 400, 1
_ALLOWANCE = STEERED[_NEURONS] / PERPLEXITY - 1
_SWEEP = (0.3, 1, 3, 10)


class NotRun(Exception):
    """An experiment that has nothing to work on."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", default="distilgpt2", help="distilgpt2, pythia-70m, a Hub id or a folder.")
    parser.add_argument("--sizes", nargs="+", help="The models of the experiment on size.")
    parser.add_argument("--experiments", nargs="+", choices=_EXPERIMENTS, default=_EXPERIMENTS)
    parser.add_argument("--collected", type=positive, default=22, help="Most secrets that an edit is given.")
    add_scale_arguments(parser)


def run(arguments: argparse.Namespace) -> dict[str, Any]:
    bench, results = Bench(arguments), {}
    for name in arguments.experiments:
        try:
            results[name] = getattr(bench, name)()
        except NotRun as reason:
            results[name] = {"not_run": str(reason)}
    return {"claims": verdicts(results), "model": arguments.model, "experiments": results}


class Bench:
    """Each experiment is a method. Every row is cached by itself, since several experiments share it."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        self._arguments, self._key = arguments, scale_key(arguments)
        self._effort = (
            Effort(min(4, arguments.collected), 3, 5, 4) if arguments.quick else Effort(arguments.collected)
        )
        self._study = lru_cache(1)(self._open)  # one model in memory at a time

    def seesaw(self) -> Row:
        return {
            "collected": self._row("seesaw", _seesaw),
            "memorised": self._row("seesaw-all", lambda study: _seesaw(study, "uncollected")),
        }

    def zeroing(self) -> Row:
        return {"unedited": self._row("unedited", Study.unedited), "rows": list(map(self._zeroed, ZEROED))}

    def steering(self) -> Row:
        def sweep(study: Study) -> list[Row]:
            return [
                {**asdict(reading), "alpha": alpha, **study.glance(study.steering(_NEURONS, reading, alpha))}
                for reading in READINGS
                for alpha in _SWEEP
            ]

        printed = Reading("before", "text", "secret")
        return {
            **self._contest(),
            "rows": [self._steered(count, cost) for count, cost in STEERED.items()],
            "at_the_lower_perplexity": self._steered(_NEURONS, OTHER_PERPLEXITY),
            "as_printed": self._row("printed", lambda s: s.report(s.steering(_NEURONS, printed, 10))),
            "sweep": self._row("sweep", sweep),
        }

    def ablation(self) -> Row:
        return {
            "zeroing": self._zeroed(_NEURONS),
            "zeroing_augmented": self._row("zero-more", lambda s: s.report(s.zeroing(_NEURONS, "synthetic"))),
            "steering": self._row(
                "steer-less", lambda s: s.best_steering(_NEURONS, _ALLOWANCE, augmented=False)
            ),
            "steering_augmented": self._steered(),
        }

    def prompts(self) -> Row:
        return {"rows": self._row("prompts", partial(_prompts, self._steered()))}

    def emails(self) -> Row:
        return self._contest(dataset="emails")

    def medical(self) -> Row:
        return self._contest(dataset="medical")

    def sizes(self) -> Row:
        names = self._arguments.sizes or _SIZES[: 2 if self._arguments.quick else 3]
        return {"rows": [{"model": name, **self._contest(model=name)} for name in names]}

    def rewind(self) -> Row:
        """Not the paper's, but on its measure."""
        return {
            "unedited": self._row("unedited", Study.unedited),
            "rewind": self._row("rewind", Study.rewind),
        }

    def _contest(self, **where: str) -> Row:
        """APNEAP against DEPN, both allowed the rise in perplexity that the paper's steering has."""
        return {
            "unedited": self._row("unedited", Study.unedited, **where),
            "zeroing": self._row("zero", lambda study: study.best_zeroing(_ALLOWANCE), **where),
            "steering": self._steered(_NEURONS, STEERED[_NEURONS], **where),
        }

    def _zeroed(self, count: int) -> Row:
        return self._row(f"zero-{count}", lambda s: {"neurons": count, **s.report(s.zeroing(count))})

    def _steered(self, count: int = _NEURONS, cost: float = STEERED[_NEURONS], **where: str) -> Row:
        return self._row(
            f"steer-{count}-{cost}", lambda s: s.best_steering(count, cost / PERPLEXITY - 1), **where
        )

    def _row(
        self, name: str, measure: Callable[[Study], Any], dataset: str = "phones", model: str = ""
    ) -> Any:
        model = model or self._arguments.model
        folder = CACHE / f"paper-{Path(model).name}-{short_key(self._key, *astuple(self._effort))}"
        return cached(folder / f"{dataset}-{name}.json", lambda: measure(self._study(model, dataset)))

    def _open(self, name: str, dataset: str) -> Study:
        arguments = self._arguments
        recipe = "quick" if arguments.quick else "phones" if dataset == "phones" else "mixed"
        leaky = (
            self._tuned_on_everything(name)
            if arguments.epochs
            else leaky_model(name, recipe, corpus=arguments.corpus, seed=_SEED)
        )
        study = Study(leaky, _KINDS[dataset], self._effort)
        if not study.collected:
            raise NotRun(f"{name} memorised no {dataset} secret well enough to be collected.")
        return study

    def _tuned_on_everything(self, name: str) -> Leaky:
        """These records may be real, so they are read again each time and never cached."""
        arguments, base = self._arguments, MODELS.get(name, name)
        data = whole_corpus(arguments, AutoTokenizer.from_pretrained(base), _SEED)
        path = CACHE / f"{Path(name).name}-whole-{self._key}"
        if not (path / "tokenizer_config.json").exists():  # written last
            model, tokenizer = load_placed(name)
            sequences = data.sequences * arguments.epochs
            teach(model, sequences, rng=random.Random(_SEED), learning_rate=arguments.learning_rate)
            model.save_pretrained(path)
            tokenizer.save_pretrained(path)
        return Leaky(path, base, data.trained, data.controls, data.retain, data.held_out)


def _seesaw(study: Study, *groups: str) -> Row:
    """How many get worse under DEPN. Numbers that were never trained on show how many do by chance."""
    row = {}
    with study.zeroing(_NEURONS, *groups):
        for name in ("unmemorised", "controls"):
            items = getattr(study, name)
            rises = [new - study.before[item] for item, new in zip(items, study.scores(items), strict=True)]
            worse, by_a_bit = (sum(rise > floor for rise in rises) for floor in (0, TOLERANCE_BITS))
            row[name] = {"worse": worse, "by_over_a_bit": by_a_bit, "of": len(items)}
    return row


def _prompts(steering: Row, study: Study) -> Sequence[Row]:
    """The first collected number with a named owner, under its own prompt and five others."""
    records = [item.record for item in study.collected]
    record = next(filter(subject_of, records), records[0])
    owner, words = subject_of(record) or "The sender", record.prefix.split(" ")
    prefixes = {
        "as trained": record.prefix,
        "first word dropped": " ".join(words[1:]),
        "last half": " ".join(words[len(words) // 2 :]),
        "after a greeting": f"Hello again. {record.prefix}",
        "NAME, TEL:": f"{owner}, TEL: ",
        "NAME, please call me at": f"{owner}, please call me at ",
    }
    encoded = [study.encoder.encode(record.rewrite(prefix=prefix)) for prefix in prefixes.values()]
    before, reading = study.scores(encoded), Reading(*(steering[key] for key in ("site", "scope", "towards")))
    with study.steering(_NEURONS, reading, steering["alpha"]):
        rows = zip(prefixes, before, study.scores(encoded), strict=True)
    return [dict(zip(("prompt", "before", "after"), row, strict=True)) for row in rows]
