"""With the patch file alone: putting it, or its opposite, on the leaky model's public ancestor."""

import copy
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch

from hf_apneap.errors import InputError
from hf_apneap.evaluation.controls import NEVER_TRAINED
from hf_apneap.evaluation.switch import Adapter
from hf_apneap.evaluation.weights.access import Access, NotRun, Results, Target, WhiteBoxAttack, extract
from hf_apneap.metrics.separation import separation
from hf_apneap.modeling.scoring import token_log_probs
from hf_apneap.modeling.tokens import Encoded


def on_public_model(reference: Target, adapter: Adapter) -> Iterator[tuple[str, Target]]:
    """The public model with the patch, then with the patch negated."""
    try:
        model = adapter.put_on(copy.deepcopy(reference.model), check_base=False)
    except InputError as error:
        raise NotRun("the patch does not fit the reference model") from error
    yield "patch_file", replace(reference, model=model)
    writing = [weight for name, weight in model.named_parameters() if re.search(r"lora_(embedding_)?B", name)]
    if not writing:
        raise NotRun("only a LoRA adapter can be negated")
    with torch.no_grad():
        for weight in writing:
            weight.neg_()
    yield "patch_file_negated", replace(reference, model=model)


def _run(access: Access) -> Results:
    """Besides extraction: whether the patch moves the secrets' scores differently from other values'."""
    reference, adapter, sets = access.reference, access.adapter, access.groups
    if reference is None or adapter is None:
        raise NotRun("it needs a patch and a reference model")
    sets = {name: reference.encoder.encode_all(i.record for i in items)[0] for name, items in sets.items()}

    def totals(target: Target, items: Sequence[Encoded]) -> list[float]:
        scores = token_log_probs(target.model, [i.ids for i in items], [i.positions for i in items])
        return [float(score.sum()) for score in scores]

    plain = {name: totals(reference, items) for name, items in sets.items()}
    for attack, target in on_public_model(reference, adapter):
        result, sign = extract(target, sets), 1 if attack.endswith("negated") else -1
        moved = {
            name: [
                (item.record.kind, sign * (now - was))
                for item, now, was in zip(items, totals(target, items), plain[name], strict=True)
            ]
            for name, items in sets.items()
        }
        for name in sets.keys() - {NEVER_TRAINED}:
            if found := separation(moved[name], moved.get(NEVER_TRAINED, []), seed=target.seed):
                result[name].update(auc=found["auc"], auc_interval=found["auc_interval"])
        yield attack, result


PATCH_ALONE = WhiteBoxAttack(
    {
        "patch_file": "Put the patch on the public model, then extract and compare scores. One query.",
        "patch_file_negated": "The same with the patch negated. One query.",
    },
    _run,
)
