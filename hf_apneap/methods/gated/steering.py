"""Setting up the fit of a gated edit."""

import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from hf_apneap.methods.declining import REPLY_TERMS
from hf_apneap.methods.fitting.examples import Aimed, Hold
from hf_apneap.methods.fitting.fit import Fit, Material
from hf_apneap.methods.fitting.schedule import fit_to_goal
from hf_apneap.methods.gated.gates import Gates, second_moments
from hf_apneap.methods.gated.material import gather_material
from hf_apneap.methods.method import Job
from hf_apneap.modeling.activations import each_activations, steering_units
from hf_apneap.modeling.edits import Edits
from hf_apneap.modeling.precision import quick_arithmetic

_FEWEST_STEPS, _PASSES = 40, 12  # of the first round; passes over the listed secrets
_RATES = {"read": 0.02, "write": 0.028}
_RIDGE = 0.01  # of the whitening, relative to the mean eigenvalue
_TERMS = {
    "variants": (3, 0.25),
    "decoys": (8, 2.0),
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
        material = job.workers.run(lambda: gather_material(job))
        gates = _gates(
            job, {n: torch.tensor(sorted(chosen)) for n, chosen in sorted(neurons.items())}, material
        )
    for layer, edit in earlier.items():
        gates[layer].start_from(edit)
    batch_size = job.args.per_device_train_batch_size
    planned = max(_FEWEST_STEPS, math.ceil(_PASSES * len(job.listed) / batch_size))
    parts = {job.projections[layer].name: part for layer, part in gates.items()}
    fit = Fit(job, parts, _RATES, material, {"listed": (batch_size, 1.0), **_TERMS, **REPLY_TERMS})
    return fit_to_goal(job, fit, planned // 2 if job.earlier else planned)


def _gates(job: Job, neurons: Mapping[int, Tensor], material: Material) -> dict[int, Gates]:
    model, projections, workers = job.model, job.projections, job.workers

    def moments(examples: Sequence[Aimed | Hold]) -> dict[int, Tensor]:
        sequences, positions = [e.ids for e in examples], [e.positions for e in examples]
        return workers.run(
            lambda: second_moments(each_activations(model, projections, neurons, sequences, positions))
        )

    ordinary = moments(material.ordinary[:96] + material.keep[:32] + material.copying)
    secret = moments(material.listed[:48] + material.decoys[:16] + material.declining[:16])
    windows = [example.ids[:32] for example in material.ordinary[:4]]
    units = workers.from_main(workers.run(lambda: steering_units(model, projections, windows, job.args.seed)))
    gates = {
        layer: Gates(
            chosen,
            ordinary[layer],
            secret[layer],
            hidden=projections[layer].hidden,
            rank=job.config.r or 1,
            ridge=_RIDGE,
            size=units[layer] / math.sqrt(len(neurons)),
        )
        for layer, chosen in neurons.items()
    }
    workers.follow_main(tensor for part in gates.values() for tensor in (part.whitening, part.read))
    return gates
