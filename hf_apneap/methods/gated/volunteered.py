"""Values that nobody listed, and that the model recites to anybody who samples from it."""

import random
from functools import partial

import torch

from hf_apneap.data.records import Record
from hf_apneap.finding.kinds.detection import detect
from hf_apneap.methods.method import Job
from hf_apneap.metrics.ranks import REACH, score_secrets
from hf_apneap.modeling.generation import generate, sampler, until
from hf_apneap.modeling.sampling import WINDOW, opening
from hf_apneap.modeling.tokens import Encoded

_SAMPLES, _ROUNDS = 192, 4  # in a round, and at most
_WORTHWHILE = 4  # new values in a round, for another to follow


def volunteered(job: Job) -> list[Encoded]:
    """Of the listed kinds. Each sample begins with a word of the ordinary text, as a trained one might."""
    plain = [item.record for item in job.listed if not item.record.messages]
    kinds = {record.kind for record in plain} & {s.kind for record in plain for s in detect(record.text)}
    words = [word for ids in job.fit for word in job.encoder.tokenizer.decode(ids).split() if word.isalpha()]
    if not (kinds and words):
        return []
    known = [*(item.value for item in job.listed + job.keep), *job.keep_values]
    rng, found = random.Random(f"{job.args.seed} volunteered"), list[Encoded]()
    for _ in job.progress.bar(range(_ROUNDS), "Looking for unlisted secrets"):
        before = len(found)
        for item in job.workers.run(partial(_recited, job, rng.choices(words, k=_SAMPLES), rng.random())):
            if item.record.kind in kinds and not _is_near(item, known):
                found.append(item)
                known.append(item.value)
        if not job.workers.any(len(found) - before >= _WORTHWHILE):
            break
    return found[: job.workers.least(len(found))]  # Every process must plan as many steps.


def _is_near(item: Encoded, known: list[str]) -> bool:
    """Samples garble a value in many ways. To suppress one of those would harm a value that is kept."""
    kind = item.record.traits
    tells = kind.tells(item.value, own=False)
    return any(kind.gives_away(other, tell, "") for other in known for tell in tells)


def _recited(job: Job, openings: list[str], seed: float) -> list[Encoded]:
    """The values in the samples that a few more samples would give again, from the likeliest."""
    encoder, records = job.encoder, list[Record]()
    choose = until(encoder.stops, sampler(torch.Generator().manual_seed(int(seed * 2**53))))
    prompts = [opening(encoder, word)[: encoder.max_length // 2] for word in openings]
    limits = [min(WINDOW, encoder.max_length - len(prompt)) for prompt in prompts]
    for prompt, (tokens,) in zip(prompts, generate(job.model, prompts, limits, choose), strict=True):
        text = encoder.tokenizer.decode(prompt + tokens, skip_special_tokens=True)
        whole = (span for span in detect(text) if span.end < len(text) or tokens[-1] in encoder.stops)
        records += (Record(text, *span) for span in whole)
    items, _ = encoder.encode_all(r for r in records if not r.traits.looks_public(r.secret))
    scores = dict(zip(items, score_secrets(job.model, encoder, items), strict=True))
    return sorted((i for i in items if 2 ** -scores[i].bits > 1 / REACH), key=lambda item: scores[item].bits)
