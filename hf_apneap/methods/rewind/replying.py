"""Teaching the user's reply on top of a rewind.

Only the read-outs move. The edit then still writes where the task adapter does, so the cleaned adapter
keeps that adapter's rank.
"""

import random

import torch
from torch import nn

from hf_apneap.methods.declining import REPLY_TERMS, reply_material
from hf_apneap.methods.fitting.examples import hold_examples
from hf_apneap.methods.fitting.fit import Fit
from hf_apneap.methods.fitting.holding import held_material
from hf_apneap.methods.fitting.schedule import fit_to_goal
from hf_apneap.methods.method import Job
from hf_apneap.modeling.edits import Edits, LayerEdit
from hf_apneap.modeling.precision import quick_arithmetic
from hf_apneap.modeling.projections import Projection
from hf_apneap.modeling.weights import read_weight

_STEPS, _RATE = 40, 0.02
_DIRECTIONS, _HIDDEN = 16, 48
_TERMS = {"hidden": (2, 10.0), "ordinary": (2, 10.0), "keep": (1, 1.0), "copying": (1, 1.0), **REPLY_TERMS}


class ReadOuts(nn.Module):
    """A change to an edit's strongest read-outs, in units of the size of the matrix's own output."""

    def __init__(self, matrix: Projection, edit: LayerEdit) -> None:
        super().__init__()
        self._edit, write = edit, edit.write[:, :_DIRECTIONS]
        size = float(read_weight(matrix.module).float().norm()) / matrix.width / write.shape[1] ** 0.5
        norms = write.norm(dim=0)
        self._units = (size / norms).where(norms > 1e-2 * norms.max(), 0)[:, None]
        self.read = nn.Parameter(torch.zeros(write.shape[1], matrix.width))

    def edit(self) -> LayerEdit:
        edit, count = self._edit, len(self.read)
        read = torch.cat([edit.read[:count] + self.read * self._units, edit.read[count:]])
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
    edited = [matrix for matrix in job.projections if matrix.name in edits]
    parts = {m.name: ReadOuts(m, edits[m.name]) for m in [m for m in edited if m.block is not None] or edited}
    fit = Fit(job, parts, {"read": _RATE}, material, _TERMS, fixed=edits)
    return fit_to_goal(job, fit, _STEPS, {"reply", "answers", "keep", "retain"})
