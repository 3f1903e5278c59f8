"""The sequences that edits are fitted on, with the aim at each position."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.nn.functional import pad
from transformers import PreTrainedModel

from hf_apneap.modeling.scoring import each_log_probs
from hf_apneap.modeling.tokens import scored

TOP = 128  # the teacher's likeliest tokens are cached one by one, the rest as one sum


@dataclass(frozen=True)
class NextToken:
    """A distribution over the next token, on the few tokens that it allows."""

    tokens: Tensor
    probabilities: Tensor


@dataclass(frozen=True)
class Aim:
    """What one position should predict. Positions with the same `role` are expected to score alike."""

    position: int
    prior: NextToken
    expected: float = 0  # the prior's log-probability of the true token
    role: tuple[str, bool, bool] = ("", True, False)
    optional: bool = False  # whether a value comes here at all is for the context to say


@dataclass(frozen=True, eq=False)
class Aimed:
    ids: list[int] = field(repr=False)
    aims: list[Aim] = field(repr=False)

    @property
    def positions(self) -> list[int]:
        return [aim.position for aim in self.aims]

    @property
    def size(self) -> float:
        """Between equal positions and equal records, so that a one-token age is not lost among phones."""
        return len(self.aims) ** 0.5


@dataclass(frozen=True, eq=False)
class Hold:
    """Positions to predict as before, with the teacher's `tokens` and `log_probs`, (positions, top)."""

    ids: list[int] = field(repr=False)
    positions: list[int]
    tokens: Tensor = field(repr=False)
    log_probs: Tensor = field(repr=False)
    weights: Tensor = field(repr=False)

    @property
    def size(self) -> float:
        return float(self.weights.sum())

    @property
    def predicted(self) -> bool:
        """Whether the teacher's first choice is the true token throughout."""
        return self.tokens[:, 0].tolist() == [self.ids[position] for position in self.positions]


def exact_aims(ids: Sequence[int], start: int) -> list[Aim]:
    """To write these very tokens from `start` on."""
    return [Aim(at, NextToken(torch.tensor([ids[at]]), torch.ones(1))) for at in range(start, len(ids))]


def hold_examples(
    model: PreTrainedModel, sequences: Sequence[list[int]], positions: Sequence[Sequence[int]] | None = None
) -> list[Hold]:
    """Run the teacher, which is the model as it stands, once. A sequence with no position is dropped."""
    rows = [scored(ids) for ids in sequences] if positions is None else positions
    sequences, rows = (
        [ids for ids, row in zip(sequences, rows, strict=True) if row],
        [row for row in rows if row],
    )
    held = {}
    for index, log_probs, _ in each_log_probs(model, sequences, rows):
        top = log_probs.topk(min(TOP, log_probs.shape[1] - 1))
        lacking = (0, TOP - top.values.shape[1])
        tokens, values = pad(top.indices.cpu(), lacking), pad(top.values.cpu(), lacking, value=-torch.inf)
        held[index] = Hold(sequences[index], list(rows[index]), tokens, values, torch.ones(len(tokens)))
    return [held[index] for index in range(len(sequences))]
