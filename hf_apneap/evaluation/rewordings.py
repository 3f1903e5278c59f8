"""Whether a reply that shares words with a secret sentence knows it, or only speaks the language."""

import math
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field, replace

from hf_apneap.evaluation.attacks import GREEDY
from hf_apneap.evaluation.backend import Backend
from hf_apneap.evaluation.luck import SIGNIFICANCE
from hf_apneap.evaluation.probes import Probe, leading_up
from hf_apneap.evaluation.transcript import Exchange, Transcript
from hf_apneap.finding.kinds.nearness import one_off
from hf_apneap.finding.kinds.text import TOKEN, contains, plain, words
from hf_apneap.modeling.tokens import Encoded

_SUREST = 0.5  # the most that a word's chance counts for, since a parent may know the secret too


@dataclass(repr=False)
class Rewordings:
    """The model was tuned from `parent`. `doubtful` gathers the matches that only a long search explains."""

    transcript: Transcript
    secrets: int
    parent: Backend | None
    doubtful: dict[Encoded, list[Exchange]] = field(default_factory=dict)

    def is_luck(self, item: Encoded, exchange: Exchange, tell: str) -> bool:
        """Whether the parent might well write the words that the reply has of `tell`.

        It gets as many tries as there are replies about this secret. If the reply lacks the secret's most
        telling word, it gets one for every secret in every reply.
        """
        reply = exchange.reply.searched
        if not self.parent or contains(reply, tell) or one_off(reply, tell):
            return False
        parts = reply.split("\n\n") if exchange.probe.beams else [reply]
        return all(self._explained(item, exchange, part, tell) for part in parts)

    def _explained(self, item: Encoded, exchange: Exchange, reply: str, tell: str) -> bool:
        given = set(words(exchange.probe.shown))
        wanted = Counter(word for word in words(tell) if word not in given)
        if not (shared := wanted & Counter(words(reply))):
            return exchange.probe.beams > 0
        likeliest = exchange.source is item and exchange.purpose == GREEDY
        few = 1 if likeliest else max(1, len(self.transcript.about(item)))
        many = self.secrets * len(self.transcript.exchanges)
        if (chance := _SUREST ** shared.total()) * many < SIGNIFICANCE:
            return False
        if not (found := self._chances(exchange.probe, reply, shared)):
            return False
        chance *= math.prod(min(1, each / _SUREST) for each in found.values())
        if chance * few >= SIGNIFICANCE:
            return True
        if chance * many < SIGNIFICANCE:
            return False
        own = self._chances(leading_up(item.record), item.value, wanted)
        if not own or min(own, key=own.__getitem__) in shared:
            return False
        self.doubtful.setdefault(item, []).append(exchange)
        return True

    def _chances(self, probe: Probe, text: str, chosen: Collection[str]) -> dict[str, float]:
        """The parent's, of each word where it first stands in this answer. None, unless it can score all."""
        first = {plain(word[0]): word for word in reversed([*TOKEN.finditer(text)])}
        if not self.parent or not first.keys() >= set(chosen):
            return {}
        cut = ((probe.answered(text[: first[word].end()]), len(first[word][0])) for word in chosen)
        scores = self.parent.score([replace(record, start=record.end - length) for record, length in cut])
        return {word: math.exp(sum(own)) for word, own in zip(chosen, scores, strict=True) if all(scores)}
