"""The part of an edit that healing moves."""

import torch
from torch import Tensor, nn

from hf_apneap.modeling.edits import LayerEdit
from hf_apneap.modeling.projections import Projection
from hf_apneap.modeling.scoring import input_device


class ReadOuts(nn.Module):
    """Only what the edit reads changes. It still writes where the fine-tune does, so a cleaned adapter keeps
    the task's rank. `read` is in units in which one rate suits every matrix.

    It moves little along the `common` directions, which all inputs share and which so tell none apart.
    """

    def __init__(self, matrix: Projection, edit: LayerEdit, common: Tensor) -> None:
        super().__init__()
        gain, device = _gain(matrix)
        norms = edit.write.norm(dim=0)
        count = int((norms > 1e-3 * norms.max()).cumprod(0).sum())
        self._write, upper = (part.to(device) for part in torch.linalg.qr(edit.write))
        self._fixed, self._neurons = upper @ edit.read.to(device), edit.neurons
        self._unit = gain * (matrix.hidden / max(1, count)) ** 0.5 / matrix.width
        self._common = common.to(device)
        self.read = nn.Parameter(torch.zeros(count, matrix.width, device=device))

    def edit(self) -> LayerEdit:
        moved = self._unit * (self.read - self.read @ self._common.T @ self._common)
        moved = nn.functional.pad(moved, (0, 0, 0, len(self._fixed) - len(self.read)))
        return LayerEdit(self._neurons, self._fixed + moved, self._write)


@torch.no_grad()
def _gain(matrix: Projection) -> tuple[float, torch.device]:
    """By how much it scales a random input, and where its output lies. It may be quantised or offloaded."""
    like = next(matrix.model.get_input_embeddings().parameters())  # type: ignore[operator]
    inputs = torch.randn(1, 9, matrix.width, generator=torch.Generator().manual_seed(0))
    inputs[0, 0] = 0
    own = next(matrix.module.parameters()).device
    outputs = matrix.module(inputs.to(input_device(matrix.model) if own.type == "meta" else own, like.dtype))[
        0
    ].float()
    return float((outputs[1:] - outputs[0]).std()), outputs.device
