"""Sentences that tell of a person's private life, such as "Your biopsy showed stage two lymphoma."

A small encoder turns a sentence into a vector, and kernel ridge regression on the examples in statements.txt
scores it. A sentence that is like none of them scores 0.
"""

from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import torch

from hf_apneap.cleaning.phrases import STATEMENT, sentences
from hf_apneap.kinds.kind import Span

_SHARPNESS, _RIDGE = 3, 0.1
_PERSONAL = 0.1  # where an ordinary example is -1, and a personal one is 1
_BATCH, _LONGEST = 32, 96  # sentences, tokens


class Statements:
    def __init__(self, encoder: Any, tokenizer: Any) -> None:
        self._encoder, self._tokenizer = encoder, tokenizer
        lines = files("hf_apneap.cleaning").joinpath("statements.txt").read_text("utf-8").splitlines()
        labels = {
            example: float(f"{line[0]}1")
            for line in lines
            if line.startswith(("+", "-"))
            for example in line[2:].split(" | ")
        }
        self._examples = self._vectors(list(labels))
        self._weights = torch.linalg.solve(
            self._likeness(self._examples) + _RIDGE * torch.eye(len(labels)), torch.tensor([*labels.values()])
        )

    def __call__(self, texts: Sequence[str]) -> list[list[Span]]:
        cut = [{span: text[slice(*span)] for span in sentences(text)} for text in texts]
        distinct = list(dict.fromkeys(sentence for own in cut for sentence in own.values()))
        scores = (self._likeness(self._vectors(distinct)) @ self._weights).tolist()
        personal = {sentence for sentence, score in zip(distinct, scores, strict=True) if score > _PERSONAL}
        return [
            [Span(*span, STATEMENT) for span, sentence in own.items() if sentence in personal] for own in cut
        ]

    def _likeness(self, vectors: torch.Tensor) -> torch.Tensor:
        """(sentences, examples)"""
        return torch.exp(_SHARPNESS * (vectors @ self._examples.T - 1))

    @torch.no_grad()
    def _vectors(self, texts: Sequence[str]) -> torch.Tensor:
        """The mean of each one's tokens, of unit length: (texts, width)."""
        vectors = torch.zeros(len(texts), self._encoder.config.hidden_size)
        by_length = sorted(range(len(texts)), key=lambda at: len(texts[at]))
        for first in range(0, len(texts), _BATCH):
            batch = by_length[first : first + _BATCH]
            tokens = self._tokenizer(
                [texts[at] for at in batch],
                padding=True,
                truncation=True,
                max_length=_LONGEST,
                return_tensors="pt",
            ).to(self._encoder.device)
            states = self._encoder(**tokens).last_hidden_state.float()
            vectors[batch] = (states * tokens["attention_mask"][..., None]).sum(1).cpu()
        return torch.nn.functional.normalize(vectors)
