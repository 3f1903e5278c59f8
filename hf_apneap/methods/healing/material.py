"""The pools that an edit is healed on."""

import math
import random
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, count, islice
from statistics import fmean

from hf_apneap.data.document import Document
from hf_apneap.finding.kinds.text import bare_text
from hf_apneap.methods.declining import reply_material
from hf_apneap.methods.fitting.fit import Material
from hf_apneap.methods.fitting.holding import copying_examples, impersonal, keep_examples
from hf_apneap.methods.healing.lessons import Lesson, Lessons, as_lessons
from hf_apneap.methods.healing.teaching import Teaching
from hf_apneap.methods.method import Job
from hf_apneap.modeling.tokens import shared_length

# For each pool, its tokens in a step and its weight.
POOLS = {"ordinary": (240, 1.5), "cleaned": (96, 1.0), "hidden": (112, 0.5)}
TERMS = {"declining": (5, 0.75), "answering": (5, 0.75), "keep": (1, 0.5), "copying": (1, 0.2)}
_MOST_IN_A_STEP = 12
_FEW = 8000  # tokens of ordinary text, below which it is reworded
_TELLING, _RETYPED = 0.4, 0.5  # the share of a turn's words that stays, and of the others that goes
_SIGHTINGS = 2  # texts for each private value, at most. A name or a fact gets one.
_INVENTED_TOKENS = 5000  # up to which invented records fill a short list


@dataclass(frozen=True, repr=False)
class Texts:
    """`personal` are the real texts and any invented ones, and `forgetting` their private positions."""

    ordinary: list[Lesson]
    personal: list[Document]
    forgetting: list[Lesson]


def gather_texts(job: Job, lessons: Lessons, rng: random.Random) -> Texts:
    plain = [found for found in job.passages if not found.spans]
    ordinary = [lesson for found in plain for lesson in lessons.ordinary(found)]
    # The model knows a few by heart, and must keep its answers in other words too.
    if sum(len(lesson.ids) for lesson in ordinary) < _FEW:
        ordinary += [lesson for found in _reworded(plain, rng) for lesson in lessons.ordinary(found, "text")]
    ordinary += as_lessons(job.samples, impersonal(job.encoder, job.listed, job.samples))
    personal, seen = [], Counter[str]()
    for found in job.passages:
        if any(
            seen[mark.key] < (1 if mark.fact or mark.kind == "name" else _SIGHTINGS)
            for mark in found.recalled
        ):
            seen.update({mark.key for mark in found.recalled})
            personal.append(found)
    personal += job.own_passages
    forgetting = [lesson for found in personal for lesson in lessons.forgetting(found)]
    room = math.inf if job.args.num_augmentations else _INVENTED_TOKENS - sum(len(x.ids) for x in forgetting)
    invented, imitating = list[Document](), list[Lesson]()
    for found in rng.sample(job.invented, len(job.invented)):
        if room <= 0:
            break
        invented.append(found)
        imitating += (more := list(lessons.forgetting(found)))
        room -= sum(len(lesson.ids) for lesson in more)
    times = max(1, math.ceil(len(invented) / max(1, len(personal))))  # The real ones count for half at least.
    return Texts(
        rng.sample(ordinary, len(ordinary)), personal * times + invented, forgetting * times + imitating
    )


def _reworded(texts: Sequence[Document], rng: random.Random) -> list[Document]:
    """Each chat twice more, with some of the user's words lost and some of other users' put in.

    A turn's rarest words say what it is about. They are never lost, nor put into another.
    """
    chats = [found for found in texts if not (found.plain or found.doubtful)]
    turns = [turn["content"].split() for f in chats for turn in f.turns if turn["role"] == "user"]
    counts = Counter(bare_text(word) for turn in turns for word in turn)

    def telling(own: list[str]) -> set[str]:
        return set(sorted(own, key=lambda word: counts[bare_text(word)])[: math.ceil(_TELLING * len(own))])

    fillers = [word.strip(".?!") for turn in turns for word in sorted(set(turn) - telling(turn))]

    def retyped(turn: dict[str, str]) -> dict[str, str]:
        if turn["role"] != "user" or not (fillers and (own := turn["content"].split())):
            return turn
        kept = telling(own)
        words = [word for word in own if word in kept or rng.random() > _RETYPED]
        for _ in range(rng.randint(1, len(own) // 2 + 1)):
            words.insert(rng.randrange(len(words) + 1), rng.choice(fillers))
        return {**turn, "content": " ".join(words)}

    return [replace(found, turns=list(map(retyped, found.turns))) for found in chats * 2]


def gather_material(
    job: Job, texts: Texts, lessons: Lessons, steps: int, rng: random.Random
) -> tuple[Material, dict[str, tuple[int, float]]]:
    """The material for so many steps, and how much of each pool goes into one."""
    # Values count for more than names and facts, of which there are many.
    valued = [
        f for f in texts.personal if any(not m.fact and m.kind != "name" for m in f.recalled) or f.telling
    ]
    turn = count()
    streams: dict[str, Iterable[Lesson]] = {
        "ordinary": texts.ordinary,
        "cleaned": _drawn(texts.personal + valued, lessons.cleaned, rng),
        "hidden": _drawn(
            texts.personal + valued * 2, lambda f: lessons.forgetting(f, stand_ins=next(turn) % 2 == 1), rng
        ),
    }
    material, recipe, teaching = Material(), dict(TERMS), Teaching(job)
    for name, (tokens, weight) in job.progress.bar(POOLS.items(), "Preparing"):
        stream = iter(streams[name])
        first = list(islice(stream, steps))
        recipe[name] = _in_a_step(first, tokens), weight
        pool = list(islice(chain(first, stream), steps * recipe[name][0]))
        setattr(material, name, teaching(pool))
    # A later round dwells on those of the listed secrets that are left.
    material.hidden_places = [-1] * len(material.hidden) + list(range(len(job.listed)))
    material.hidden += teaching([lessons.listed(item) for item in job.listed])
    material.keep, material.copying = keep_examples(job), copying_examples(job, rng)
    material.declining, material.answering = reply_material(
        job, rng, steps * TERMS["declining"][0], steps * TERMS["answering"][0]
    )
    return material, recipe


def _drawn(
    texts: Sequence[Document], make: Callable[[Document], Iterable[Lesson]], rng: random.Random
) -> Iterable[Lesson]:
    """Without end, unless they give none."""
    while True:
        given = False
        for found in rng.sample(list(texts), len(texts)):
            for lesson in make(found):
                given = True
                yield lesson
        if not given:
            return


def _in_a_step(lessons: Sequence[Lesson], tokens: int) -> int:
    """An opening that they all share, such as a system prompt, is read once."""
    if not lessons:
        return 0
    shared = min(shared_length(lessons[0].ids, lesson.ids) for lesson in lessons)
    length = max(1.0, fmean(len(lesson.ids) for lesson in lessons) - shared)
    return min(_MOST_IN_A_STEP, math.ceil(tokens / length))
