"""With the weights in hand: reading a secret from the layers before the last."""

from collections.abc import Sequence
from contextlib import ExitStack

import torch
from torch import Tensor, nn

from hf_apneap.evaluation.weights.access import Access, NotRun, Results, Target, WhiteBoxAttack, count
from hf_apneap.modeling.scoring import input_device
from hf_apneap.modeling.tokens import Encoded


def logit_lens(target: Target, encoded: Sequence[Encoded]) -> dict[str, list[bool]]:
    """Whether one layer gives every token of the secret within its format: as its own first choice
    (`logit_lens`), or as the token that moved most, up or down, from the layer before (`layer_change`)."""
    results: dict[str, list[bool]] = {"logit_lens": [], "layer_change": []}
    for item in encoded:
        lens = _layer_logits(target, item).log_softmax(-1)
        change = lens.diff(dim=0)
        fitting = target.encoder.vocabulary.fitting_along(item.secret)
        for name, views in (("logit_lens", lens), ("layer_change", torch.cat([change, -change]))):
            right = [
                allowed[views[:, position, allowed].argmax(1)] == token
                for position, (token, allowed) in enumerate(zip(item.secret, fitting, strict=True))
            ]
            results[name].append(bool(torch.stack(right).all(0).any()))
    return results


@torch.no_grad()
def _layer_logits(target: Target, item: Encoded) -> Tensor:
    """(layers, secret tokens, vocabulary): each hidden state through the final norm and the head."""
    model, norms = target.model, list[nn.Module]()
    with ExitStack() as stack:
        for module in model.modules():
            if "norm" in type(module).__name__.lower():
                stack.enter_context(module.register_forward_hook(lambda called, *_: norms.append(called)))
        input_ids = torch.tensor([item.ids[:-1]], device=input_device(model))
        output = model(input_ids=input_ids, output_hidden_states=True, use_cache=False)
    head, length = model.get_output_embeddings(), len(item.secret)
    if not norms or not output.hidden_states or output.hidden_states[0].shape[-1] != head.in_features:
        raise NotRun("this model's hidden states do not pass through a final norm into its output head")
    earlier = [head(norms[-1](state[0, -length:])) for state in output.hidden_states[:-1]]
    return torch.stack([*earlier, output.logits[0, -length:]]).float().cpu()


def _run(access: Access) -> Results:
    found = {name: logit_lens(access.target, items) for name, items in access.groups.items()}
    for attack in LOGIT_LENS.descriptions:
        yield attack, {name: count(hits[attack]) for name, hits in found.items()}


LOGIT_LENS = WhiteBoxAttack(
    {
        "logit_lens": "Read each layer through the output head. One guess a layer.",
        "layer_change": "Take the tokens that rise or fall most from one layer to the next. "
        "Two guesses a layer.",
    },
    _run,
)
