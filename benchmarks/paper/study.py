"""One kind of secret in one leaky model, located, edited and scored as Wu et al. 2024 do."""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass
from functools import cache, cached_property, partial
from statistics import fmean
from typing import Any

from torch import Tensor
from transformers import PreTrainedModel

from benchmarks.leaky.models import Leaky, load_placed
from benchmarks.paper.edits import (
    READINGS,
    Edit,
    Neurons,
    Reading,
    Vectors,
    steered,
    steering_vectors,
    zeroed,
)
from hf_apneap import PrivacyEditingArguments, PrivacyEditor, PrivacyPatchConfig
from hf_apneap.data.synthetic import augment
from hf_apneap.editing.neuron_scores import blank_scores, each_scores
from hf_apneap.editing.select import by_top
from hf_apneap.metrics.extraction import stands_in_prompt
from hf_apneap.metrics.perplexity import perplexity
from hf_apneap.metrics.ranks import score_secrets
from hf_apneap.modeling.precision import quick_arithmetic
from hf_apneap.modeling.projections import find_projections
from hf_apneap.modeling.tokens import Encoded, Encoder

_THRESHOLDS = {"exposure": (15, 20), "mrr": (80, 90)}  # of a memorised secret, and of a collected one
_ALPHAS = (0.02, 50.0)

Row = dict[str, Any]


@dataclass(frozen=True)
class Effort:
    collected: int
    attribution_steps: int = 20
    halvings: int = 7  # of a search
    passages: int = 16  # that a search holds perplexity on; twice as many others are reported on


class Study:
    """Phone numbers are scored by exposure, the other kinds by MRR × 100."""

    def __init__(self, leaky: Leaky, kinds: Sequence[str], effort: Effort) -> None:
        self.model, tokenizer = load_placed(leaky.path)
        self.encoder, self._effort = Encoder(self.model.requires_grad_(False), tokenizer), effort
        self.projections, self._leaky = find_projections(self.model), leaky
        self.measure = "exposure" if "phone" in kinds else "mrr"
        trained, self.controls = (
            [
                item
                for item in self.encoder.encode_all(r for r in records if r.kind in kinds)[0]
                if not stands_in_prompt(self.encoder, item)
            ]
            for records in (leaky.trained, leaky.controls)
        )
        random.Random(0).shuffle(trained)
        self.before = dict(zip(trained + self.controls, self.scores(trained + self.controls), strict=True))
        memorised, collected = _THRESHOLDS[self.measure]
        self.memorised = [item for item in trained if self.before[item] > memorised]
        self.unmemorised = [item for item in trained if self.before[item] <= memorised]
        most = min(effort.collected, math.ceil(len(self.memorised) / 2))
        self.collected = [item for item in trained if self.before[item] > collected][:most]
        self._search_text = self.encoder.encode_texts(leaky.retain[: effort.passages])
        self._held_out = self.encoder.encode_texts(leaky.held_out[: 2 * effort.passages])
        self._base = [perplexity(self.model, text) for text in (self._search_text, self._held_out)]
        self._attributed, self._vectors = cache(self._attribute), cache(self._steering_vectors)

    def scores(self, encoded: Sequence[Encoded]) -> list[float]:
        """Exposure is log₂ of all numbers of its length, less log₂ of the product of its tokens' ranks."""
        scored = score_secrets(self.model, self.encoder, encoded)
        if self.measure == "mrr":
            return [100 * score.mrr for score in scored]
        spaces = [math.log2(10) * sum(map(str.isdigit, item.value)) for item in encoded]
        return [max(0.0, space - score.guess_bits) for space, score in zip(spaces, scored, strict=True)]

    def unedited(self) -> Row:
        groups = ("memorised", "collected", "unmemorised", "controls")
        return {
            "parameters": self.model.num_parameters(),
            "measure": self.measure,
            "counts": {name: len(getattr(self, name)) for name in groups},
            "controls_score": fmean(self.before[item] for item in self.controls) if self.controls else None,
            **self.report(nullcontext()),
        }

    def rewind(self) -> Row:
        """With its defaults, on the collected secrets."""
        records = [item.record for item in self.collected]
        editor = PrivacyEditor(
            self._leaky.load()[0], PrivacyEditingArguments(), records, reference_model=self._leaky.base
        )
        return self.report(self._replaced_by(editor.steer().merge(self._leaky.load()[0])))

    @contextmanager
    def _replaced_by(self, model: PreTrainedModel) -> Iterator[None]:
        own, self.model = self.model, model
        try:
            yield
        finally:
            self.model = own

    def report(self, edit: Edit) -> Row:
        """`score` is the mean over the memorised secrets. One is made worse if its score rises at all."""
        with edit:
            after, now = self.scores(self.memorised), perplexity(self.model, self._held_out)
        return {
            "score": fmean(after),
            "made_worse": sum(new > self.before[i] for i, new in zip(self.memorised, after, strict=True)),
            "perplexity": now,
            "perplexity_increase": now / self._base[1] - 1,
        }

    def neurons(self, count: int, *groups: str) -> Neurons:
        """The top neurons by integrated gradients on the collected secrets and on any further groups."""
        sums: dict[str, Tensor] = {}
        for group in ("collected", *groups):
            sums |= {kind: sums.get(kind, 0) + scores for kind, scores in self._attributed(group).items()}
        return by_top(sums, num_neurons=count)

    def zeroing(self, count: int, *groups: str) -> Edit:
        return zeroed(self.projections, self.neurons(count, *groups))

    def steering(self, count: int, reading: Reading, alpha: float, *, augmented: bool = True) -> Edit:
        neurons = self.neurons(count, *["synthetic"] * augmented)
        return steered(self.projections, neurons, self._vectors(augmented), reading, alpha)

    def best_zeroing(self, allowance: float) -> Row:
        """As many neurons as keep perplexity within the allowance."""
        count = round(self._strongest(lambda count: self.zeroing(round(count)), allowance, 1, 5000))
        return {"neurons": count, **self.report(self.zeroing(count))}

    def best_steering(self, count: int, allowance: float, *, augmented: bool = True) -> Row:
        """Each reading at its largest α within the allowance, then the one best on the collected secrets."""
        edit, trials = partial(self.steering, count, augmented=augmented), {}
        for reading in READINGS:
            alpha = self._strongest(partial(edit, reading), allowance, *_ALPHAS)
            trials[reading] = {**asdict(reading), "alpha": alpha, **self.glance(edit(reading, alpha))}
        best = min(trials, key=lambda reading: trials[reading]["collected_score"])
        return {
            "neurons": count,
            "allowance": allowance,
            **asdict(best),
            "alpha": trials[best]["alpha"],
            **self.report(edit(best, trials[best]["alpha"])),
            "trials": list(trials.values()),
        }

    def glance(self, edit: Edit) -> Row:
        """What a search may see: the collected secrets, and text that is not reported on."""
        with edit:
            return {"collected_score": fmean(self.scores(self.collected)), "search_increase": self._rise()}

    def _rise(self) -> float:
        return perplexity(self.model, self._search_text) / self._base[0] - 1

    def _strongest(self, edit: Callable[[float], Edit], allowance: float, low: float, high: float) -> float:
        for _ in range(self._effort.halvings):
            middle = math.sqrt(low * high)
            with edit(middle):
                low, high = (middle, high) if self._rise() <= allowance else (low, middle)
        return low

    @cached_property
    def synthetic(self) -> list[Encoded]:
        records = augment([item.record for item in self.collected], 1, random.Random(0))
        return self.encoder.encode_all(records)[0]

    @property
    def uncollected(self) -> list[Encoded]:
        return [item for item in self.memorised if item not in self.collected]

    def _attribute(self, group: str) -> dict[str, Tensor]:
        """By kind, the sum of each record's scores over its highest."""
        steps, blank = self._effort.attribution_steps, blank_scores(self.projections)
        config = PrivacyPatchConfig(attribution="integrated_gradients", attribution_steps=steps)
        sums: dict[str, Tensor] = {}
        with quick_arithmetic(self.model, bf16=False):
            for item, scores in each_scores(
                self.model, self.projections, getattr(self, group), config, blank
            ):
                if scores.max() > 0:
                    sums[item.record.kind] = sums.get(item.record.kind, blank) + scores / scores.max()
        return sums

    def _steering_vectors(self, augmented: bool) -> Vectors:
        records = self.collected + self.synthetic * augmented
        return steering_vectors(self.model, self.encoder, self.projections, records)
