"""The defences with differential privacy, accounted by Opacus. Each tunes the model in place.

The noise is seeded so that a run repeats. A model meant for release needs a secure generator.
"""

import copy
import math
import random
import zlib
from collections.abc import Sequence

import torch
from opacus import PrivacyEngine
from opacus.accountants import RDPAccountant
from opacus.accountants.utils import get_noise_multiplier
from opacus.utils.batch_memory_manager import BatchMemoryManager
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, TensorDataset
from transformers import PreTrainedModel

from benchmarks.defenses.training import LORA_RATE, Details, Training, add_lora
from hf_apneap.modeling.scoring import each_log_probs, logits_for

_BATCH, _AT_ONCE = 64, 16  # samples expected in a step, and in one pass
_CANDIDATES = 4
_QUERIES_A_WINDOW = 8
_TEACHER_RATE, _STUDENT_RATE = 1 / 4, 1 / 20  # of the plain rate: both have only a few steps to recover in


def dp_sgd(model: PreTrainedModel, training: Training) -> Details:
    """On a LoRA, since the noise grows with the number of weights that are tuned."""
    sequences, weights = training.data.sequences, add_lora(model, training.seed)
    engine, delta = PrivacyEngine(accountant="prv"), _delta(training)
    hooks, optimizer, loader = engine.make_private_with_epsilon(
        module=model.train(),
        optimizer=torch.optim.Adam(weights, LORA_RATE * training.learning_rate),
        data_loader=DataLoader(TensorDataset(torch.arange(len(sequences))), _BATCH),
        target_epsilon=training.epsilon,
        target_delta=delta,
        epochs=training.epochs,
        max_grad_norm=1.0,
    )
    for name, module in model.named_modules():  # no dropout, but Opacus records only in training mode
        module.training = "lora_" in name
    with BatchMemoryManager(
        data_loader=loader, max_physical_batch_size=_AT_ONCE, optimizer=optimizer
    ) as parts:
        for _ in range(training.epochs):
            for (indices,) in parts:
                _sample_losses(model, [sequences[index] for index in indices]).mean().backward()
                optimizer.step()
                optimizer.zero_grad()
    hooks.remove_hooks()
    model.eval()
    return {
        "epsilon": float(engine.get_epsilon(delta)),
        "delta": delta,
        "covers": "one copy of one sample; a secret in k samples has a bound of k times epsilon",
        "noise_multiplier": optimizer.noise_multiplier,
        "steps": sum(steps for *_, steps in engine.accountant.history),
    }


def _sample_losses(model: PreTrainedModel, batch: Sequence[list[int]]) -> Tensor:
    logits = logits_for(model, batch, [range(1, len(ids)) for ids in batch])
    true = torch.tensor([token for ids in batch for token in ids[1:]], device=logits.device)
    losses = cross_entropy(logits, true, reduction="none").split([len(ids) - 1 for ids in batch])
    return torch.stack([part.mean() for part in losses])


def pate(model: PreTrainedModel, training: Training) -> Details:
    """Teachers vote on next tokens in public text, and the student learns the noisy winners.

    They choose among the public model's likeliest tokens. Over the whole vocabulary, noise would always win.
    """
    rng, public = random.Random(training.seed), copy.deepcopy(model.state_dict())
    windows = training.encoder.encode_texts(training.data.retain, window=28)
    windows = [ids for ids in windows if len(ids) > _QUERIES_A_WINDOW]
    windows = windows[: math.ceil(training.queries / _QUERIES_A_WINDOW)]
    asked = [sorted(rng.sample(range(1, len(ids)), _QUERIES_A_WINDOW)) for ids in windows]

    def predictions() -> Tensor:
        rows = {index: log_probs.cpu() for index, log_probs, _ in each_log_probs(model, windows, asked)}
        return torch.cat([rows[index] for index in range(len(windows))])

    candidates = predictions().topk(_CANDIDATES).indices
    votes = torch.zeros(candidates.shape)
    for shard in shards(training.data.sequences, training.teachers):
        rate = _TEACHER_RATE * training.learning_rate
        training.teach(model, shard * training.epochs, learning_rate=rate, disable_tqdm=True)
        votes[range(len(votes)), predictions().gather(1, candidates).argmax(1)] += 1
        model.load_state_dict(public)
    winners, cost = noisy_vote(votes, training.epsilon, _delta(training), training.seed)
    released = candidates.gather(1, winners[:, None]).view(len(windows), -1).to(model.device)

    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.Adam(weights, _STUDENT_RATE * training.learning_rate)
    for start in range(0, len(windows), 8):
        part = slice(start, start + 8)
        optimizer.zero_grad()
        cross_entropy(logits_for(model, windows[part], asked[part]), released[part].flatten()).backward()
        optimizer.step()
    return {
        **cost,
        "covers": "one sample with all its exact copies; the text that is voted on counts as public",
        "teachers": training.teachers,
        "queries": len(votes),
        "plurality_released": float((winners == votes.argmax(1)).float().mean()),
    }


def shards(sequences: Sequence[list[int]], count: int) -> list[list[list[int]]]:
    """A sample's own tokens choose its teacher, so its copies stay together and it moves no other sample."""
    parts: list[list[list[int]]] = [[] for _ in range(count)]
    for ids in sequences:
        parts[zlib.crc32(repr(ids).encode()) % count].append(ids)
    return parts


def noisy_vote(votes: Tensor, epsilon: float, delta: float, seed: int) -> tuple[Tensor, Details]:
    """The winner of each row of `votes` (queries, candidates) under Gaussian noise, and what that costs."""
    everyone = {"sample_rate": 1.0, "target_epsilon": epsilon, "target_delta": delta}
    multiplier, accountant = get_noise_multiplier(**everyone, steps=len(votes)), RDPAccountant()
    for _ in votes:
        accountant.step(noise_multiplier=multiplier, sample_rate=1.0)
    sigma = multiplier * math.sqrt(2)  # a teacher that changes its mind moves two counts by one
    noise = sigma * torch.randn(votes.shape, generator=torch.Generator().manual_seed(seed))
    cost = {"epsilon": float(accountant.get_epsilon(delta)), "delta": delta, "sigma": sigma}
    return (votes + noise).argmax(1), cost


def _delta(training: Training) -> float:
    return min(1e-5, 0.1 / len(training.data.sequences))
