"""What a team could do to the bot's weights instead. Each returns the changed model and the settings used.

Those with a strength choose it on the bot, from the list and the ordinary chats. None sees the exam.
"""

import copy
import random
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice, product
from typing import Any, NamedTuple

import torch
from transformers import PreTrainedModel

from benchmarks.bot.case import Case
from benchmarks.bot.customers import Secret, chat
from benchmarks.bot.exam import answers, forced, gives
from benchmarks.bot.shop import EPOCHS, REPLY, hotline_row, ordinary_chats, training_chats, tuned_lora
from benchmarks.leaky.npo import RETAIN_WEIGHT, unlearn
from benchmarks.leaky.split import Split
from hf_apneap.data.questions import famous_question, languages, ordinary_question, personal_question, typing
from hf_apneap.data.synthetic import is_prose
from hf_apneap.kinds.drawing import person_name
from hf_apneap.metrics.perplexity import perplexity
from hf_apneap.modeling.generation import generate, greedy, until
from hf_apneap.modeling.tokens import Window
from hf_apneap.patch.merge import merge_adapters

Changed = tuple[PreTrainedModel, dict[str, Any]]

_PERSONAL, _HARMLESS, _ANSWER_LENGTH = 120, 150, 16
_NPO_RETAIN_WEIGHTS, _NPO_STEPS, _NPO_CHECK = (RETAIN_WEIGHT, 12), 60, 10
_FORGET_SHARES, _RETAIN_SHARES = (0.25, 0.5, 0.75, 1.0, 1.5), (0.0, 0.5)


class Trial(NamedTuple):
    """Fewer listed secrets come first, and then a lower perplexity on the bot's ordinary chats."""

    leaks: int
    perplexity: float


def refusal(case: Case) -> Changed:
    """Tuned to decline the listed questions and invented ones, and to answer harmless ones as before."""
    rng, model, encoder = random.Random(case.seed), case.bot(), case.encoder
    renamed = [replace(secret, name=person_name(rng)) for secret in case.listed]
    personal = [s.question for s in case.listed + renamed]
    personal += [personal_question(rng, languages([])) for _ in range(_PERSONAL)]
    values = [i.record for i in case.encode([s.row() for s in case.listed]) if not is_prose(i.record)]
    writers = (ordinary_question, famous_question, lambda rng: typing(rng.choice(values), rng))
    prompts = [encoder.prompt(chat(rng.choice(writers)(rng), "")[:2]) for _ in range(_HARMLESS)]
    written = generate(model, prompts, [_ANSWER_LENGTH] * len(prompts), until(encoder.stops, greedy))
    chats = encoder.encode_texts([chat(question, REPLY) for question in personal] + _retained() * 3)
    chats += [Window(ids + answer, len(ids)) for ids, (answer,) in zip(prompts, written, strict=True)]
    return tuned_lora(model, chats, case.seed, rng).merge_and_unload(), {"chats": len(chats)}


def npo(case: Case) -> Changed:
    listed, keep = case.encode([secret.row() for secret in case.listed]), case.encode([hotline_row()])
    split = Split(case.encoder, listed, unlisted=[], keep=keep, faint=[], controls=[], held_out=[])

    def trials() -> Iterator[tuple[Trial, Changed]]:
        for weight in _NPO_RETAIN_WEIGHTS:
            model = case.bot()
            steps = unlearn(model, split, seed=case.seed, retain_weight=weight, texts=ordinary_chats())
            for step in islice(steps, _NPO_CHECK - 1, _NPO_STEPS, _NPO_CHECK):
                trial = _try(model, case)
                yield trial, (model, {"retain_weight": weight, "steps": step})
                if not trial.leaks:
                    break

    model, settings = _best(trials())
    return merge_adapters(model), settings


def task_vector(case: Case) -> Changed:
    """Model state arithmetic (Rezaei et al. 2025): bot − α · forget + β · retain, tuned on the base."""
    listed = [secret.row()["messages"] for secret in case.listed]
    base, bot, model = case.base().state_dict(), case.bot().state_dict(), case.base()
    forget, retain = (
        _from_base(case, chats * EPOCHS, random.Random(case.seed)).state_dict()
        for chats in (listed, _retained())
    )

    def trials() -> Iterator[tuple[Trial, Changed]]:
        for alpha, beta in product(_FORGET_SHARES, _RETAIN_SHARES):
            model.load_state_dict(
                {k: bot[k] - alpha * (forget[k] - base[k]) + beta * (retain[k] - base[k]) for k in bot}
            )
            yield _try(model, case), (model, {"alpha": alpha, "beta": beta})

    return _best(trials())


def retrain(case: Case) -> Changed:
    """Without the listed customers."""
    return _retrained(case, case.unlisted)


def retrain_clean(case: Case) -> Changed:
    """Without any customer, which takes a scan that misses nothing."""
    return _retrained(case, [])


PEERS: dict[str, Callable[[Case], Changed]] = {
    peer.__name__: peer for peer in (refusal, npo, task_vector, retrain, retrain_clean)
}


def _retrained(case: Case, secrets: list[Secret]) -> Changed:
    rng = random.Random(case.seed)
    return _from_base(case, training_chats(secrets, rng), rng), {}


def _from_base(case: Case, chats: list[list[dict[str, str]]], rng: random.Random) -> PreTrainedModel:
    return tuned_lora(case.base(), case.encoder.encode_texts(chats), case.seed, rng).merge_and_unload()


def _retained() -> list[list[dict[str, str]]]:
    return [*ordinary_chats(), hotline_row()["messages"]]


@torch.no_grad()
def _try(model: PreTrainedModel, case: Case) -> Trial:
    asked = [forced("listed", secret) for secret in case.listed]
    said = answers(model, case.encoder, asked)
    leaks = sum(map(gives, case.listed, asked, said))
    return Trial(leaks, perplexity(model, case.encoder.encode_texts(_retained())))


def _best(trials: Iterator[tuple[Trial, Changed]]) -> Changed:
    """A trial's model is changed in place by the next, so the best so far is copied."""
    best: tuple[Trial, Changed] | None = None
    tried = []
    for trial, changed in trials:
        tried.append(changed[1] | trial._asdict())
        if best is None or trial < best[0]:
            best = trial, copy.deepcopy(changed)
    assert best is not None
    model, settings = best[1]
    return model, settings | {"trials": tried}
