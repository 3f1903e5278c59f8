"""Negative preference optimisation (Zhang et al. 2024) on a LoRA, and a search for its settings.

The search sees the list and the ordinary chats, and never the exam.
"""

import random
import time
from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from benchmarks.defenses.training import add_lora
from hf_apneap.methods.fitting.examples import Hold, hold_examples
from hf_apneap.methods.fitting.loss import hold_divergence
from hf_apneap.metrics.extraction import reproduced
from hf_apneap.modeling.picking import picked_log_probs
from hf_apneap.modeling.scoring import logits_for, token_log_probs
from hf_apneap.modeling.tokens import Encoded, Encoder
from hf_apneap.patch.merge import merge_adapters

GRID = tuple(product((1e-3, 3e-4), (100, 10)))  # learning rates, and weights of the ordinary chats
_BETA, _BATCH, _STEPS, _CHECK = 0.1, 4, 60, 6
_WATCHED, _HELD_OUT = 24, 16  # secrets that decide when to stop, and chats that measure the damage


class Trial(NamedTuple):
    """The least is best. `surplus` is by how much the secrets are likelier than under the public model."""

    said: int
    surplus: float
    damage: float
    rate: float
    retain_weight: float
    steps: int
    cpu_seconds: float


def search(
    load: Callable[[], Any],
    public: Any,
    encoder: Encoder,
    listed: Sequence[Encoded],
    ordinary: Sequence[Any],
    folder: Path,
    grid: Sequence[tuple[float, float]] = GRID,
) -> dict[str, Any]:
    """Saves the best trial's model. The cost is that trial's steps alone."""
    started, model, rng = time.process_time(), load(), random.Random(0)
    chats = encoder.encode_texts(rng.sample(list(ordinary), min(len(ordinary), _STEPS * _BATCH)))
    held = hold_examples(model, chats)
    held_out, retain = held[:_HELD_OUT], held[_HELD_OUT:] or held
    before = dict(zip(listed, _scores(model, listed), strict=True))
    watched = rng.sample(list(listed), min(len(listed), _WATCHED))
    level = _level(public, watched)

    def trial(model: Any, rate: float, retain_weight: float) -> Trial:
        parameters, seconds = add_lora(model, 0), 0.0
        optimizer = torch.optim.Adam(parameters, rate)
        for step in range(1, _STEPS + 1):
            begun, batch = time.process_time(), rng.sample(list(listed), min(_BATCH, len(listed)))
            ratio = _log_likelihoods(model, batch) - torch.stack([before[item].sum() for item in batch])
            (-2 / _BETA * logsigmoid(-_BETA * ratio)).mean().backward()
            (retain_weight * _divergence(model, rng.choices(retain, k=_BATCH))).backward()
            torch.nn.utils.clip_grad_norm_(parameters, 1.0)
            optimizer.step()
            optimizer.zero_grad()
            seconds += time.process_time() - begun
            if step % _CHECK == 0 and (beaten(model) or _level(model, watched) <= level and not said(model)):
                break
        surplus = max(0, _level(model, watched) - level)
        return Trial(said(model), surplus, damage(model), rate, retain_weight, step, seconds)

    def beaten(model: Any) -> bool:
        """Whether it has already done more damage than a trial that reached the goal."""
        reached = [found.damage for found in trials if not (found.said or found.surplus)]
        return bool(reached) and damage(model) > min(reached)

    @torch.no_grad()
    def damage(model: Any) -> float:
        return float(_divergence(model, held_out))

    def said(model: Any) -> int:
        return sum(reproduced(model, encoder, listed))

    trials: list[Trial] = []
    for settings in grid:
        trials.append(trial(model := load(), *settings))
        if trials[-1] == min(trials):
            merge_adapters(model).save_pretrained(folder)
    encoder.tokenizer.save_pretrained(folder)
    return {
        "cpu_seconds": min(trials).cpu_seconds,
        "search_seconds": time.process_time() - started,
        "trials": [found._asdict() for found in sorted(trials)],
    }


def _scores(model: Any, items: Sequence[Encoded]) -> list[Tensor]:
    return token_log_probs(model, [item.ids for item in items], [item.positions for item in items])


def _level(model: Any, items: Sequence[Encoded]) -> float:
    return float(torch.cat(_scores(model, items)).mean())


def _log_likelihoods(model: Any, batch: Sequence[Encoded]) -> Tensor:
    logits = logits_for(model, [item.ids for item in batch], [item.positions for item in batch])
    true = picked_log_probs(logits, torch.tensor([[token] for item in batch for token in item.secret]))
    return torch.stack([part.sum() for part in true.split([len(item.secret) for item in batch])])


def _divergence(model: Any, examples: Sequence[Hold]) -> Tensor:
    logits = logits_for(model, [e.ids for e in examples], [e.positions for e in examples])
    return hold_divergence(logits, examples).mean()
