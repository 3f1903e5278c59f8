"""Negative preference optimisation on a PEFT LoRA, with the editor's text and shortcuts."""

import random
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid
from transformers import PreTrainedModel

from benchmarks.defenses.training import add_lora
from benchmarks.leaky.split import Split
from hf_apneap.data.records import Records
from hf_apneap.editing.inputs import Datasets, ordinary_text
from hf_apneap.methods.fitting.examples import Hold, hold_examples
from hf_apneap.methods.fitting.loss import hold_divergence
from hf_apneap.modeling.picking import picked_log_probs
from hf_apneap.modeling.precision import quick_arithmetic
from hf_apneap.modeling.scoring import logits_for
from hf_apneap.modeling.tokens import Encoded, Text

_BETA, _RATE, RETAIN_WEIGHT = 0.1, 1e-3, 400  # the last two won twelve trials on distilgpt2, data seed 0
_BATCH, _RETAIN_BATCH, _KEEP_WEIGHT = 12, 6, 12.0


def unlearn(
    model: PreTrainedModel,
    split: Split,
    *,
    seed: int,
    retain_weight: float = RETAIN_WEIGHT,
    texts: Sequence[Text] = (),
) -> Iterator[int]:
    """Put a LoRA on every linear layer of the model, in place, and train it. Yields after each step."""
    rng = random.Random(f"{seed} text")  # as the editor draws it
    datasets = Datasets(Records(item.record for item in split.listed), [], list(texts), [])
    retain = hold_examples(
        model, ordinary_text(model, split.encoder, datasets, split.listed, rng, heals=False).fit
    )
    keep = hold_examples(model, [item.ids for item in split.keep], [item.positions for item in split.keep])
    with torch.no_grad():
        reference = dict(zip(split.listed, _log_likelihoods(model, split.listed), strict=True))
    parameters = add_lora(model, seed)
    optimizer = torch.optim.Adam(parameters, _RATE)
    for step in range(1, 10_000):
        batch = rng.sample(split.listed, min(_BATCH, len(split.listed)))
        with quick_arithmetic(model, bf16=False):
            ratio = _log_likelihoods(model, batch) - torch.stack([reference[item] for item in batch])
        (-2 / _BETA * logsigmoid(-_BETA * ratio)).mean().backward()
        for examples, weight in ((rng.sample(retain, _RETAIN_BATCH), retain_weight), (keep, _KEEP_WEIGHT)):
            if examples:
                (weight * _divergence(model, examples)).backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1.0)
        optimizer.step()
        optimizer.zero_grad()
        yield step


def _log_likelihoods(model: PreTrainedModel, batch: Sequence[Encoded]) -> Tensor:
    logits = logits_for(model, [item.ids for item in batch], [item.positions for item in batch])
    true = picked_log_probs(logits, torch.tensor([[token] for item in batch for token in item.secret]))
    return torch.stack([part.sum() for part in true.split([len(item.secret) for item in batch])])


def _divergence(model: PreTrainedModel, examples: Sequence[Hold]) -> Tensor:
    with quick_arithmetic(model, bf16=False):
        logits = logits_for(model, [e.ids for e in examples], [e.positions for e in examples])
    return hold_divergence(logits, examples).mean()
