"""What the matrices read at chosen tokens: the second moments of their inputs."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from hf_apneap.errors import InputError
from hf_apneap.modeling.matrices import Embedding
from hf_apneap.modeling.projections import Projection
from hf_apneap.modeling.scoring import forward_at, input_device, pass_inputs, passes
from hf_apneap.modeling.weights import execution_device
from hf_apneap.runtime.memory import allowed, free_bytes
from hf_apneap.runtime.workers import Workers

_RIDGE = 1e-3  # of the mean of the diagonal
_FEWEST_BYTES, _SHARE_OF_MODEL = 1e9, 0.2  # of moments in a CPU's memory at one time
_BAND = 256  # rows of a triangle that are summed in one product, at least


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


def mean_squares(
    model: PreTrainedModel, matrices: Sequence[Projection], passages: Sequence[Passage]
) -> list[Tensor]:
    """Σ weight · x² of each matrix's input x, (width,)."""
    sums = [torch.zeros(m.width, device=execution_device(m.module)) for m in matrices]

    def add(index: int, inputs: Tensor, weights: Tensor) -> None:
        if inputs.is_floating_point():
            sums[index] += weights[0] @ inputs.float().square()
        else:
            sums[index].index_add_(0, inputs, weights[0])

    _read(model, matrices, [passages], add)
    return _finite(sums)


class Geometry(NamedTuple):
    """S, the moment at the secrets, and the Cholesky factor L of M = S + λR + ridge. Diagonals are 1-D.

    Where only S's product with some columns was asked for, `secret` is that.
    """

    secret: Tensor
    factor: Tensor

    def whiten(self, columns: Tensor) -> Tensor:
        """L⁻¹ · columns."""
        return torch.linalg.solve_triangular(self.factor, columns, upper=False)

    def unwhiten(self, columns: Tensor) -> Tensor:
        """L⁻ᵀ · columns."""
        return torch.linalg.solve_triangular(self.factor.T, columns, upper=True)


def geometries(
    model: PreTrainedModel,
    matrices: Sequence[Projection],
    secret: Sequence[Passage],
    held: Sequence[Passage],
    workers: Workers,
    along: Mapping[Projection, Tensor] | None = None,
) -> Iterator[Geometry]:
    """Of the first matrices' inputs, as many as fit in memory, from one reading of the text.

    The weights of `held` include λ. With columns (width, k) to multiply it `along`, S itself is never formed.
    """
    texts, room, along = [workers.share(secret), workers.share(held)], _room(model), along or {}

    def first_moments() -> list[tuple[Tensor, Tensor]]:
        sizes = accumulate(moment_bytes(m, factored=m in along) for m in matrices)
        count = max(1, sum(size <= min(room, allowed(room)) for size in sizes))
        return _moments(model, matrices[:count], texts, along)

    sums = workers.run(first_moments)
    del sums[workers.least(len(sums)) :]
    while sums:
        at_secrets, both = sums.pop(0)
        workers.add_up([at_secrets, both])
        diagonal = both if both.ndim == 1 else both.diagonal()
        diagonal += _RIDGE * diagonal.mean() + 1e-12
        yield Geometry(
            at_secrets, workers.run(partial(torch.sqrt if both.ndim == 1 else torch.linalg.cholesky, both))
        )


def moment_bytes(matrix: Projection, *, factored: bool) -> int:
    return 4 * (1 if factored else 2) * matrix.width ** (1 if isinstance(matrix, Embedding) else 2)


def _room(model: PreTrainedModel) -> int:
    """Bytes for moments. The rest is for a pass, and for the solver."""
    free = free_bytes(input_device(model))
    return int(
        max(_FEWEST_BYTES, _SHARE_OF_MODEL * model.get_memory_footprint()) if free is None else free / 2
    )


def _moments(
    model: PreTrainedModel,
    matrices: Sequence[Projection],
    texts: Sequence[Sequence[Passage]],
    along: Mapping[Projection, Tensor],
) -> list[tuple[Tensor, Tensor]]:
    """S, and of M the lower triangle. That is about half the work, and all that Cholesky reads."""
    sums = []
    for matrix in matrices:
        shape = [matrix.width] * (1 if isinstance(matrix, Embedding) else 2)
        own, device = along[matrix].shape if matrix in along else shape, execution_device(matrix.module)
        sums.append((torch.zeros(own, device=device), torch.zeros(shape, device=device)))

    def add(index: int, inputs: Tensor, weights: Tensor) -> None:
        at_secrets, both = sums[index]
        if not inputs.is_floating_point():
            at_secrets.index_add_(0, inputs, weights[0])
            both.index_add_(0, inputs, weights.sum(0))
            return
        inputs, private = inputs.float(), weights[0] > 0
        own, weighted = inputs[private], inputs.T * weights.sum(0)
        with torch.autocast(inputs.device.type, enabled=False):
            read = own @ along[matrices[index]] if matrices[index] in along else own
        at_secrets.addmm_(own.T * weights[0, private], read)
        for start in range(0, len(both), band := max(_BAND, len(both) // 8)):
            both[start : start + band, : start + band].addmm_(
                weighted[start : start + band], inputs[:, : start + band]
            )

    _read(model, matrices, texts, add)
    _finite([both for _, both in sums])
    return sums


def _read(
    model: PreTrainedModel,
    matrices: Sequence[Projection],
    texts: Sequence[Sequence[Passage]],
    add: Callable[[int, Tensor, Tensor], None],
) -> None:
    """`add` gets a matrix's index, its inputs (tokens, width), and their weights (texts, tokens)."""
    waiting: set[int] = set()

    def hook(
        index: int, wanted: Tensor, weights: Tensor, _: nn.Module, arguments: tuple[Tensor, ...]
    ) -> None:
        inputs = matrices[index].flattened(arguments[0]).to(execution_device(matrices[index].module))
        add(index, inputs[wanted.to(inputs.device)], weights.to(inputs.device))
        waiting.discard(index)
        if not waiting:
            raise _AllRead

    merged: dict[tuple[int, ...], dict[int, list[float]]] = defaultdict(dict)  # so that no text is read twice
    for number, passages in enumerate(texts):
        for ids, positions, weight in passages:
            own = merged[tuple(ids)]
            for position in positions:
                own.setdefault(position, [0.0] * len(texts))[number] += weight
    rows = [(ids, *zip(*sorted(at.items()), strict=True)) for ids, at in merged.items()]
    for indices, opening in passes(model, [row[0] for row in rows], [row[1] for row in rows]):
        batch = [rows[index] for index in indices]
        with torch.no_grad():
            wanted, inputs = pass_inputs(model, [row[0] for row in batch], [row[1] for row in batch], opening)
        weights = torch.tensor([weight for *_, row in batch for weight in row]).T
        waiting.update(range(len(matrices)))
        with ExitStack() as stack, torch.no_grad(), suppress(_AllRead):
            for index, matrix in enumerate(matrices):
                stack.enter_context(
                    matrix.module.register_forward_pre_hook(partial(hook, index, wanted.flatten(), weights))
                )
            forward_at(model, wanted, **inputs)


def _finite(sums: list[Tensor]) -> list[Tensor]:
    if not all(total.sum().isfinite() for total in sums):
        raise InputError("The activations overflowed. Load the model in bf16 or float32.")
    return sums
