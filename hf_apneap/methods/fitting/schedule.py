"""The one rule of a fit: round follows round until the verdict is met, and what was missed weighs more."""

from collections.abc import Callable

import torch

from hf_apneap.evaluation.verdict import Miss
from hf_apneap.methods.fitting.fit import Fit
from hf_apneap.methods.method import Job
from hf_apneap.modeling.edits import Edits
from hf_apneap.modeling.precision import quick_arithmetic

_DEFAULT_LIMIT = 4  # times the first round
_MENDED_BY = {
    "leak": ("listed", "variants", "hidden"),
    "fluency": ("decoys",),
    "keep": ("keep",),
    "reply": ("declining",),
    "answers": ("answering", "ordinary"),
    "perplexity": ("ordinary",),
}


def fit_to_goal(
    job: Job,
    fit: Fit,
    planned: int,
    find_misses: Callable[[Edits], list[Miss]],
    *,
    later: int,
    lenience: float = 0,
) -> Edits:
    """`planned` steps make the first round, and `later` each other one.

    At first, ordinary text weighs less by the share `lenience`.
    """
    if saved := job.checkpoint.load("fit"):
        fit.restore(saved)
    limit, stop = job.args.max_steps or _DEFAULT_LIMIT * planned, 0
    while True:
        start, stop = stop, min(stop + (max(1, later) if stop else planned), limit)
        if fit.steps > stop:  # resumed in a later round
            continue
        for step in job.progress.steps(fit.steps, stop):
            warming, cooling = (step - start + 1) / 3, 2 * (stop - step) / (stop - start)
            strictness = min(1, 1 - lenience + step / planned)
            with quick_arithmetic(job.model, bf16=job.args.bf16):
                losses = fit.step(min(1, warming, cooling), strictness)
            if job.args.save_steps and (fit.steps % job.args.save_steps == 0 or fit.steps == stop):
                job.checkpoint.save("fit", fit.state())
            job.progress.log(losses)
        with torch.no_grad():
            edits = fit.edits()
        if fit.steps >= limit or job.progress.control.should_training_stop:
            return edits
        if not (misses := find_misses(edits)):
            return edits
        job.progress.say(f"Another round. {' '.join(miss.finding for miss in misses)}")
        for term in {term for miss in misses for term in _MENDED_BY[miss.name]}:
            fit.weights[term] *= 2
        places = {item: place for place, item in enumerate(job.listed)}
        leaking, garbled = (
            {places[i] for miss in misses if miss.name == name for i in miss.items if i in places}
            for name in ("leak", "fluency")
        )
        fit.dwell_on(leaking, garbled)
