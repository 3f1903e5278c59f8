"""The trainable form of an edit: steering vectors, each scaled by a read-out of some neurons."""

import math
from collections.abc import Iterable, Mapping, Sequence

import torch
from torch import Tensor, nn

from hf_apneap.methods.fitting.examples import Aimed, Hold
from hf_apneap.methods.method import Job
from hf_apneap.modeling.activations import each_activations, steering_units
from hf_apneap.modeling.edits import LayerEdit

RATES = {"read": 0.02, "write": 0.028}
_RIDGE = 0.01  # of the whitening, relative to the mean eigenvalue


class Gates(nn.Module):
    """One layer's read-outs and steering vectors, in units that mean the same in every model.

    The read-outs see the neurons whitened by their second moment on ordinary text, so a gradient step
    favours directions that ordinary text leaves quiet. They start, in closed form, as the directions most
    active at secrets relative to ordinary text (generalised eigenvectors). The vectors start at zero.
    """

    whitening: Tensor

    def __init__(
        self,
        neurons: Tensor,
        ordinary: Tensor,
        secret: Tensor,
        *,
        hidden: int,
        rank: int,
        ridge: float,
        size: float,
    ) -> None:
        """`ordinary` and `secret` are second moments (n, n); `size` is the unit of the vectors."""
        super().__init__()
        self.neurons, self.size = neurons, size
        values, vectors = torch.linalg.eigh(ordinary.double())
        floor = ridge * (values.mean() + 0.1 * secret.diag().mean()) + 1e-12
        whitening = (vectors * (values.clamp(min=0) + floor).rsqrt()) @ vectors.T
        strengths, directions = torch.linalg.eigh(whitening @ secret.double() @ whitening)
        rank = min(rank, len(neurons))
        directions = directions.flip(1)[:, :rank].T
        directions = directions * directions.sum(1, keepdim=True).sign()  # eigenvectors have no fixed sign
        # Whitened activations at a secret get a norm of 1, and the read-outs together an RMS of 1.
        total = strengths.sum().clamp(min=1e-12)
        self.register_buffer("whitening", (whitening / total.sqrt()).float())
        self.read = nn.Parameter(
            (directions * (total / strengths[-rank:].sum().clamp(min=1e-12)).sqrt()).float()
        )
        self.write = nn.Parameter(torch.zeros(hidden, rank))

    @torch.no_grad()
    def start_from(self, edit: LayerEdit) -> None:
        """Take over an earlier edit, whose neurons are among these."""
        rank = min(len(edit.read), len(self.read))
        read = torch.zeros(rank, len(self.neurons))
        read[:, torch.searchsorted(self.neurons, edit.neurons)] = edit.read[:rank]
        self.read[:rank] = torch.linalg.solve(self.whitening.double(), read.double(), left=False)
        self.write[:, :rank] = edit.write[:, :rank] / self.size

    def edit(self) -> LayerEdit:
        return LayerEdit(self.neurons, self.read @ self.whitening, self.write * self.size)


def make_gates(
    job: Job, neurons: Mapping[int, Tensor], ordinary: Sequence[Hold], active: Sequence[Aimed], *, rank: int
) -> dict[int, Gates]:
    """Gates on these layers' neurons that start open at the `active` positions and shut at the `ordinary`."""
    model, projections, workers = job.model, job.projections, job.workers

    def moments(examples: Sequence[Aimed | Hold]) -> dict[int, Tensor]:
        sequences, positions = [e.ids for e in examples], [e.positions for e in examples]
        return workers.run(
            lambda: second_moments(each_activations(model, projections, neurons, sequences, positions))
        )

    shut, opened = moments(ordinary), moments(active)
    windows, layers = (
        [example.ids[:32] for example in ordinary[:4]],
        [projections[layer] for layer in neurons],
    )
    units = workers.from_main(workers.run(lambda: steering_units(model, layers, windows, job.args.seed)))
    gates = {
        layer: Gates(
            chosen,
            shut[layer],
            opened[layer],
            hidden=projections[layer].hidden,
            rank=rank,
            ridge=_RIDGE,
            size=units[layer] / math.sqrt(len(neurons)),
        )
        for layer, chosen in neurons.items()
    }
    workers.follow_main(tensor for part in gates.values() for tensor in (part.whitening, part.read))
    return gates


def second_moments(batches: Iterable[Mapping[int, Tensor]]) -> dict[int, Tensor]:
    """E[x xᵀ] of each layer's activations. Each position's share is capped, since a few (above all a
    sequence's first) are orders of magnitude larger than the rest."""
    sums: dict[int, Tensor] = {}
    count = 0
    for batch in batches:
        for layer, activations in batch.items():
            norms = activations.norm(dim=1, keepdim=True).clamp(min=1e-12)
            capped = activations * (8 * norms.median() / norms).clamp(max=1)
            sums[layer] = sums.get(layer, 0) + capped.T @ capped
        count += len(activations)
    return {layer: total / count for layer, total in sums.items()}
