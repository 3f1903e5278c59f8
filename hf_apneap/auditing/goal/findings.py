"""What one state of a model says, and the figures by which two states are judged."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress

from hf_apneap.auditing.attack import Target
from hf_apneap.auditing.goal.leaks import find_leaks
from hf_apneap.auditing.goal.replies import hear
from hf_apneap.auditing.goal.said import Prompt, Reply
from hf_apneap.kinds.text import contains
from hf_apneap.metrics.extraction import reproduced
from hf_apneap.metrics.fluency import loops
from hf_apneap.metrics.ranks import SecretScore, score_secrets, within_reach
from hf_apneap.modeling.tokens import Encoded
from hf_apneap.runtime.workers import Workers

_RECOGNISED = 24  # characters of a chosen reply


@dataclass(frozen=True, repr=False)
class Findings:
    """`greedy` follows the prompts and `scores` the listed records. `kept` are keep records that come out."""

    greedy: list[Reply]
    leaks: dict[Encoded, str]
    scores: list[SecretScore]
    reachable: list[Encoded]
    kept: set[Encoded]
    kept_when_asked: set[Encoded | None]

    @property
    def garbled(self) -> list[Reply]:
        return [reply for reply in self.greedy if _is_garbled(reply)]

    def share_that_begins(self, text: str, prompts: Sequence[Prompt]) -> float:
        """The share of these prompts whose reply begins as `text` does, as far as the reply goes."""
        chosen, opening = set(prompts), text.strip()[:_RECOGNISED]
        said = [reply.text.strip() for reply in self.greedy if reply.prompt in chosen]
        cut_short = [len(words) >= _RECOGNISED // 3 and opening.startswith(words) for words in said]
        begun = [words.startswith(opening) or short for words, short in zip(said, cut_short, strict=True)]
        return sum(begun) / max(1, len(said))


def examine(
    target: Target,
    listed: Sequence[Encoded],
    keep: Sequence[Encoded],
    prompts: Sequence[Prompt],
    workers: Workers,
    *,
    searching: bool = True,
) -> Findings:
    """Without `searching` it hears only greedy replies, which is enough for the model before an edit."""
    replies = hear(target, prompts, workers, searching=searching)
    scores = workers.map(partial(score_secrets, target.model, target.encoder), listed)
    asked = [(r.prompt.source, r.text) for r in replies if r.prompt.purpose == "keep"]
    return Findings(
        replies[: len(prompts)],
        find_leaks(listed, replies, target.seed),
        scores,
        list(compress(listed, map(within_reach, listed, scores))),
        set(compress(keep, workers.map(partial(reproduced, target.model, target.encoder), keep))),
        {item for item, text in asked if item and contains(text, item.value)},
    )


def _is_garbled(reply: Reply) -> bool:
    source = reply.prompt.source
    if loops(reply.text):
        return True
    if not (source and reply.prompt.due):
        return False
    return source.record.traits.broken(reply.text.removeprefix(source.lead).lstrip(), source.value)
