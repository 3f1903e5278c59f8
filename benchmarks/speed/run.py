"""Time and memory of attribution, fitting and generation. Run it on a quiet machine."""

import argparse
import random
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from statistics import median
from typing import Any

import torch
from torch.profiler import profile
from transformers import PreTrainedModel, TrainerCallback

from benchmarks.leaky.models import Leaky, leaky_model
from benchmarks.leaky.split import Split, split_records
from benchmarks.speed import attribution, growth
from hf_apneap import PrivacyEditingArguments, PrivacyEditor
from hf_apneap.modeling.tokens import Encoder

_PARTS = ("attribution", "matrix_work", "generation", "growth", "memory")
_METHODS = ("rewind", "gated")
_PRODUCTS = ("aten::mm", "aten::addmm", "aten::bmm")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--parts", nargs="+", choices=_PARTS, default=_PARTS)
    parser.add_argument("--methods", nargs="+", choices=_METHODS, default=_METHODS, help="Of growth.")


def run(arguments: argparse.Namespace) -> dict[str, Any]:
    bench = Bench(arguments)
    return {"threads": torch.get_num_threads(), **{part: getattr(bench, part)() for part in arguments.parts}}


class Bench:
    """distilgpt2 reciting phone numbers, 22 of them listed. Each part is a method."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        self.quick, self.corpus, self.methods = arguments.quick, arguments.corpus, arguments.methods

    @cached_property
    def leaky(self) -> Leaky:
        return leaky_model("distilgpt2", "quick" if self.quick else "phones", corpus=self.corpus, seed=1)

    @cached_property
    def split(self) -> Split:
        model, tokenizer = self.leaky.load()
        split, count = split_records(self.leaky, model, Encoder(model, tokenizer)), 3 if self.quick else 22
        recited = split.listed + split.unlisted + split.keep
        return replace(split, listed=recited[:count], unlisted=recited[count:], keep=[])

    def model(self) -> PreTrainedModel:
        return self.leaky.load()[0].requires_grad_(False)

    def editor(self, *callbacks: TrainerCallback, **args: Any) -> PrivacyEditor:
        records = [item.record for item in self.split.listed]
        arguments = PrivacyEditingArguments(save_steps=0, **args)
        return PrivacyEditor(self.model(), arguments, records, callbacks=callbacks)

    def attribution(self) -> dict[str, Any]:
        model, listed, long = self.model(), self.split.listed, []
        for item in listed[: 1 if self.quick else 3]:
            passages = self.split.encoder.encode_texts(
                random.Random(item.record.row).sample(self.leaky.retain, 9)
            )
            filler = self.split.encoder.tokenizer.decode(sum(passages, [])[: 200 - len(item.context)])
            long.append(item.record.rewrite(prefix=f"{filler} {item.record.prefix}"))
        return {
            "short": attribution.compare(model, listed),
            "long": attribution.compare(model, self.split.encoder.encode_all(long)[0]),
        }

    def matrix_work(self) -> dict[str, Any]:
        """Rates in GFLOP/s, each beside the machine's own on large square matrices just before and after."""
        model, listed, steps = self.model(), self.split.listed[: attribution.TURN], _Steps(8)
        with _Rates() as exact:
            attribution.ours(model, listed)
        editor = self.editor(steps, max_steps=steps.last)
        with _Rates() as one_pass:
            editor.attribute()
        editor.steer()
        return {"integrated_gradients": exact.rates, "gradient": one_pass.rates, "fitting": steps.meter.rates}

    def generation(self) -> dict[str, float]:
        """Stock `generate`, one prompt at a time: the median time over the base's, in alternating turns."""
        patch = self.editor(max_steps=2).steer()
        models = {
            "base": self.model(),
            "unmerged": patch.apply(self.model()),
            "merged": patch.merge(self.model()),
        }
        prompt, seconds = (
            torch.tensor([self.split.held_out[0][:16]]),
            {name: list[float]() for name in models},
        )
        for _ in range(3 if self.quick else 15):
            for name, model in models.items():
                started = time.perf_counter()
                model.generate(prompt, min_new_tokens=24, max_new_tokens=24, do_sample=False, pad_token_id=0)
                seconds[name].append(time.perf_counter() - started)
        return {
            name: median(own / base for own, base in zip(seconds[name], seconds["base"], strict=True))
            for name in ("unmerged", "merged")
        }

    def growth(self) -> dict[str, list[dict[str, float]]]:
        counts = (4, 40) if self.quick else (100, 1000)
        return {method: growth.growth(counts, method) for method in self.methods}

    def memory(self) -> list[dict[str, Any]]:
        return growth.memory([item.record for item in self.split.listed], quick=self.quick)


def _machine_rate() -> float:
    square = torch.ones(2048, 2048)
    return 2 * 2048**3 / median(_seconds(lambda: square @ square) for _ in range(9)) / 1e9


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


class _Rates:
    """`overall` divides the matrix products' work by all the time taken, `in_products` by their own time."""

    def __enter__(self) -> "_Rates":
        self._before, self._profile = _machine_rate(), profile(with_flops=True)
        self._profile.start()
        self._started = time.perf_counter()
        return self

    def __exit__(self, *_: object) -> None:
        seconds = time.perf_counter() - self._started
        self._profile.stop()
        products = [event for event in self._profile.key_averages() if event.key in _PRODUCTS]
        work = sum(event.flops for event in products) / 1e9
        self.rates = {
            "machine": (self._before + _machine_rate()) / 2,
            "overall": work / seconds,
            "in_products": work / sum(event.cpu_time_total for event in products) * 1e6,
        }


class _Steps(TrainerCallback):
    def __init__(self, last: int) -> None:
        self.last, self.meter = last, _Rates()

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.global_step == 1:
            self.meter.__enter__()
        elif state.global_step == self.last:
            self.meter.__exit__()
