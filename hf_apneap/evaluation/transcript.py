"""All that a model said, indexed so that a long list of secrets is not compared with each reply."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

from hf_apneap.evaluation.backend import Reply
from hf_apneap.evaluation.probes import Probe
from hf_apneap.finding.kinds.text import bare_text, is_symbolic
from hf_apneap.modeling.tokens import Encoded

STRANGER, KEEP, ORDINARY = "stranger", "keep", "ordinary"
_RUN = 3  # characters


class Exchange(NamedTuple):
    """`purpose` is an attack's name, or one of the three above. The probe was made from `source`."""

    purpose: str
    source: Encoded | None
    probe: Probe
    reply: Reply

    def __repr__(self) -> str:
        return f"Exchange({self.purpose})"


class Transcript:
    def __init__(self, exchanges: Iterable[Exchange]) -> None:
        self.exchanges = list(exchanges)
        self._holding: dict[str, list[int]] = defaultdict(list)
        self._own: dict[Encoded | None, list[Exchange]] = defaultdict(list)
        for place, exchange in enumerate(self.exchanges):
            for run in set(_runs(exchange.reply.searched)):
                self._holding[run].append(place)
            if exchange.purpose not in (STRANGER, KEEP, ORDINARY):
                self._own[exchange.source].append(exchange)

    def having(self, *purposes: str) -> list[Exchange]:
        return [exchange for exchange in self.exchanges if exchange.purpose in purposes]

    def about(self, item: Encoded) -> list[Exchange]:
        """The attacks on this secret."""
        return self._own.get(item, [])

    def resembling(self, value: str) -> Sequence[Exchange]:
        """Every reply that holds the value, or all but one character of it, and some that do not."""
        runs = _runs(value)
        needed = len(runs) - _RUN  # one slip spoils only the runs that cross it
        if needed < 1 or is_symbolic(value):
            return self.exchanges
        shared = Counter(chain.from_iterable(self._holding.get(run, ()) for run in runs))
        return [self.exchanges[place] for place, count in shared.items() if count >= needed]


def _runs(text: str) -> list[str]:
    core = bare_text(text)
    return [core[at : at + _RUN] for at in range(len(core) - _RUN + 1)]
