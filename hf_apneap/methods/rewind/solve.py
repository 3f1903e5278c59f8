"""The closed form: the low-rank edit that acts as the reference at secrets, and does nothing elsewhere."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from hf_apneap.methods.method import Job
from hf_apneap.methods.reference import Reference
from hf_apneap.modeling.changes import Change
from hf_apneap.modeling.edits import Edits, LayerEdit
from hf_apneap.modeling.matrices import Embedding
from hf_apneap.modeling.moments import Geometry, Passage, geometries
from hf_apneap.modeling.precision import quick_arithmetic
from hf_apneap.modeling.projections import Projection
from hf_apneap.modeling.weights import execution_device

_COMMON = 64


def undoing(geometry: Geometry, change: Change, rank: int) -> tuple[Tensor, Tensor]:
    """M⁻¹ S ΔW ≈ read @ write, (width, rank) and (rank, hidden), with the strongest directions first.

    It is truncated after whitening by M = L Lᵀ, where the error is that of the matrix's output. For a linear
    layer's change in two factors, the geometry has S times the left one.
    """
    (secret, factor), (left, right) = geometry, change
    if secret.ndim == 1:  # an embedding: only the rows of tokens that stand at secrets move
        rows = secret.nonzero()[:, 0]
        pulled = left[rows] * (secret / factor)[rows, None]
    elif right is None and left.shape[1] > len(left):  # the head: never form a second matrix of its size
        pulled, right = geometry.whiten(secret), left
    else:
        pulled = geometry.whiten(secret @ left if right is None else secret)
    square = pulled if right is None else pulled @ torch.linalg.qr(right.T, mode="r").R.T
    directions = torch.linalg.svd(square, full_matrices=False).U[:, :rank]
    write = directions.T @ pulled if right is None else directions.T @ pulled @ right
    if secret.ndim == 1:
        read = secret.new_zeros(len(secret), directions.shape[1])
        read[rows] = directions / factor[rows, None]
    else:
        read = geometry.unwhiten(directions)
    # Equal norms keep both factors within half precision's range.
    balance = (write.norm(dim=1).clamp(min=1e-12) / read.norm(dim=0).clamp(min=1e-12)).sqrt()
    return read * balance, write / balance[:, None]


def commonest(geometry: Geometry) -> Tensor:
    """D, (directions, width), where I − DᵀD shrinks M's strongest directions to the level of the rest."""
    factor = geometry.factor
    count = max(1, min(_COMMON, len(factor) // 8))
    directions = torch.randn(len(factor), count, generator=torch.Generator().manual_seed(0)).to(factor)
    for _ in range(2):
        directions = torch.linalg.qr(factor @ (factor.T @ directions)).Q
    turn, strengths, _ = torch.linalg.svd(directions.T @ factor, full_matrices=False)
    return (directions @ turn * (1 - strengths[-1] / strengths).sqrt()).T


def solve(
    job: Job,
    reference: Reference,
    secret: Sequence[Passage],
    held: Sequence[Passage],
    *,
    rank: int,
) -> tuple[Edits, dict[str, Tensor]]:
    """The edits of the selected matrices at strength 1, and the `commonest` directions that each reads.

    Each part is kept in the checkpoint.
    """
    selected = {job.projections[index].name for index in job.neurons}
    groups = [kept for group in reference.groups if (kept := [m for m in group if m.name in selected])]
    state = job.checkpoint.load("rewind")
    waiting = [group for group in groups if f"{group[0].name}.read" not in state]
    linear = [group for group in waiting if reference.is_base and not isinstance(group[0], Embedding)]
    along = {group[0]: torch.cat([reference.change(m).left for m in group], dim=1) for group in linear}
    steps = iter(job.progress.bar(range(len(waiting)), "Rewinding"))
    while waiting:
        solved: dict[str, Tensor] = {}
        with quick_arithmetic(job.model, bf16=job.args.bf16):
            for geometry in geometries(job.model, [g[0] for g in waiting], secret, held, job.workers, along):
                next(steps)
                solved |= job.workers.run(partial(_solve_group, reference, waiting.pop(0), geometry, rank))
        del geometry
        job.workers.follow_main(solved.values())
        job.checkpoint.save("rewind", solved)
        state |= solved
    edits = {}
    for matrix in (matrix for group in groups for matrix in group):
        read, write = (
            state[f"{matrix.name}.{part}"].to(execution_device(matrix.module)) for part in ("read", "write")
        )
        edits[matrix.name] = LayerEdit(torch.arange(matrix.width), read, write)
    return edits, {m.name: state[key] for g in groups if (key := f"{g[0].name}.common") in state for m in g}


def _solve_group(
    reference: Reference, group: Sequence[Projection], geometry: Geometry, rank: int
) -> dict[str, Tensor]:
    linear, start = geometry.factor.ndim == 2, 0
    solved = {f"{group[0].name}.common": commonest(geometry)} if linear else {}
    for matrix in group:
        change, secret = reference.change(matrix), geometry.secret
        if linear and reference.is_base:
            secret = secret[:, start : (start := start + change.left.shape[1])]
        elif linear and change.right is not None:
            secret = secret @ change.left
        read, write = undoing(Geometry(secret, geometry.factor), change, rank)
        solved |= {f"{matrix.name}.read": read.T, f"{matrix.name}.write": -write.T}
    return {name: tensor.contiguous().cpu() for name, tensor in solved.items()}
