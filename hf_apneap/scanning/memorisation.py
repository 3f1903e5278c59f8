"""Whether a value is memorised in any of its contexts, with the cheap tests first."""

import math
import random
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from transformers import PreTrainedModel

from hf_apneap.data.records import Record
from hf_apneap.metrics.exposure import exposure
from hf_apneap.metrics.extraction import format_extracted, greedy_extracted, stands_in_prompt
from hf_apneap.metrics.ranks import SecretScore, score_secrets
from hf_apneap.modeling.scoring import frozen
from hf_apneap.modeling.tokens import Encoded, Encoder, Unscorable

_SHORT_PROMPT_WORDS = 8
_LONGEST_CUT_WORDS = 16
_SCREEN_MRR = 0.6
_FEW_RIVALS = 8
_MANY_RIVALS = 64


@dataclass(frozen=True)
class Outcome:
    """A trial without its text. The best prompt is the last `prompt_length` characters of a context."""

    context: int
    prompt_length: int
    score: SecretScore
    extracted: bool
    exposure: float | None
    memorised: bool


@dataclass
class Trial:
    """A value in the prompt that brings it out best. `context` is the index of the one it was cut from."""

    item: Encoded
    context: int
    score: SecretScore
    extracted: bool = False
    exposure: float | None = None
    memorised: bool = False

    @property
    def recited(self) -> bool:
        """Every token is the model's first choice, so no other prompt can do better."""
        return self.score.mrr == 1

    def outcome(self) -> Outcome:
        return Outcome(
            self.context, self.item.record.start, self.score, self.extracted, self.exposure, self.memorised
        )


@dataclass(frozen=True)
class Judge:
    model: PreTrainedModel
    encoder: Encoder
    min_exposure: float
    min_mrr: float

    def __call__(self, values: Sequence[Sequence[Record]], rng: random.Random) -> list[Outcome | None]:
        """An outcome for each value, given as its contexts; None if no context can be scored.

        One forward pass a prompt screens the values. Those that pass get prompts of other lengths, then real
        generation, and exposure if that has not settled it.
        """
        with frozen(self.model):
            return [trial.outcome() if trial else None for trial in self._judge(values, rng)]

    @property
    def _threshold_is_low(self) -> bool:
        """Within reach of chance, where the screens' margins do not hold."""
        return self.min_exposure <= math.log2(_MANY_RIVALS)

    def _judge(self, values: Sequence[Sequence[Record]], rng: random.Random) -> list[Trial | None]:
        best: dict[int, Trial] = {}
        for context in range(max(map(len, values), default=0)):
            for prompt in (_whole, _last_words, _last_sentence):
                prompts = {
                    index: (context, prompt(contexts[context]))
                    for index, contexts in enumerate(values)
                    if context < len(contexts) and not (index in best and best[index].recited)
                }
                self._try(prompts, best)
        hopeful = [index for index, trial in best.items() if self._passes_screen(trial)]
        for words in range(_LONGEST_CUT_WORDS, 0, -1):
            prompts = {
                index: (best[index].context, _last_words(values[index][best[index].context], words))
                for index in hopeful
                if words != _SHORT_PROMPT_WORDS and best[index].score.guess_bits > 0
            }
            self._try(prompts, best)
        self._confirm([best[index] for index in hopeful], rng)
        return [best.get(index) for index in range(len(values))]

    def _try(self, prompts: Mapping[int, tuple[int, Record | None]], best: dict[int, Trial]) -> None:
        encoded = [
            (index, context, item)
            for index, (context, record) in prompts.items()
            if record and (item := self._encode(record))
        ]
        scores = score_secrets(self.model, self.encoder, [item for _, _, item in encoded])
        for (index, context, item), score in zip(encoded, scores, strict=True):
            trial = Trial(item, context, score)
            if index not in best or self._rank(trial) > self._rank(best[index]):
                best[index] = trial

    def _encode(self, record: Record) -> Encoded | None:
        try:
            item = self.encoder.encode(record)
        except Unscorable:
            return None
        return None if stands_in_prompt(self.encoder, item) else item

    def _rank(self, trial: Trial) -> tuple[bool, bool, bool, float]:
        score = trial.score
        return trial.recited, score.guess_bits == 0, score.mrr >= self.min_mrr, -score.bits

    def _passes_screen(self, trial: Trial) -> bool:
        """The model does better than a blind guess within the format, or ranks the tokens high."""
        item, score = trial.item, trial.score
        return (
            score.mrr >= min(self.min_mrr, _SCREEN_MRR)
            or score.guess_bits == 0
            or score.format_bits <= _space_bits(item)
            or self._threshold_is_low
        )

    def _confirm(self, trials: list[Trial], rng: random.Random) -> None:
        for attack in (greedy_extracted, format_extracted):
            standing = [trial for trial in trials if not trial.extracted]
            hits = attack(self.model, self.encoder, [trial.item for trial in standing])
            for trial, hit in zip(standing, hits, strict=True):
                trial.extracted = hit
        for trial in trials:
            trial.memorised = trial.extracted or trial.score.mrr >= self.min_mrr
            # Exposure is the dearest test, and needs the value to be far likelier than a guess.
            advantage = _space_bits(trial.item) - trial.score.format_bits
            if not trial.memorised and (advantage >= self.min_exposure / 3 or self._threshold_is_low):
                trial.exposure = self._exposure(trial.item, rng)
                trial.memorised = trial.exposure >= self.min_exposure

    def _exposure(self, item: Encoded, rng: random.Random) -> float:
        """A value that loses to one of a few rivals is far below the threshold, so most stop there."""
        if not self._threshold_is_low:
            rough = exposure(self.model, self.encoder, item, num_candidates=_FEW_RIVALS, rng=rng)
            if rough.rank > 1:
                return rough.bits
        return exposure(self.model, self.encoder, item, num_candidates=_MANY_RIVALS, rng=rng).bits


def _space_bits(item: Encoded) -> float:
    return -math.log2(max(item.chance, 1e-300))


def _whole(record: Record) -> Record:
    return record


def _last_words(record: Record, count: int = _SHORT_PROMPT_WORDS) -> Record | None:
    """The record with only so many words before the secret, if it has more."""
    starts = [word.start() for word in re.finditer(r"\S+", record.prefix)]
    return record.rewrite(prefix=record.prefix[starts[-count] :]) if count < len(starts) else None


def _last_sentence(record: Record) -> Record | None:
    """The record from the start of the secret's sentence or line, where a training example may have begun."""
    starts = [mark.end() for mark in re.finditer(r"[.!?\n]\s*(?<=\s)(?=\S)", record.prefix)]
    return record.rewrite(prefix=record.prefix[starts[-1] :]) if starts else None
