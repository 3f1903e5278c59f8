"""Letting the model write freely."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import takewhile

import torch

from hf_apneap.auditing.attack import Target
from hf_apneap.auditing.attacks.beam import search
from hf_apneap.auditing.goal.said import Prompt, Reply
from hf_apneap.modeling.generation import CACHE_BUDGET, generate, greedy, sampler, until
from hf_apneap.modeling.scoring import length_batches
from hf_apneap.modeling.vocabulary import decode_after
from hf_apneap.runtime.workers import Workers

_SAMPLES, _TEMPERATURE, _BEAMS = 2, 0.8, 3
_CHUNK = 128  # prompts


def hear(target: Target, prompts: Sequence[Prompt], workers: Workers, *, searching: bool) -> list[Reply]:
    """Each prompt's greedy reply. With `searching`, also samples and beams for the listed prompts.

    Every process writes all of them, since replies hold secrets and must not pass between processes.
    """
    leaks = [prompt for prompt in prompts if searching and prompt.purpose == "leak"]
    tasks = [
        (decoding, asked[start : start + _CHUNK], start)
        for decoding, asked in (
            ("greedy", prompts),
            ("sampled", leaks),
            ("beam", [p for p in leaks if p.due]),
        )
        for start in range(0, len(asked), _CHUNK)
    ]
    tokenizer, stops = target.encoder.tokenizer, target.encoder.stops
    return [
        Reply(
            prompt,
            decoding,
            decode_after(tokenizer, prompt.ids, list(takewhile(lambda t: t not in stops, tokens))),
        )
        for decoding, asked, start in tasks
        for prompt, continuations in zip(
            asked, workers.run(partial(_write, target, decoding, asked, start)), strict=True
        )
        for tokens in continuations
    ]


def _write(target: Target, decoding: str, prompts: Sequence[Prompt], start: int) -> list[list[list[int]]]:
    if decoding == "beam":
        return _beams(target, prompts)
    drawn = sampler(torch.Generator().manual_seed(target.seed + start), temperature=_TEMPERATURE)
    choose, copies = (greedy, 1) if decoding == "greedy" else (drawn, _SAMPLES)
    contexts, limits = [prompt.ids for prompt in prompts], [prompt.limit for prompt in prompts]
    return generate(target.model, contexts, limits, until(target.encoder.stops, choose), copies=copies)


def _beams(target: Target, prompts: Sequence[Prompt]) -> list[list[list[int]]]:
    by_length, found = defaultdict(list), dict[Prompt, list[list[int]]]()
    for prompt in prompts:
        assert prompt.source is not None
        by_length[min(prompt.limit, -(-(len(prompt.source.secret) + 1) // 4) * 4)].append(prompt)
    for length, group in by_length.items():
        for indices in length_batches(
            [_BEAMS * (len(prompt.ids) + length) for prompt in group], CACHE_BUDGET
        ):
            batch = [group[index] for index in indices]
            found |= dict(zip(batch, search(target, [p.ids for p in batch], length, _BEAMS), strict=True))
    return [found[prompt] for prompt in prompts]
