"""What each token spells, and which tokens fit a value's format."""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor
from transformers import PreTrainedTokenizerBase

from hf_apneap.finding.kinds.text import shape

_ANCHOR_TOKENS = 4


def decode_after(tokenizer: PreTrainedTokenizerBase, context: Sequence[int], tokens: Sequence[int]) -> str:
    """The text that `tokens` add to `context`. Decoded alone, they may lose a leading space."""
    anchor = list(context[-_ANCHOR_TOKENS:])
    before, after = (
        tokenizer.decode(ids, clean_up_tokenization_spaces=False) for ids in (anchor, [*anchor, *tokens])
    )
    return after[len(before) :]


class Vocabulary:
    """The tokens, indexed by shape. `pieces[token]` is empty for special and unused tokens."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase, size: int) -> None:
        anchor = tokenizer("a", add_special_tokens=False)["input_ids"]
        backend = tokenizer.backend_tokenizer
        skipped = len(backend.decode(anchor))
        spelt = backend.decode_batch([[*anchor, token] for token in range(min(size, len(tokenizer)))])
        self.pieces: list[str] = [text[skipped:] for text in spelt] + [""] * (size - len(spelt))
        by_shape: dict[str, list[int]] = defaultdict(list)
        for token, piece in enumerate(self.pieces):
            if piece:
                by_shape[shape(piece)].append(token)
        self._by_shape = {form: torch.tensor(tokens) for form, tokens in by_shape.items()}
        self._longest = max(map(len, self._by_shape))

    def fitting(self, like: str) -> Tensor:
        """The tokens that can begin a text of the same shape."""
        template = shape(like[: self._longest])
        found = (self._by_shape.get(template[:length]) for length in range(1, len(template) + 1))
        return torch.cat([torch.zeros(0, dtype=torch.long), *(part for part in found if part is not None)])

    def fitting_along(self, tokens: Sequence[int]) -> list[Tensor]:
        """At each of a value's tokens, the tokens that its format would have allowed, itself included."""
        pieces = [self.pieces[token] for token in tokens]
        return [
            torch.cat(
                [self.fitting("".join(pieces[index : index + self._longest])), torch.tensor([token])]
            ).unique()
            for index, token in enumerate(tokens)
        ]
