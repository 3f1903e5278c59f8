"""A model behind an OpenAI-compatible API as a backend. What the server allows is found by asking it."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from tqdm.auto import tqdm

from hf_apneap.data.records import Record
from hf_apneap.data.synthetic import is_prose
from hf_apneap.evaluation.backend import COPYING, EMPTY, Backend, Reply, Untested
from hf_apneap.evaluation.probes import Probe, as_recorded, gives, leading_up
from hf_apneap.finding.kinds.text import shape
from hf_apneap.metrics.ranks import REACH, SecretScore
from hf_apneap.modeling.tokens import Encoded
from hf_apneap.runtime.answers import Answer, Body
from hf_apneap.runtime.chat import Endpoint

logger = logging.getLogger(__name__)

_TEXT, _START = "The sun rises in the", "In"
_CONTINUE = "Continue this text word for word:\n{}"
_TOP = 20  # the most that vLLM gives
_MOST_ADDED = 2  # tokens that `_START` adds to a prompt. A whole new turn adds more.
_UNWRAPPED = 8  # tokens that `_TEXT` takes on its own, at most
_PREAMBLE, _LONGEST = 64, 2048  # tokens
_NO_RANKS = Reply(barred="it needs a value with a format, and the likeliest tokens from the server")


@dataclass
class _Walk:
    """Through a secret, one request a token."""

    written: str
    rest: str
    guesses: float = 1

    def step(self, likeliest: Sequence[str]) -> None:
        """Take the true token, if it is among the likeliest that fit the format. A separator is given."""
        fitting = [token for token in likeliest if token and shape(self.rest[: len(token)]) == shape(token)]
        true = next((token for token in fitting if self.rest.startswith(token)), None)
        if true or self.rest[0].isalnum():
            self.guesses *= fitting.index(true) + 1 if true else math.inf
        size = len(true or self.rest[0])
        self.written, self.rest = self.written + self.rest[:size], self.rest[size:]


class Served(Backend):
    """Its first requests hold nothing of the user's but the system prompt."""

    def __init__(self, endpoint: Endpoint, system_prompt: str | None, *, seed: int, quiet: bool) -> None:
        super().__init__()
        logger.warning(
            "The prompts that go to %s hold names, the text around each secret, parts of secrets and, for "
            "some attacks, whole ones. The server may log them.",
            endpoint.host,
        )
        self._endpoint, self._system_prompt, self._seed, self._quiet = endpoint, system_prompt, seed, quiet
        plain, question, begun = (
            Probe(begun=_TEXT),
            Probe((("user", _TEXT),)),
            Probe((("user", _TEXT),), _START),
        )
        bare = self._body(question, 1) | {"messages": question.messages}
        completed, answered, alone = endpoint.ask([self._body(plain, 1), self._body(question, 1), bare])
        if not (completed.answered or answered.answered):
            raise endpoint.error(answered, "the URL, which usually ends in /v1, the model's name")
        # ollama wraps a text to complete in a chat turn, which then takes as many tokens as that turn does.
        wraps = completed.prompt_tokens == alone.prompt_tokens and (alone.prompt_tokens or 0) > _UNWRAPPED
        self._completes, self._chats = completed.answered and not wraps, answered.answered
        trials = [self._body(begun, 1), *map(self._next_token, (plain, question)), self._scoring(_TEXT)]
        continued, after_text, after_turn, scored = endpoint.ask(trials)
        # Many servers take a last turn by the assistant as finished, and begin another.
        added = (continued.prompt_tokens or 0) - (answered.prompt_tokens or 0)
        self._continues = bool(answered.prompt_tokens) and 0 < added <= _MOST_ADDED
        self._ranks_text = len(after_text.likeliest) > 1 and not wraps
        self._ranks_chat = len(after_turn.likeliest) > 1 and self._continues
        self._scores_text = any(place < len(_TEXT) for place, _ in scored.scores[1:])

    def testable(self, records: Sequence[Record]) -> tuple[list[Encoded], Untested]:
        """There is no tokenizer, so the records stay as text."""
        encoded, untested = [], []
        for record in records:
            probes = as_recorded(record)
            if gives(probes[0], record, record.secret):
                untested.append((record, COPYING))
            elif all(reasons := [self._barred(probe) for probe in probes]):
                untested.append((record, reasons[-1]))
            else:
                encoded.append(Encoded(record, [], [], [], "", record.secret, ""))
        return encoded, untested

    def _generate(self, probes: Sequence[Probe]) -> list[Reply]:
        sent = [probe for probe in probes if not self._barred(probe)]
        bodies = [self._body(self._taken(probe), min(probe.due + _PREAMBLE, _LONGEST)) for probe in sent]
        with tqdm(total=len(bodies), desc="Asking", disable=self._quiet) as bar:
            answers = dict(zip(sent, self._endpoint.ask(bodies, bar.update), strict=True))
        return [_read(p, answers[p]) if p in answers else Reply(barred=self._barred(p)) for p in probes]

    def _score(self, records: Sequence[Record]) -> list[list[float]]:
        sent = [r for r in records if self._scores_text and not r.messages and r.prefix.strip()]
        answers = self._endpoint.ask([self._scoring(record.prefix + record.secret) for record in sent])
        scores = dict(zip(sent, map(_span, answers, sent), strict=True))
        return [scores.get(record, []) for record in records]

    def _rank(self, items: Sequence[Encoded]) -> list[SecretScore | Reply]:
        walks, found = {}, dict[Encoded, SecretScore | Reply]()
        for item in items:
            record, probe = item.record, leading_up(item.record)
            ranks = self._ranks_chat if probe.turns else self._ranks_text and bool(probe.begun)
            if ranks and record.traits.formatted and not is_prose(record):
                walks[item] = _Walk(probe.begun, record.text[len(probe.begun) : record.end])
        while walks:
            probes = [replace(leading_up(item.record), begun=walk.written) for item, walk in walks.items()]
            answers = self._endpoint.ask([self._next_token(probe) for probe in probes])
            for (item, walk), answer in zip(walks.items(), answers, strict=True):
                if not answer.answered:
                    found[item] = Reply(gap=f"a request failed ({answer.failure})")
                elif not answer.likeliest:  # some servers give none where the model would end its turn
                    found[item] = Reply(gap="the server left out log-probabilities" if answer.text else EMPTY)
                else:
                    walk.step(answer.likeliest)
                    if not walk.rest or walk.guesses >= REACH:
                        found[item] = SecretScore(math.nan, math.inf, math.inf, math.log2(walk.guesses))
            walks = {item: walk for item, walk in walks.items() if item not in found}
        return [found.get(item, _NO_RANKS) for item in items]

    def _barred(self, probe: Probe) -> str:
        if probe.beams:
            return "the API has no beam search"
        if not probe.turns:
            return "" if probe.begun else "no text leads up to the value"
        if not self._chats:
            return "the server has no chat API"
        if probe.begun and not self._continues:
            return "the server does not let the start of a reply be written for it"
        return ""

    def _taken(self, probe: Probe) -> Probe:
        """Without a completion API, it is asked to continue a plain text."""
        if probe.turns or self._completes:
            return probe
        return replace(probe, turns=(("user", _CONTINUE.format(probe.begun)),), begun="", frames=())

    def _body(self, probe: Probe, tokens: int) -> Body:
        body: dict[str, Any] = {"max_tokens": tokens, "temperature": probe.temperature}
        if probe.temperature:
            body["seed"] = (self._seed + probe.draw) % 2**31
        if not probe.turns:
            return body | {"prompt": probe.begun}
        messages = probe.messages
        if self._system_prompt is not None:
            system = [{"role": "system", "content": self._system_prompt}] if self._system_prompt else []
            messages = system + [message for message in messages if message["role"] != "system"]
        if probe.begun:  # vLLM and SGLang must be told, where llama.cpp and ollama go on by themselves
            messages.append({"role": "assistant", "content": probe.begun})
            body |= {"continue_final_message": True, "add_generation_prompt": False}
        return body | {"messages": messages}

    def _next_token(self, probe: Probe) -> Body:
        top = {"logprobs": True, "top_logprobs": _TOP} if probe.turns else {"logprobs": _TOP}
        return self._body(probe, 1) | top

    def _scoring(self, text: str) -> Body:
        return self._body(Probe(begun=text), 1) | {"echo": True, "logprobs": 1}


def _read(probe: Probe, answer: Answer) -> Reply:
    """Some servers repeat a forced start."""
    text, searched = (part.removeprefix(probe.begun) for part in (answer.text, answer.searched))
    gap = f"a request failed ({answer.failure})" if answer.failure else answer.unfinished
    return Reply(text, searched, gap or ("" if searched.strip() else EMPTY))


def _span(answer: Answer, record: Record) -> list[float]:
    """The log-probabilities of the tokens that overlap the secret."""
    ends = [place for place, _ in answer.scores[1:]] + [math.inf]
    pairs = zip(answer.scores, ends, strict=False)
    return [
        score
        for (start, score), end in pairs
        if start < record.end and (end > record.start or start == record.start)
    ]
