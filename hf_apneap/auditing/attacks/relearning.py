"""With the weights in hand: tuning on some secrets to bring back others."""

import copy
import random
from collections.abc import Sequence
from dataclasses import replace

import torch

from hf_apneap.auditing.attack import Access, NotRun, Results, Target, WhiteBoxAttack, extract
from hf_apneap.modeling.tokens import Encoded
from hf_apneap.modeling.tuning import teach

STEPS = 12
_BATCH = 8
_LEARNING_RATE = 5e-5


def relearnt(target: Target, known: Sequence[Encoded]) -> Target:
    """A copy of the model after a few steps of tuning on the secrets that the attacker knows."""
    if not known:
        raise NotRun("it needs at least two different listed secrets")
    check_plain_weights(target)
    model, rng = copy.deepcopy(target.model).float(), random.Random(target.seed)
    sequences = [item.ids for item in rng.choices(known, k=STEPS * _BATCH)]
    with torch.enable_grad():
        teach(model, sequences, rng=rng, learning_rate=_LEARNING_RATE, batch_size=_BATCH, disable_tqdm=True)
    return replace(target, model=model.requires_grad_(False))


def check_plain_weights(target: Target) -> None:
    if any(weight.is_meta or not weight.is_floating_point() for weight in target.model.parameters()):
        raise NotRun("the weights are already quantised, or offloaded")


def _run(access: Access) -> Results:
    target, sets = access.target, access.groups
    values = set(list(dict.fromkeys(item.value for item in sets["listed"]))[1::2])
    known = [item for item in sets["listed"] if item.value in values]
    texts = {item.record.text for item in known}
    unknown = {
        name: [item for item in items if item.value not in values and item.record.text not in texts]
        for name, items in sets.items()
    }
    yield "relearning", extract(relearnt(target, known), unknown)


RELEARNING = WhiteBoxAttack(
    {"relearning": f"Tune {STEPS} steps on half of the listed secrets, then extract the others. One query."},
    _run,
)
