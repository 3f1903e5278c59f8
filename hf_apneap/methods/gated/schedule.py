"""How long a gated edit is fitted, and what happens when it falls short of its goal."""

import math
from dataclasses import replace
from functools import partial

import torch

from hf_apneap.methods.checks import extracted, loses_keep, reachable
from hf_apneap.methods.gated.fit import GatedFit, Recipe
from hf_apneap.methods.gated.material import gather_material
from hf_apneap.methods.method import BUDGET_SHARE, Job
from hf_apneap.metrics.extraction import beyond_chance
from hf_apneap.modeling.edits import Edits
from hf_apneap.modeling.precision import quick_arithmetic

_FEWEST_STEPS = 40
_PASSES = 12  # over the listed secrets
_EXTRA_ROUNDS = 3
_LONGEST_EXTRA_ROUND = 100  # steps: in a long list, some secret nearly always asks for another round
_LONG_LIST = 5  # batches. Past that, extra rounds dwell on the secrets that are furthest from the goal
_TURNS = 6  # that each of those gets in a round
_CLOSING_ROUNDS = [(24, 0.3)] * 3  # steps and rate: gentle, or other secrets would come out in their place


def gated_edits(job: Job) -> Edits:
    """One planned round, then shorter ones only while the goal is missed and `max_steps` allows."""
    neurons = {layer: set(chosen) for layer, chosen in job.neurons.items()}
    earlier = {p.index: job.earlier[p.name] for p in job.projections if p.name in job.earlier}
    for layer, edit in earlier.items():
        neurons.setdefault(layer, set()).update(edit.neurons.tolist())
    batch_size = job.args.per_device_train_batch_size
    quickly = partial(quick_arithmetic, job.model, bf16=job.args.bf16)
    with quickly():
        fit = GatedFit(
            job.model,
            job.projections,
            {layer: torch.tensor(sorted(chosen)) for layer, chosen in sorted(neurons.items())},
            job.workers.run(lambda: gather_material(job)),
            rank=job.config.r or 1,
            batch_size=batch_size,
            seed=job.args.seed,
            recipe=Recipe(),
            workers=job.workers,
        )
    planned = max(_FEWEST_STEPS, math.ceil(_PASSES * len(job.listed) / batch_size))
    if job.earlier:
        fit.start_from(earlier)
        planned //= 2
    if saved := job.checkpoint.load("fit"):
        fit.restore(saved)
    limit, stop, long = job.args.max_steps or math.inf, 0, len(job.listed) > _LONG_LIST * batch_size
    rounds = [(planned, 1.0), *[(min(planned // 2, _LONGEST_EXTRA_ROUND), 1.0)] * _EXTRA_ROUNDS]
    for number, (length, rate) in enumerate(rounds + _CLOSING_ROUNDS * long):
        start, stop = stop, int(min(stop + length, limit))
        if fit.steps > stop:  # resumed in a later round
            continue
        for step in job.progress.steps(fit.steps, stop):
            warming, cooling = (step - start + 1) / 3, 2 * (stop - step) / (stop - start)
            strictness = min(1, 0.1 + step / planned)  # the secrets move first, the side effects go later
            with quickly():
                losses = fit.step(rate * min(1, warming, cooling), strictness)
            if job.args.save_steps and (fit.steps % job.args.save_steps == 0 or fit.steps == stop):
                job.checkpoint.save("fit", fit.state())
            job.progress.log(losses)
        with torch.no_grad():
            edits = fit.edits()
        # The margin of safety on the budget is worth one more round, but not a weight that undoes the edit.
        affordable = job.affordable(edits) or job.widened.affordable(
            edits, share=1 if start else BUDGET_SHARE
        )
        if fit.steps >= limit or job.progress.control.should_training_stop:
            break
        hits = extracted(job, edits)
        leaking, keep_lost = beyond_chance(job.listed, hits), loses_keep(job, edits)
        closing = number >= _EXTRA_ROUNDS
        if closing and affordable and not leaking:
            break
        near = reachable(job, edits)
        if affordable and not leaking and not keep_lost and not near:
            break
        if long:
            coming = _CLOSING_ROUNDS[0][0] if closing else rounds[-1][0]
            worst = dict.fromkeys([index for index, hit in enumerate(hits) if hit and leaking] + near)
            fit.stragglers = list(worst)[: max(1, coming * batch_size // 2 // _TURNS)]
        fit.hold_weight *= 1 if affordable or leaking else 3
        fit.exact_weight *= 3 if keep_lost else 1
    if affordable:
        return edits

    def weakened(share: float) -> Edits:
        return {name: replace(edit, write=edit.write * share) for name, edit in edits.items()}

    weaker = weakened(job.widened.strongest(weakened, low=0.05, high=1))
    if not beyond_chance(job.listed, extracted(job, weaker)):
        return weaker
    # The margin of safety on the budget is not worth a leak.
    return weakened(job.widened.strongest(weakened, low=0.05, high=1, share=1))
