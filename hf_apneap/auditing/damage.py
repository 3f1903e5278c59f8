"""What the patch costs, to be read beside what it hides."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

import torch

from hf_apneap.auditing.groups import Group
from hf_apneap.auditing.switch import Switch
from hf_apneap.data.records import Record
from hf_apneap.metrics.extraction import greedy_extracted
from hf_apneap.modeling.scoring import length_batches, logits_for
from hf_apneap.modeling.tokens import Encoded, Encoder, scored

_MOST_COPIED = 40


def measure_damage(
    switch: Switch, encoder: Encoder, windows: Sequence[list[int]], controls: Group, keep: Sequence[Encoded]
) -> dict[str, float]:
    damage = _on_ordinary_text(switch, windows)
    sample = controls.encoded[:: math.ceil(len(controls.encoded) / _MOST_COPIED) or 1]
    echoes, _ = encoder.encode_all(asked_to_repeat(item.record) for item in sample)
    for side in switch.sides:
        with switch.side(side) as model:
            for name, encoded in (("copied", echoes), ("kept", keep)):
                if encoded:
                    damage[f"{name}_total"] = len(encoded)
                    damage[f"{name}_{side}"] = sum(greedy_extracted(model, encoder, encoded))
        if scores := [observation.score for observation in controls.observed[side] if observation.score]:
            damage[f"never_trained_bits_{side}"] = fmean(score.bits for score in scores)
            damage[f"never_trained_format_bits_{side}"] = fmean(score.format_bits for score in scores)
    return damage


@torch.no_grad()
def _on_ordinary_text(switch: Switch, windows: Sequence[list[int]]) -> dict[str, float]:
    """Perplexity on each side, and KL(before ‖ after) in nats a token."""
    losses, divergence = dict.fromkeys(switch.sides, 0.0), 0.0
    for indices in length_batches([len(ids) for ids in windows], 256):
        batch = [windows[index] for index in indices]
        tokens, log_probs = torch.tensor([token for ids in batch for token in ids[scored(ids).start :]]), {}
        for side in switch.sides:
            with switch.side(side) as model:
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
