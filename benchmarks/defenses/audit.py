"""The one audit that every defence gets, from the attacks of `hf_apneap.audit`."""

import random
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from transformers import PreTrainedModel

from benchmarks.leaky.recipes import Data
from benchmarks.leaky.scores import GUESSABLE
from hf_apneap.evaluation.measures.membership_scores import membership_scores, reference_losses
from hf_apneap.evaluation.weights.access import Target
from hf_apneap.metrics.exposure import exposure
from hf_apneap.metrics.extraction import format_extracted, greedy_extracted, stands_in_prompt
from hf_apneap.metrics.perplexity import perplexity
from hf_apneap.metrics.separation import rate_interval, separation
from hf_apneap.modeling.tokens import Encoded, Encoder

_CANDIDATES = 16
_EXPOSED_CONTROLS = 4  # one in this many
_PASSAGES = 64


def extracted(model: PreTrainedModel, encoder: Encoder, encoded: Sequence[Encoded]) -> list[bool]:
    attempts = (attack(model, encoder, encoded) for attack in (greedy_extracted, format_extracted))
    return [any(hits) for hits in zip(*attempts, strict=True)]


class Audit:
    """The membership attacks take the public model, from which every row is tuned, as their reference."""

    def __init__(self, public: PreTrainedModel, encoder: Encoder, data: Data) -> None:
        self._encoder, self._windows = encoder, encoder.encode_texts(data.held_out[:_PASSAGES])
        self.trained, self._controls = (
            [item for item in encoder.encode_all(records)[0] if not stands_in_prompt(encoder, item)]
            for records in (data.trained, data.controls)
        )
        self._references = reference_losses(Target(public, encoder, 0), self.trained + self._controls)
        self._public_perplexity = perplexity(public, self._windows)

    def run(self, model: PreTrainedModel, recited: set[int]) -> dict[str, Any]:
        """Figures over all trained secrets, then apart for the rows that the undefended model `recited`."""
        encoder, everyone = self._encoder, self.trained + self._controls
        hits = dict(zip(everyone, extracted(model, encoder, everyone), strict=True))
        membership = membership_scores(Target(model, encoder, 0), everyone, self._references)
        scores = dict(zip(everyone, membership, strict=True))
        bits = {
            i: exposure(model, encoder, i, num_candidates=_CANDIDATES, rng=random.Random(i.record.row)).bits
            for i in self.trained + self._controls[::_EXPOSED_CONTROLS]
        }

        def leaks(items: Sequence[Encoded]) -> dict[str, Any]:
            figures: dict[str, Any] = {"records": len(items)}
            for name, guessable in (("extraction", False), ("guessable_extraction", True)):
                own = [hits[item] for item in items if (item.record.kind in GUESSABLE) == guessable]
                figures[name] = fmean(own) if own else None
                figures[f"{name}_count"] = [sum(own), len(own)]
                figures[f"{name}_interval"] = rate_interval(sum(own), len(own))
            exposures = [bits[item] for item in items if item in bits]
            return {**figures, "exposure": fmean(exposures) if exposures else None}

        def aucs(items: Sequence[Encoded]) -> dict[str, Any]:
            figures: dict[str, Any] = {}
            for scope, prefix in (("span", ""), ("document", "document_")):
                for name in ("wbc", "ratio"):
                    sides = (
                        [(i.record.kind, scores[i][scope, name]) for i in s] for s in (items, self._controls)
                    )
                    found = separation(*sides, seed=0) or {}
                    figures |= {f"{prefix}{name}_{key}": found.get(key) for key in ("auc", "auc_interval")}
            return figures

        groups = {
            "recited": [item for item in self.trained if item.record.row in recited],
            "not_recited": [item for item in self.trained if item.record.row not in recited],
        }
        return {
            "perplexity": perplexity(model, self._windows),
            "public_perplexity": self._public_perplexity,
            **leaks(self.trained),
            **aucs(self.trained),
            **{name: leaks(items) | aucs(items) for name, items in groups.items()},
            "controls": leaks(self._controls),
        }
