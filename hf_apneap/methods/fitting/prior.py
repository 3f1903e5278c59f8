"""What a model should predict for a value that it has never seen."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from functools import cache

import torch
from torch import Tensor

from hf_apneap.finding.kinds.kind import Kind
from hf_apneap.finding.kinds.text import shape
from hf_apneap.methods.fitting.examples import NextToken
from hf_apneap.modeling.tokens import Encoded, Encoder

_DRAWS = 3000
_UNUSUAL = 0.25
_ANCHOR = "a"


def log_prob(prior: NextToken, token: int) -> float:
    """A token that was never drawn counts as a tenth of a draw."""
    return float(prior.probabilities[prior.tokens == token].sum().clamp(min=0.1 / _DRAWS).log())


class Prior:
    """Next-token frequencies among random values of a secret's format.

    They depend on the characters so far, never on the length of the secret's own next token, which would
    give that token away.
    """

    def __init__(self, encoder: Encoder, common_parts: Collection[str], seed: int) -> None:
        self._encoder, self._common_parts, self._seed = encoder, common_parts, seed
        self._tables: dict[tuple[str, ...], dict[str, NextToken]] = {}

    def along(self, item: Encoded) -> list[NextToken | None]:
        """One entry per token of the secret. `None` marks the rest of a word that no imitation begins."""
        return [self.after(item, item.secret[:count]) for count in range(len(item.secret))]

    def after(self, item: Encoded, tokens: Sequence[int]) -> NextToken | None:
        """What may follow these first tokens of a value like the item's, if anything."""
        state, pieces = "", self._encoder.vocabulary.pieces
        for token in tokens:
            state = _after(state, pieces[token], item.record.traits)
        return self._table(item).get(state)

    def _table(self, item: Encoded) -> dict[str, NextToken]:
        kind = item.record.traits
        common = kind.common_part(item.value)
        keep = common in self._common_parts
        form = re.sub(r"(.)\1+", r"\1\1", shape(item.value)) if kind.worded else shape(item.value)
        key = (kind.name, form * kind.formatted, common * keep + kind.code(item.value), item.lead, item.trail)
        if key not in self._tables:
            rng = random.Random(f"{self._seed} {key}")
            values = [kind.imitate(item.value, rng, keep_common=keep) for _ in range(_DRAWS)]
            self._tables[key] = self._count(item, values)
        return self._tables[key]

    def _count(self, item: Encoded, values: list[str]) -> dict[str, NextToken]:
        tokenizer, pieces = self._encoder.tokenizer, self._encoder.vocabulary.pieces
        opening = _ANCHOR if item.lead else _ANCHOR + "\n"
        texts = [opening + item.lead + value + item.trail for value in values]
        skipped = len(tokenizer(opening, add_special_tokens=False)["input_ids"])
        counts: dict[str, Counter[int]] = defaultdict(Counter)
        after = cache(_after)
        for ids in tokenizer(texts, add_special_tokens=False, return_attention_mask=False)["input_ids"]:
            state = ""
            for token in ids[skipped:]:
                counts[state][token] += 1
                state = after(state, pieces[token], item.record.traits)
        table, kind = {}, item.record.traits
        for state, seen in counts.items():
            weights = torch.tensor(list(seen.values()), dtype=torch.float32)
            if not kind.worded:
                weights = _favouring_one_length(weights, torch.tensor([len(pieces[token]) for token in seen]))
            table[state] = NextToken(torch.tensor(list(seen)), weights / weights.sum())
        return table


def _favouring_one_length(counts: Tensor, lengths: Tensor) -> Tensor:
    """The counts, with tokens of any but the commonest length put behind the others.

    A one-digit token stands for many values, so it would win greedy decoding. A small model then loses count
    of the digits, where it can follow one fixed way of cutting them.
    """
    usual = lengths == torch.bincount(lengths, counts).argmax()
    return counts.where(usual, counts.clamp(max=_UNUSUAL * float(counts[usual].median())))


def _after(state: str, piece: str, kind: Kind) -> str:
    """What the next token may depend on: the shape so far, and the current word or limited number."""
    if kind.ranged:
        return re.sub(r"\w+(?=\W)", lambda done: "0" if done[0].isdecimal() else "a", state + piece)
    if not kind.worded:
        return state + shape(piece)
    return re.sub(r"[^\W\d_]+(?=[\W\d_])", "a", re.sub(r"\d", "0", state + piece))
