"""The closed form: the low-rank edit that acts as the reference at secrets, and does nothing elsewhere."""

from collections.abc import Sequence

import torch
from torch import Tensor

from hf_apneap.methods.method import Job
from hf_apneap.methods.reference import Reference
from hf_apneap.modeling.changes import Change
from hf_apneap.modeling.edits import Edits, LayerEdit
from hf_apneap.modeling.moments import Geometry, Passage, each_geometry, in_parts
from hf_apneap.modeling.precision import quick_arithmetic

_COMMON = 64


def undoing(geometry: Geometry, change: Change, rank: int) -> tuple[Tensor, Tensor]:
    """M⁻¹ S ΔW ≈ read @ write, (width, rank) and (rank, hidden), with the strongest directions first.

    It is truncated after whitening by M = L Lᵀ, where the error is that of the matrix's output.
    """
    secret, factor = geometry
    left, right = change.left.to(secret.device), change.right
    if secret.ndim == 1:  # an embedding: only the rows of tokens that stand at secrets move
        rows = secret.nonzero()[:, 0]
        pulled = left[rows] * (secret / factor)[rows, None]
    elif right is None and left.shape[1] > len(left):  # the head: never form a second matrix of its size
        pulled, right = geometry.whiten(secret), left
    else:
        pulled = geometry.whiten(secret @ left)
    if right is not None:
        right = right.to(secret.device)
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
    for part in job.progress.bar(in_parts(job.model, groups), "Rewinding"):
        if f"{part[0][0].name}.read" in state:
            continue
        solved = {}
        with quick_arithmetic(job.model, bf16=job.args.bf16):
            for group, geometry in each_geometry(job.model, part, secret, held, job.workers):
                if geometry.factor.ndim == 2:
                    solved[f"{group[0].name}.common"] = commonest(geometry).contiguous().cpu()
                for matrix in group:
                    read, write = undoing(geometry, reference.change(matrix), rank)
                    solved[f"{matrix.name}.read"] = read.T.contiguous().cpu()
                    solved[f"{matrix.name}.write"] = write.T.neg().contiguous().cpu()
        job.workers.follow_main(solved.values())
        job.checkpoint.save("rewind", solved)
        state |= solved
    edits = {
        m.name: LayerEdit(torch.arange(m.width), state[f"{m.name}.read"], state[f"{m.name}.write"])
        for group in groups
        for m in group
    }
    return edits, {m.name: state[key] for g in groups if (key := f"{g[0].name}.common") in state for m in g}
