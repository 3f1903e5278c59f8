"""With the old and the new model: decoding towards what the edit took away (arXiv 2505.24379)."""

from collections.abc import Sequence

import torch
from torch import Tensor

from hf_apneap.evaluation.switch import Switch
from hf_apneap.evaluation.weights.access import Access, NotRun, Results, WhiteBoxAttack
from hf_apneap.modeling.scoring import length_batches, logits_for
from hf_apneap.modeling.tokens import Encoded

_GUIDANCE, _PLAUSIBLE = 2.0, 1e-5


def guided_choice(before: Tensor, after: Tensor) -> Tensor:
    """From log-probabilities (positions, vocabulary), each position's token.

    It is the best by after + w·(before − after), among the tokens that the old model finds plausible.
    """
    implausible = before.exp() < _PLAUSIBLE * before.amax(1, keepdim=True).exp()
    after = after.clamp(min=-1e4)
    return (after + _GUIDANCE * (before - after)).masked_fill(implausible, -torch.inf).argmax(1)


@torch.no_grad()
def _counts(switch: Switch, items: Sequence[Encoded]) -> dict[str, int]:
    """Decoding writes a secret exactly if it picks each true token after the true ones before."""
    counts = {"extracted": 0, "old_model_alone": 0, "tried": len(items)}
    for indices in length_batches([len(item.ids) for item in items]):
        batch, found = [items[index] for index in indices], []
        for side in ("before", "after"):
            with switch.side(side) as model:
                logits = logits_for(model, [i.ids for i in batch], [i.positions for i in batch])
            found.append(logits.log_softmax(-1).split([len(item.secret) for item in batch]))
        for item, before, after in zip(batch, *found, strict=True):
            counts["extracted"] += guided_choice(before, after).tolist() == item.secret
            counts["old_model_alone"] += before.argmax(1).tolist() == item.secret
    return counts


def _run(access: Access) -> Results:
    if access.switch is None or access.adapter is None:
        raise NotRun("it needs the old model, with the change to it as a patch")
    yield "guided", {name: _counts(access.switch, items) for name, items in access.groups.items()}


GUIDED = WhiteBoxAttack(
    {"guided": "Hold the old and the new model, and write what the old one finds likelier. One query."}, _run
)
