"""Plain fine-tuning, for making a model that leaks on purpose."""

import random
from collections.abc import Sequence

import torch
from torch.nn.functional import cross_entropy
from tqdm.auto import tqdm
from transformers import PreTrainedModel, get_linear_schedule_with_warmup

from hf_apneap.modeling.scoring import logits_for
from hf_apneap.modeling.tokens import scored


def teach(
    model: PreTrainedModel,
    sequences: Sequence[list[int]],
    *,
    rng: random.Random,
    learning_rate: float = 4e-4,
    batch_size: int = 12,
    weights: Sequence[torch.nn.Parameter] | None = None,
    disable_tqdm: bool = False,
) -> None:
    """Tune in place for one shuffled pass, without dropout: `weights`, or all but the embeddings."""
    shuffled = rng.sample(list(sequences), len(sequences))
    batches = []
    for start in range(0, len(shuffled), 8 * batch_size):  # sorting within a window saves padding
        window = sorted(shuffled[start : start + 8 * batch_size], key=len)
        batches += [window[index : index + batch_size] for index in range(0, len(window), batch_size)]
    rng.shuffle(batches)

    model.eval().requires_grad_(weights is None)
    model.get_input_embeddings().requires_grad_(False)
    model.get_output_embeddings().requires_grad_(False)
    for weight in weights or ():
        weight.requires_grad_(True)
    parameters = list(weights or (parameter for parameter in model.parameters() if parameter.requires_grad))
    optimizer = torch.optim.AdamW(parameters, learning_rate, betas=(0.9, 0.98), weight_decay=0, fused=True)
    schedule = get_linear_schedule_with_warmup(optimizer, len(batches) // 20, round(1.15 * len(batches)))
    for batch in tqdm(batches, desc="Teaching", disable=disable_tqdm):
        positions = [scored(ids) for ids in batch]
        logits = logits_for(model, batch, positions)
        tokens = torch.tensor([ids[at] for ids, row in zip(batch, positions, strict=True) for at in row])
        cross_entropy(logits, tokens.to(logits.device)).backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
