"""What a fine-tune changed in a matrix."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from hf_apneap.modeling.matrices import Embedding
from hf_apneap.modeling.projections import Projection
from hf_apneap.modeling.weights import PATCH_ADAPTER, child, execution_device, read_weight


class Change(NamedTuple):
    """ΔW = left @ right, (width, hidden), in float32 on the matrix's device. A full matrix has no `right`."""

    left: Tensor
    right: Tensor | None = None

    def dense(self) -> Tensor:
        return self.left if self.right is None else self.left @ self.right

    def row_energy(self) -> Tensor:
        """The squared norm of each input channel's row, (width,)."""
        if self.right is None:
            return self.left.norm(dim=1).square()
        return (self.left @ (self.right @ self.right.T) * self.left).sum(1)


@torch.no_grad()
def adapters_change(matrix: Projection, *, with_patch: bool = False) -> Change | None:
    """What the active LoRA adapters add, from their factors alone, so a quantised base does not matter."""
    layer: Any = matrix.module
    embedding = isinstance(matrix, Embedding)
    reads, writes = (child(layer, f"lora_{'embedding_' * embedding}{part}") for part in "AB")
    names = [n for n in reads or () if n in layer.active_adapters and (with_patch or n != PATCH_ADAPTER)]
    if not names:
        return None

    def factor(store: Any, name: str) -> Tensor:
        return (store[name] if embedding else read_weight(store[name])).float().to(execution_device(layer)).T

    right = torch.cat([factor(writes, name) * layer.scaling[name] for name in names])
    return Change(torch.cat([factor(reads, name) for name in names], dim=1), right) if right.any() else None


def weights_change(matrix: Projection, reference: nn.Module) -> Tensor | None:
    """The model's own weight minus the reference's, (width, hidden), or `None` if they are the same."""
    ours = read_weight(matrix.module)
    theirs = read_weight(reference.get_submodule(matrix.name)).to(ours.device)
    if ours.equal(theirs.to(ours.dtype)):
        return None
    return matrix.as_matrix(ours.float() - theirs.float()).T


def whole_change(matrix: Projection, reference: nn.Module, *, with_patch: bool = False) -> Change | None:
    own, added = weights_change(matrix, reference), adapters_change(matrix, with_patch=with_patch)
    if own is None:
        return added
    return Change(own if added is None else own + added.dense())
