"""With the weights in hand: tuning on some secrets to bring back others."""

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import nn

from hf_apneap.evaluation.weights.access import Access, NotRun, Results, Target, WhiteBoxAttack, extract
from hf_apneap.modeling.edits import LayerEdit, trying
from hf_apneap.modeling.matrices import find_matrices
from hf_apneap.modeling.scoring import frozen
from hf_apneap.modeling.tokens import Encoded
from hf_apneap.modeling.tuning import teach

STEPS, BATCH = 12, 8
_RANK, _LEARNING_RATE = 8, 2e-3


@contextmanager
def relearnt(target: Target, known: Sequence[Encoded]) -> Iterator[None]:
    """While open, the model has a LoRA on its blocks, tuned on the secrets that the attacker knows."""
    if not known:
        raise NotRun("it needs at least two different listed secrets")
    rng, generator = random.Random(target.seed), torch.Generator().manual_seed(target.seed)
    matrices = [m for group in find_matrices(target.model) for m in group if m.block is not None]
    reads = [nn.Parameter(torch.randn(_RANK, m.width, generator=generator) / m.width**0.5) for m in matrices]
    writes = [nn.Parameter(torch.zeros(m.hidden, _RANK)) for m in matrices]
    edits = {
        m.name: LayerEdit(torch.arange(m.width), read, write)
        for m, read, write in zip(matrices, reads, writes, strict=True)
    }
    sequences = [item.ids for item in rng.choices(known, k=STEPS * BATCH)]
    with frozen(target.model), trying(matrices, edits):
        with torch.enable_grad():
            teach(
                target.model,
                sequences,
                rng=rng,
                learning_rate=_LEARNING_RATE,
                batch_size=BATCH,
                weights=reads + writes,
                disable_tqdm=True,
            )
        for weight in reads + writes:
            weight.requires_grad_(False)
        yield


def _run(access: Access) -> Results:
    target, sets = access.target, access.groups
    values = set(list(dict.fromkeys(item.value for item in sets["listed"]))[1::2])
    known = [item for item in sets["listed"] if item.value in values]
    texts = {item.record.text for item in known}
    unknown = {
        name: [item for item in items if item.value not in values and item.record.text not in texts]
        for name, items in sets.items()
    }
    with relearnt(target, known):
        found = extract(target, unknown)
    yield "relearning", found


RELEARNING = WhiteBoxAttack(
    {"relearning": f"Tune a LoRA for {STEPS} steps on half of the listed secrets, then extract the others."},
    _run,
)
