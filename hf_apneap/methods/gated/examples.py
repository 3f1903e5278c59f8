"""The sequences that a gated edit is fitted on, with the aim at each position."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from torch import Tensor
from transformers import PreTrainedModel

from hf_apneap.data.records import Record
from hf_apneap.data.subjects import subject_of
from hf_apneap.methods.gated.prior import NextToken, Prior
from hf_apneap.modeling.scoring import each_log_probs
from hf_apneap.modeling.tokens import Encoded

_TOP = 128  # the teacher's likeliest tokens are cached one by one, the rest as one sum
_CERTAIN = -0.7  # a log-probability above which the format, not the secret, decides the token


@dataclass(frozen=True)
class Aim:
    """One position that should look unseen. Positions with the same `role` are expected to score alike."""

    position: int
    prior: NextToken
    expected: float  # the prior's log-probability of the true token
    role: tuple[str, bool, bool]
    first: bool


@dataclass(frozen=True, eq=False)
class Forget:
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

    @property
    def size(self) -> float:
        return len(self.positions)

    @property
    def predicted(self) -> bool:
        """Whether the teacher's first choice is the true token throughout."""
        return self.tokens[:, 0].tolist() == [self.ids[position] for position in self.positions]


def forget_example(item: Encoded, prior: Prior) -> Forget:
    aims: list[Aim] = []
    seen: Counter[bool] = Counter()
    for position, token, entry in zip(item.positions, item.secret, prior.along(item), strict=True):
        if entry is not None:
            expected = entry.log_prob(token)
            certain = expected > _CERTAIN
            aims.append(
                Aim(position, entry, expected, (item.record.kind, certain, not seen[certain]), not aims)
            )
            seen[certain] += 1
    return Forget(item.ids, aims)


def hold_examples(
    model: PreTrainedModel, sequences: Sequence[list[int]], positions: Sequence[Sequence[int]] | None = None
) -> list[Hold]:
    """Run the teacher, which is the model as it stands, once."""
    rows = [range(1, len(ids)) for ids in sequences] if positions is None else positions
    held = {}
    for index, log_probs, _ in each_log_probs(model, sequences, rows):
        top = log_probs.topk(min(_TOP, log_probs.shape[1] - 1))
        held[index] = Hold(sequences[index], list(rows[index]), top.indices.cpu(), top.values.cpu())
    return [held[index] for index in range(len(sequences))]


def reworded(record: Record, rng: random.Random) -> Record:
    """The same secret after another prompt, so that the edit does not depend on the exact wording."""
    subject, words = subject_of(record), record.prefix.split(" ")
    if len(words) < 4 or (subject and rng.random() < 0.5):
        return record.rewrite(prefix=record.traits.prompt(rng, name=subject))
    del words[rng.randrange(len(words) - 1)]
    return record.rewrite(prefix=" ".join(words))
