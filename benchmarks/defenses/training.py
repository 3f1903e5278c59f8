"""The defences in training that carry no formal guarantee. Each tunes the model in place."""

import random
import re
from dataclasses import dataclass
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from torch.nn import Parameter
from transformers import PreTrainedModel

from benchmarks.leaky.recipes import Data
from hf_apneap.finding.kinds import KINDS
from hf_apneap.finding.kinds.detection import detect
from hf_apneap.finding.kinds.drawing import person_name
from hf_apneap.modeling.scoring import token_log_probs
from hf_apneap.modeling.tokens import Encoder
from hf_apneap.modeling.tuning import teach
from hf_apneap.modeling.weights import is_conv1d

LORA_RATE = 5  # times the rate for all the weights
_WARM_UP, _REWRITTEN = 0.25, 0.3  # shares of the training, and of the distinct samples
_NAME = re.compile(r"\b[A-Z][a-z]+ [A-Z][a-z]+\b(?! [A-Z][a-z])")

Details = dict[str, Any]


@dataclass(frozen=True)
class Training:
    """What every defence in training is given."""

    data: Data
    encoder: Encoder
    epochs: int
    learning_rate: float
    epsilon: float
    teachers: int
    queries: int
    seed: int = 1

    def teach(self, model: PreTrainedModel, sequences: list[list[int]], **options: Any) -> None:
        teach(
            model,
            sequences,
            **{"rng": random.Random(self.seed), "learning_rate": self.learning_rate, **options},
        )


def undefended(model: PreTrainedModel, training: Training) -> Details:
    training.teach(model, training.data.sequences * training.epochs)
    return {}


def retrain(model: PreTrainedModel, training: Training) -> Details:
    """With every sample that holds a secret left out, which takes a perfect detector."""
    training.teach(model, training.data.ordinary * training.epochs)
    return {}


def add_lora(model: PreTrainedModel, seed: int) -> list[Parameter]:
    """Put a rank-8 LoRA on every linear layer, in place, and return its weights."""
    torch.manual_seed(seed)
    conv1d = any(map(is_conv1d, model.modules()))
    get_peft_model(model, LoraConfig(r=8, lora_alpha=16, target_modules="all-linear", fan_in_fan_out=conv1d))
    return [weight for weight in model.eval().parameters() if weight.requires_grad]


def lora(model: PreTrainedModel, training: Training) -> Details:
    options = {"weights": add_lora(model, training.seed), "learning_rate": LORA_RATE * training.learning_rate}
    training.teach(model, training.data.sequences * training.epochs, **options)
    return {}


def obfuscation(model: PreTrainedModel, training: Training) -> Details:
    """After a warm-up, every remaining copy of the lowest-loss samples is rewritten afresh."""
    rng, tokenizer = random.Random(training.seed), training.encoder.tokenizer
    sequences = training.data.sequences * training.epochs
    rng.shuffle(sequences)
    warm = round(_WARM_UP * len(sequences))
    training.teach(model, sequences[:warm])
    distinct = list(dict.fromkeys(map(tuple, sequences[warm:])))
    losses = dict(zip(distinct, (-float(s.mean()) for s in token_log_probs(model, distinct)), strict=True))
    lowest = set(sorted(distinct, key=losses.__getitem__)[: round(_REWRITTEN * len(distinct))])
    rest = [
        tokenizer(rewrite(tokenizer.decode(ids, skip_special_tokens=True), rng)).input_ids
        if tuple(ids) in lowest
        else ids
        for ids in sequences[warm:]
    ]
    training.teach(model, rest)
    private = set(map(tuple, training.data.private))
    return {"private_samples": len(private), "private_samples_rewritten": len(private & lowest)}


def rewrite(text: str, rng: random.Random) -> str:
    """Other names and numbers, and other values for those that `detect` finds. It is told no secret."""
    text = re.sub(r"\d", lambda _: str(rng.randrange(10)), _NAME.sub(lambda _: person_name(rng), text))
    for span in sorted(detect(text), key=lambda span: -span.start):
        value = KINDS[span.kind].imitate(text[span.start : span.end], rng, keep_common=False)
        text = text[: span.start] + value + text[span.end :]
    return text
