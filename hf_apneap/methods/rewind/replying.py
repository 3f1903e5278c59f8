"""Teaching the user's reply on top of a rewind.

Only the read-outs move. The edit then still writes where the task adapter does, so the cleaned adapter
keeps that adapter's rank.
"""

import random

import torch
from torch import Tensor, nn

from hf_apneap.errors import InputError
from hf_apneap.methods.declining import REPLY_TERMS, reply_material
from hf_apneap.methods.fitting.examples import hold_examples
from hf_apneap.methods.fitting.fit import Fit
from hf_apneap.methods.fitting.gates import RATES, Gates, make_gates
from hf_apneap.methods.fitting.holding import held_material
from hf_apneap.methods.fitting.schedule import fit_to_goal
from hf_apneap.methods.method import Job
from hf_apneap.modeling.edits import Edits, LayerEdit
from hf_apneap.modeling.matrices import Embedding
from hf_apneap.modeling.precision import quick_arithmetic

_STEPS, _RANK, _CHANNELS, _HIDDEN = 36, 8, 512, 48
_TERMS = {"hidden": (1, 4.0), "ordinary": (2, 4.0), "keep": (1, 1.0), "copying": (1, 1.0), **REPLY_TERMS}


class ReadOuts(nn.Module):
    """Gates whose steering vectors are mixtures of an edit's own, and so only change its read-outs."""

    def __init__(self, gates: Gates, edit: LayerEdit) -> None:
        super().__init__()
        self._edit, self.gates, norms = edit, gates, edit.write.norm(dim=0)
        self.read = gates.read
        self.write = gates.write = nn.Parameter(torch.zeros(len(norms), len(gates.read)))
        widening = (
            len(edit.write) / len(norms)
        ) ** 0.5  # so that a step moves the output as far as a free one
        self._units = (widening / norms).where(norms > 1e-2 * norms.max(), 0)[:, None]

    def edit(self) -> LayerEdit:
        edit, gate = self._edit, self.gates.edit()
        read = edit.read.index_add(1, gate.neurons, self._units * gate.write @ gate.read)
        return LayerEdit(edit.neurons, read, edit.write)


def with_reply(job: Job, edits: Edits) -> Edits:
    job.progress.say("Teaching the reply.")
    rng = random.Random(f"{job.args.seed} reply")
    values = rng.sample(job.listed, min(len(job.listed), _HIDDEN // 2))
    values += rng.sample(job.synthetic, min(len(job.synthetic), _HIDDEN - len(values)))
    positions = [item.positions[not item.record.mid_reply :] for item in values]  # the reply may begin there
    with quick_arithmetic(job.model, bf16=job.args.bf16):
        material = job.workers.run(lambda: held_material(job, rng))
        material.declining, material.answering = job.workers.run(lambda: reply_material(job, rng))
        assert job.reference is not None
        with job.reference.running() as reference:
            material.hidden = hold_examples(reference, [item.ids for item in values], positions)
        ordinary = material.ordinary[:16] + material.answering[:160] + material.keep[:8]
        gates = make_gates(job, _channels(job, edits, rng), ordinary, material.declining[:160], rank=_RANK)
    parts = {(name := job.projections[i].name): ReadOuts(part, edits[name]) for i, part in gates.items()}
    fit = Fit(job, parts, RATES, material, _TERMS, fixed=edits)
    return fit_to_goal(job, fit, _STEPS, {"reply", "answers", "keep", "retain"})


def _channels(job: Job, edits: Edits, rng: random.Random) -> dict[int, Tensor]:
    """Some inputs of each block's widest edited matrix, which is the MLP's output if that was tuned."""
    edited = [m for m in job.projections if m.name in edits and not isinstance(m, Embedding)]
    if not edited:
        raise InputError("A reply cannot be taught to embeddings alone. Leave it out, or use method='gated'.")
    in_blocks = [matrix for matrix in edited if matrix.block is not None] or edited
    widest = {matrix.block: matrix for matrix in sorted(in_blocks, key=lambda matrix: matrix.width)}
    return {
        m.index: torch.tensor(sorted(rng.sample(range(m.width), min(m.width, _CHANNELS))))
        for m in widest.values()
    }
