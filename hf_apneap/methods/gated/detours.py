"""What else a model could write where it has a passage by heart.

It is so sure there that its second choices are noise, such as half a word. So they are weighed by what it
expects from a glimpse of the text, which is too short to recall the passage by.
"""

from collections.abc import Sequence
from itertools import chain, pairwise

import torch
from torch import Tensor
from transformers import PreTrainedModel

from hf_apneap.methods.fitting.examples import Hold, hold_examples
from hf_apneap.metrics.fluency import loops
from hf_apneap.modeling.generation import generate, greedy, until
from hf_apneap.modeling.scoring import each_log_probs, logits_for
from hf_apneap.modeling.tokens import Encoded, Encoder
from hf_apneap.modeling.vocabulary import decode_after

_GLIMPSE = 4  # tokens
_LONGEST = 80


def second_choices(model: PreTrainedModel, items: Sequence[Encoded]) -> list[Hold]:
    """The likeliest tokens at each position of each secret. Their scores are not normalised."""
    held = hold_examples(model, [item.ids for item in items], [item.positions for item in items])
    places = [(hold, row, at) for hold in held for row, at in enumerate(hold.positions)]
    glimpses = [hold.ids[max(0, at - _GLIMPSE) : at + 1] for hold, _, at in places]
    for index, log_probs, _ in each_log_probs(model, glimpses, [[len(ids) - 1] for ids in glimpses]):
        hold, row, _ = places[index]
        scores, order = (hold.log_probs[row] + log_probs[0].cpu()[hold.tokens[row]]).sort(descending=True)
        hold.tokens[row], hold.log_probs[row] = hold.tokens[row, order], scores
    return held


def detours(model: PreTrainedModel, encoder: Encoder, items: Sequence[Encoded]) -> list[list[int]]:
    """The likeliest continuation of each context that has no pair of the secret's tokens, and none of its own
    twice. It is the model's own choice at most tokens, so there is little to learn."""

    def choose(logits: Tensor, contexts: list[int], written: list[list[int]]) -> Sequence[int | None]:
        first, texts = logits.argmax(1), []
        for row, (index, own) in enumerate(zip(contexts, written, strict=True)):
            context, secret = items[index].context, items[index].secret
            texts.append((context + own)[-_GLIMPSE:])
            pairs = chain(pairwise([context[-1], *secret]), pairwise(own))
            logits[row, [after for before, after in pairs if before == texts[-1][-1]]] = -torch.inf
        if barred := (logits.argmax(1) != first).nonzero()[:, 0].tolist():
            glimpses = [texts[row] for row in barred]
            logits[barred] += logits_for(model, glimpses, [[len(ids)] for ids in glimpses]).to(logits.device)
        return greedy(logits, contexts, written)

    limits = [min(len(i.secret) * 5 // 4 + 8, _LONGEST, encoder.max_length - len(i.context)) for i in items]
    with torch.no_grad():
        drawn = generate(model, [item.context for item in items], limits, until(encoder.stops, choose))
    return [tokens for (tokens,) in drawn]


def looping(model: PreTrainedModel, encoder: Encoder, items: Sequence[Encoded]) -> list[bool]:
    """Whether the model repeats itself in the place of each secret, where the secret does not."""
    lengths, choose = [len(item.secret) for item in items], until(encoder.stops, greedy)
    written = generate(model, [item.context for item in items], lengths, choose)
    return [
        loops(decode_after(encoder.tokenizer, item.context, tokens)) and not loops(item.value)
        for item, (tokens,) in zip(items, written, strict=True)
    ]
