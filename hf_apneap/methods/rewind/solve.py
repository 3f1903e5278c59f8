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


def solve(
    job: Job,
    reference: Reference,
    secret: Sequence[Passage],
    held: Sequence[Passage],
    *,
    rank: int,
    stage: str,
) -> Edits:
    """The edits of the selected matrices at strength 1. Each part is kept in the checkpoint under `stage`."""
    selected = {job.projections[index].name for index in job.neurons}
    groups = [kept for group in reference.groups if (kept := [m for m in group if m.name in selected])]
    state = job.checkpoint.load(stage)
    for part in job.progress.bar(in_parts(job.model, groups), "Rewinding"):
        if f"{part[0][0].name}.read" in state:
            continue
        solved = {}
        with quick_arithmetic(job.model, bf16=job.args.bf16):
            for group, geometry in each_geometry(job.model, part, secret, held, job.workers):
                for matrix in group:
                    read, write = undoing(geometry, reference.change(matrix), rank)
                    solved[f"{matrix.name}.read"] = read.T.contiguous().cpu()
                    solved[f"{matrix.name}.write"] = write.T.neg().contiguous().cpu()
        job.workers.follow_main(solved.values())
        job.checkpoint.save(stage, solved)
        state |= solved
    return {
        m.name: LayerEdit(torch.arange(m.width), state[f"{m.name}.read"], state[f"{m.name}.write"])
        for group in groups
        for m in group
    }
