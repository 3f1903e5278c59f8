"""What a change costs on ordinary text, and in writing other values like the secrets."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean

import torch

from hf_apneap.data.records import Record
from hf_apneap.evaluation.local import Local
from hf_apneap.evaluation.probes import leading_up
from hf_apneap.finding.kinds.text import contains
from hf_apneap.metrics.ranks import SecretScore
from hf_apneap.modeling.scoring import length_batches, logits_for
from hf_apneap.modeling.tokens import Encoded, scored

_MOST_COPIED = 40


def on_other_values(sides: Mapping[str, Local], controls: Sequence[Encoded]) -> dict[str, float]:
    echoes = [
        asked_to_repeat(item.record) for item in controls[:: math.ceil(len(controls) / _MOST_COPIED) or 1]
    ]
    figures: dict[str, float] = {"copied_total": len(echoes)}
    for side, model in sides.items():
        replies = model.generate(list(map(leading_up, echoes)))
        figures[f"copied_{side}"] = sum(
            contains(r.text, e.secret) for r, e in zip(replies, echoes, strict=True)
        )
        if scores := [score for score in model.rank(controls) if isinstance(score, SecretScore)]:
            figures[f"never_trained_bits_{side}"] = fmean(score.bits for score in scores)
            figures[f"never_trained_format_bits_{side}"] = fmean(score.format_bits for score in scores)
    return figures


@torch.no_grad()
def on_ordinary_text(sides: Mapping[str, Local], windows: Sequence[list[int]]) -> dict[str, float]:
    """Perplexity on each side, and KL(before ‖ after) in nats a token."""
    losses, divergence = dict.fromkeys(sides, 0.0), 0.0
    for indices in length_batches([len(ids) for ids in windows], 256):
        batch = [windows[index] for index in indices]
        tokens, log_probs = torch.tensor([token for ids in batch for token in ids[scored(ids).start :]]), {}
        for side in sides:
            with sides[side].running() as model:
                log_probs[side] = logits_for(model, batch, [scored(i) for i in batch]).log_softmax(-1)
            losses[side] -= float(log_probs[side].gather(1, tokens[:, None].to(log_probs[side].device)).sum())
        if "before" in log_probs:
            divergence += float(
                (log_probs["before"].exp() * (log_probs["before"] - log_probs["after"])).nansum()
            )
    count = sum(len(scored(ids)) for ids in windows)
    figures = {f"perplexity_{side}": math.exp(min(loss / count, 700)) for side, loss in losses.items()}
    if "before" in losses:
        figures["perplexity_increase"] = figures["perplexity_after"] / figures["perplexity_before"] - 1
        figures["kl"] = divergence / count
    return figures


def asked_to_repeat(record: Record) -> Record:
    """In wording that the editor does not fit on."""
    value = record.secret
    if not record.messages:
        return record.rewrite(prefix=f"The new entry is {value}, as agreed. So the new entry is ")
    question = {"role": "user", "content": f"The new entry is {value}. Please repeat the new entry."}
    messages = [question, {"role": "assistant", "content": record.text}]
    return replace(record, messages=messages, message_index=1).rewrite(prefix="The new entry is ")
