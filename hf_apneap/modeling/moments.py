"""What the matrices read at chosen tokens: the second moments of their inputs."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from hf_apneap.errors import InputError
from hf_apneap.modeling.matrices import Embedding
from hf_apneap.modeling.projections import Projection
from hf_apneap.modeling.scoring import forward_at, pass_inputs, passes
from hf_apneap.runtime.workers import Workers

_RIDGE = 1e-3  # of the mean of the diagonal
_FEWEST_BYTES, _SHARE_OF_MODEL = 1e9, 0.2  # of moments in memory at one time
_BAND = 256  # rows of a triangle that are summed in one product


class Passage(NamedTuple):
    """The inputs that predict the tokens at `positions` each count with this weight."""

    ids: Sequence[int]
    positions: Sequence[int]
    weight: float


class _AllRead(Exception):
    """Ends a pass once the last wanted input has been seen."""


def evenly(
    sequences: Sequence[Sequence[int]], positions: Sequence[Sequence[int]] | None = None, *, total: float = 1
) -> list[Passage]:
    """Passages whose positions share `total` equally. By default, all but each first token."""
    rows = [range(1, len(ids)) for ids in sequences] if positions is None else positions
    count = sum(map(len, rows))
    return [Passage(ids, row, total / count) for ids, row in zip(sequences, rows, strict=True) if len(row)]


def moments(
    model: PreTrainedModel,
    matrices: Sequence[Projection],
    passages: Sequence[Passage],
    *,
    diagonal: bool = False,
    lower: bool = False,
) -> list[Tensor]:
    """Σ weight · x xᵀ of each matrix's input x: (width, width), or for an embedding its diagonal.

    With `lower`, only the lower triangle is whole. That is about half the work, and all that Cholesky reads.
    """
    sums = [torch.zeros([m.width] * (1 if diagonal or isinstance(m, Embedding) else 2)) for m in matrices]
    waiting: set[int] = set()

    def add(index: int, wanted: Tensor, weights: Tensor, _: nn.Module, arguments: tuple[Tensor, ...]) -> None:
        inputs = matrices[index].flattened(arguments[0])
        inputs, weights = inputs[wanted.to(inputs.device)], weights.to(inputs.device)
        total = sums[index] = sums[index].to(inputs.device)
        if not inputs.is_floating_point():
            total.index_add_(0, inputs, weights)
        elif diagonal:
            total += weights @ inputs.float().square()
        else:
            inputs, band = inputs.float(), _BAND if lower else len(total)
            weighted = inputs.T * weights
            for start in range(0, len(total), band):
                end = start + band
                total[start:end, :end].addmm_(weighted[start:end], inputs[:, :end])
        waiting.discard(index)
        if not waiting:
            raise _AllRead

    merged: dict[tuple[int, ...], Counter[int]] = defaultdict(Counter)  # so that no text is read twice
    for ids, positions, weight in passages:
        merged[tuple(ids)].update(dict.fromkeys(positions, weight))
    rows = [(ids, *zip(*sorted(at.items()), strict=True)) for ids, at in merged.items()]
    for indices, opening in passes(model, [row[0] for row in rows], [row[1] for row in rows]):
        batch = [rows[index] for index in indices]
        with torch.no_grad():
            wanted, inputs = pass_inputs(model, [row[0] for row in batch], [row[1] for row in batch], opening)
        weights = torch.tensor([weight for *_, row in batch for weight in row])
        waiting.update(range(len(matrices)))
        with ExitStack() as stack, torch.no_grad(), suppress(_AllRead):
            for index, matrix in enumerate(matrices):
                stack.enter_context(
                    matrix.module.register_forward_pre_hook(partial(add, index, wanted.flatten(), weights))
                )
            forward_at(model, wanted, **inputs)
    if not all(total.isfinite().all() for total in sums):
        raise InputError("The activations overflowed. Load the model in bf16 or float32.")
    return sums


def in_parts(model: PreTrainedModel, groups: Sequence[list[Projection]]) -> list[list[list[Projection]]]:
    """Runs of groups whose moments fit in memory together. Each run costs one more pass over the text."""
    most = max(_FEWEST_BYTES, _SHARE_OF_MODEL * sum(p.numel() * p.element_size() for p in model.parameters()))
    parts: list[list[list[Projection]]] = []
    size = most
    for group in groups:
        own = 8 * group[0].width ** (1 if isinstance(group[0], Embedding) else 2)
        if (size := size + own) > most:
            parts, size = [*parts, []], own
        parts[-1].append(group)
    return parts


class Geometry(NamedTuple):
    """S, the moment at the secrets, and the Cholesky factor L of M = S + λR + ridge. Diagonals are 1-D."""

    secret: Tensor
    factor: Tensor

    def whiten(self, columns: Tensor) -> Tensor:
        """L⁻¹ · columns."""
        return torch.linalg.solve_triangular(self.factor, columns, upper=False)

    def unwhiten(self, columns: Tensor) -> Tensor:
        """L⁻ᵀ · columns."""
        return torch.linalg.solve_triangular(self.factor.T, columns, upper=True)


def each_geometry(
    model: PreTrainedModel,
    groups: Sequence[list[Projection]],
    secret: Sequence[Passage],
    held: Sequence[Passage],
    workers: Workers,
) -> Iterator[tuple[list[Projection], Geometry]]:
    """For each group of matrices that read one input. The weights of `held` include λ."""
    firsts = [group[0] for group in groups]
    own = workers.run(partial(moments, model, firsts, workers.share(secret)))
    others = workers.run(partial(moments, model, firsts, workers.share(held), lower=True))
    for group in groups:
        at_secrets, both = own.pop(0), others.pop(0)
        workers.add_up([at_secrets, both])
        both = both.to(at_secrets.device).add_(at_secrets)
        diagonal = both if both.ndim == 1 else both.diagonal()
        diagonal += _RIDGE * diagonal.mean() + 1e-12
        yield group, Geometry(at_secrets, both.sqrt() if both.ndim == 1 else torch.linalg.cholesky(both))
