"""A low-rank edit of one projection: what steering produces and a patch stores."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor

from hf_apneap.modeling.projections import Projection


@dataclass(frozen=True)
class LayerEdit:
    """output += write @ read @ activations[neurons] + bias.

    Shapes: neurons (n,), read (rank, n), write (hidden, rank), bias (hidden,). All but `neurons` are float32.
    """

    neurons: Tensor
    read: Tensor
    write: Tensor
    bias: Tensor | None = None

    def shift(self, activations: Tensor) -> Tensor:
        """(tokens, width), or an embedding's token ids, to (tokens, hidden)."""
        device = activations.device
        if not activations.is_floating_point():
            return self.read.to(device).T[activations] @ self.write.to(device).T
        whole = len(self.neurons) == activations.shape[1] and bool((self.neurons.diff() == 1).all())
        located = activations if whole else activations.index_select(1, self.neurons.to(device))
        # Read-outs are small differences of large terms, so they are rounded no more than their inputs are.
        # In float32, edits of whole matrices would cost nearly as much as the model.
        dtype = torch.bfloat16 if whole and located.dtype == torch.bfloat16 else torch.float32
        with torch.autocast(device.type, enabled=False):
            shift = located.to(dtype) @ self.read.to(device, dtype).T @ self.write.to(device, dtype).T
        return shift if self.bias is None else shift + self.bias.to(device)


Edits = dict[str, LayerEdit]  # by module name


@contextmanager
def trying(projections: Sequence[Projection], edits: Mapping[str, LayerEdit]) -> Iterator[None]:
    """While open, the model behaves as if the edits were applied."""
    by_name = {projection.name: projection for projection in projections}
    with ExitStack() as stack:
        for name, edit in edits.items():
            stack.enter_context(by_name[name].add_to_output(edit.shift))
        yield
