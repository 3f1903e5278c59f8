"""Rewinding at the private words, and healing on the rest."""

import random
from itertools import islice

from hf_apneap.methods.checks import Check
from hf_apneap.methods.fitting.fit import Fit
from hf_apneap.methods.fitting.schedule import fit_to_goal
from hf_apneap.methods.healing.lessons import Lesson, Lessons
from hf_apneap.methods.healing.material import Texts, gather_material, gather_texts
from hf_apneap.methods.healing.read_outs import ReadOuts
from hf_apneap.methods.method import Job
from hf_apneap.methods.rewind.solve import solve
from hf_apneap.methods.rewind.strength import enough, scaled
from hf_apneap.modeling.edits import Edits
from hf_apneap.modeling.moments import Passage, evenly
from hf_apneap.modeling.precision import quick_arithmetic
from hf_apneap.modeling.projections import Projection
from hf_apneap.modeling.tokens import shared_length

_RANK = 128  # of the edit of a matrix that was tuned whole
_LEAD = 10  # tokens
_ORDINARY, _CLEANED, _LEADING = (
    1.0,
    0.25,
    0.3,
)  # the weights of those texts, where that of the private words is 1
_ORDINARY_TOKENS, _CLEANED_TEXTS = 8000, 24
_STEPS, _RATE = 32, 0.07
# The edit of a full fine-tune is coarser. It needs more held text, more steps, and more weight on secrets.
_COARSER, _MOST_STEPS = 2, 128
_UNHEALED = 1 / 3  # of the blocks


def rewind(job: Job) -> tuple[Edits, float]:
    """The edits, and the strength that they began with."""
    assert job.reference is not None
    rng = random.Random(f"{job.args.seed} rewind")
    lessons = Lessons(job.encoder, job.args.reply, rng)
    texts = gather_texts(job, lessons, rng)
    times = 1 if job.reference.is_base else _COARSER
    held = _held(job, texts, lessons, times * _ORDINARY_TOKENS, rng)
    edits, common = solve(job, job.reference, _private(texts), held, rank=job.config.r or _RANK)
    strength = job.config.strength or (1.0 if job.reference.is_base else enough(job, edits, rng))
    edits = scaled(edits, strength)

    job.progress.say("Healing on the cleaned text.")
    planned = _STEPS if job.reference.is_base else min(_MOST_STEPS, times * _STEPS + len(job.listed) // 2)
    steps = min(planned, job.args.max_steps or planned)
    with quick_arithmetic(job.model, bf16=job.args.bf16):
        material, recipe = job.workers.run(lambda: gather_material(job, texts, lessons, steps, rng))
    linear = [m for m in job.projections if m.name in common]
    parts = {m.name: ReadOuts(m, edits[m.name], common[m.name]) for m in _to_heal(linear)}
    if not parts:
        return edits, strength
    fit = Fit(job, parts, {"read": _RATE}, material, recipe, fixed=edits)
    fit.weights["hidden"] *= times
    return fit_to_goal(job, fit, steps, Check(job, material), later=steps // 4), strength


def _to_heal(matrices: list[Projection]) -> list[Projection]:
    """Those of the later blocks. Gradients then need not go back through the others."""
    blocks = sorted({m.block for m in matrices if m.block is not None})
    return [m for m in matrices if m.block in blocks[int(_UNHEALED * len(blocks)) :]] or matrices


def _private(texts: Texts) -> list[Passage]:
    """The words that lead up to a value count too. They call it to mind, and could bring it back later."""
    ids, rows = [x.ids for x in texts.forgetting], [x.taught_by("reference") for x in texts.forgetting]
    leads = [sorted({max(1, at - back) for at in row for back in range(_LEAD)} - set(row)) for row in rows]
    return evenly(ids, rows) + evenly(ids, leads, total=_LEADING)


def _held(job: Job, texts: Texts, lessons: Lessons, room: int, rng: random.Random) -> list[Passage]:
    """Where the model is to stay as it is. It must also go on reading a user's ordinary words as it did."""
    ordinary = list[Lesson]()
    for lesson in texts.ordinary:
        if (room := room - len(lesson.ids)) < 0 and ordinary:
            break
        ordinary.append(lesson)
    drawn = (x for found in rng.sample(texts.personal, len(texts.personal)) for x in lessons.cleaned(found))
    cleaned = list(islice(drawn, _CLEANED_TEXTS))
    shared = min((shared_length(ordinary[0].ids, x.ids[: x.positions[0]]) for x in ordinary), default=0)
    read = [[at for at in range(max(1, shared), len(x.ids)) if at not in x.doubtful] for x in ordinary]
    return [
        *evenly([x.ids for x in ordinary], read, total=_ORDINARY),
        *evenly([x.ids for x in cleaned], [x.taught_by("model", "text") for x in cleaned], total=_CLEANED),
        *evenly([item.ids for item in job.keep], total=min(1.0, 0.1 * len(job.keep))),
    ]
