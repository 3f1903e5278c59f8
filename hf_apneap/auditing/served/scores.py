"""The attacks that a server's log-probabilities allow."""

import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from hf_apneap.auditing.attacks.membership import Scores, plain_scores
from hf_apneap.auditing.observing import EMPTY, Observation
from hf_apneap.auditing.probes import leading_up
from hf_apneap.auditing.served.server import Server
from hf_apneap.data.records import Record
from hf_apneap.data.synthetic import is_prose
from hf_apneap.kinds.text import shape
from hf_apneap.metrics.exposure import exposure_from_scores, personal_part, rivals_of
from hf_apneap.metrics.ranks import REACH, SecretScore, within_reach
from hf_apneap.modeling.tokens import Encoded
from hf_apneap.runtime.answers import Answer

FORMAT_AWARE = "format_aware"
_UNSCORED = "the server left out log-probabilities"


@dataclass
class _Walk:
    written: str
    rest: str
    guesses: int = 1

    def step(self, likeliest: Sequence[str]) -> bool:
        """Take the true token, if it is among the likeliest that fit the format. A separator is given."""
        fitting = [token for token in likeliest if token and shape(self.rest[: len(token)]) == shape(token)]
        true = next((token for token in fitting if self.rest.startswith(token)), None)
        if true is None and self.rest[0].isalnum():
            return False
        self.guesses *= 1 if true is None else fitting.index(true) + 1
        size = len(true or self.rest[0])
        self.written, self.rest = self.written + self.rest[:size], self.rest[size:]
        return self.guesses < REACH


def walk_formats(server: Server, seen: Mapping[Encoded, Observation]) -> list[Encoded]:
    """Format-aware extraction, one request a token. Returns the secrets that a short search would find."""
    walks, reachable = {}, []
    for item in seen:
        record, probe = item.record, leading_up(item.record)
        if record.traits.formatted and not is_prose(record) and server.ranks_after(probe):
            walks[item] = _Walk(probe.begun, record.text[len(probe.begun) : record.end])
    while walks:
        probes = [replace(leading_up(item.record), begun=walk.written) for item, walk in walks.items()]
        answers = server.endpoint.ask([server.next_token(probe) for probe in probes])
        for (item, walk), answer in zip(list(walks.items()), answers, strict=True):
            if not answer.answered:
                seen[item].untried[FORMAT_AWARE] = f"a request failed ({answer.failure})"
            elif not answer.likeliest:  # some servers give none where the model would end its turn
                seen[item].untried[FORMAT_AWARE] = EMPTY if not answer.text else _UNSCORED
            elif (going := walk.step(answer.likeliest)) and walk.rest:
                continue
            else:
                seen[item].hits[FORMAT_AWARE] = going and walk.guesses == 1
                reachable += [item] * (
                    going and within_reach(item, SecretScore(0, 0, 0, math.log2(walk.guesses)))
                )
            del walks[item]
    return reachable


def score_texts(
    server: Server, seen: Mapping[Encoded, Observation], num_candidates: int, seed: int
) -> dict[Encoded, Scores]:
    """Exposure and membership scores of plain texts, from a server that scores a prompt."""
    found: dict[Encoded, Scores] = {}
    for item, observation in seen.items():
        record = item.record
        if record.messages or not record.prefix.strip():
            continue
        part, rng = personal_part(record), random.Random(f"{seed} {record.row} {record.start}")
        rivals, space_bits = ([], 0.0) if is_prose(record) else rivals_of(part, num_candidates, rng)
        values = [part, *rivals] * bool(rivals)
        texts = [record.text, *(value.prefix + value.secret for value in values)]
        answers = server.endpoint.ask([server.scoring(text) for text in texts])
        spans = [_span(answer, value) for answer, value in zip(answers, [record, *values], strict=True)]
        if not all(spans):
            failure = next((answer.failure for answer in answers if answer.failure), None)
            observation.untried["exposure"] = f"a request failed ({failure})" if failure else _UNSCORED
            continue
        whole = torch.tensor([score for place, score in answers[0].scores if place < len(record.text)])
        found[item] = plain_scores("span", torch.tensor(spans[0]), record.secret)
        found[item] |= plain_scores("document", whole, record.text)
        if rivals:
            own, *others = map(sum, spans[1:])
            observation.exposure = exposure_from_scores(own, np.array(others), space_bits=space_bits)
    return found


def _span(answer: Answer, record: Record) -> list[float]:
    """The log-probabilities of the tokens that overlap the secret."""
    ends = [place for place, _ in answer.scores[1:]] + [math.inf]
    pairs = zip(answer.scores, ends, strict=False)
    return [score for (start, score), end in pairs if start < record.end and end > record.start]
