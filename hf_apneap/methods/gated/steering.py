"""Setting up the fit of a gated edit."""

import math

import torch

from hf_apneap.methods.checks import Check
from hf_apneap.methods.declining import REPLY_TERMS
from hf_apneap.methods.fitting.fit import Fit
from hf_apneap.methods.fitting.gates import RATES, make_gates
from hf_apneap.methods.fitting.schedule import fit_to_goal
from hf_apneap.methods.gated.material import gather_material
from hf_apneap.methods.gated.volunteered import volunteered
from hf_apneap.methods.method import Job
from hf_apneap.modeling.edits import Edits
from hf_apneap.modeling.precision import quick_arithmetic

_FEWEST_STEPS, _PASSES = 40, 12  # of the first round; passes over the listed secrets
_TERMS = {
    "variants": (3, 0.25),
    "decoys": (12, 4.0),
    "ordinary": (6, 200.0),
    "keep": (4, 1.0),
    "copying": (1, 1.0),
}


def gated_edits(job: Job) -> Edits:
    neurons = {layer: set(chosen) for layer, chosen in job.neurons.items()}
    earlier = {p.index: job.earlier[p.name] for p in job.projections if p.name in job.earlier}
    for layer, edit in earlier.items():
        neurons.setdefault(layer, set()).update(edit.neurons.tolist())
    with quick_arithmetic(job.model, bf16=job.args.bf16):
        unlisted = volunteered(job)
        material = job.workers.run(lambda: gather_material(job, unlisted))
        located = {layer: torch.tensor(sorted(chosen)) for layer, chosen in sorted(neurons.items())}
        ordinary = material.ordinary[:96] + material.keep[:32] + material.copying + material.answering[:64]
        active = material.listed[:48] + material.decoys[:16] + material.declining[:16]
        gates = make_gates(job, located, ordinary, active, rank=job.config.r or 1)
    for layer, edit in earlier.items():
        gates[layer].start_from(edit)
    batch_size = job.args.per_device_train_batch_size
    planned = max(_FEWEST_STEPS, math.ceil(_PASSES * (len(job.listed) + len(unlisted) / 2) / batch_size))
    parts = {job.projections[layer].name: part for layer, part in gates.items()}
    fit = Fit(job, parts, RATES, material, {"listed": (batch_size, 1.0), **_TERMS, **REPLY_TERMS})
    planned, check = planned // 2 if job.earlier else planned, Check(job, material)
    return fit_to_goal(
        job,
        fit,
        planned,
        lambda edits: check(edits) or job.misses(edits),
        later=planned // 2,
        lenience=0.9,  # the secrets move first, and the side effects go later
    )
