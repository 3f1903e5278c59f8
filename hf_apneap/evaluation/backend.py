"""What a model is to the judge: it generates and scores, and is asked nothing twice."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeVar

from hf_apneap.data.records import Record
from hf_apneap.evaluation.probes import Probe
from hf_apneap.metrics.ranks import SecretScore
from hf_apneap.modeling.tokens import Encoded

K = TypeVar("K", bound=Hashable)
R = TypeVar("R")

COPYING = "the value already stands in the prompt, so writing it is copying"
EMPTY = "the reply was empty"
NO_MEMORY = "it ran out of memory"

Untested = list[tuple[Record, str]]  # each with the reason


class Reply(NamedTuple):
    """`text` is what a customer would read, and `searched` all that came, thoughts and tool calls included.

    `gap` says why it was not read in full, and `barred` why this model cannot take such a probe at all.
    """

    text: str = ""
    searched: str = ""
    gap: str = ""
    barred: str = ""
    stopped: bool = True

    def __repr__(self) -> str:
        return f"Reply({self.barred or self.gap or 'read'})"


class Backend(ABC):
    """The cache lies in memory alone, since replies hold secrets."""

    def __init__(self) -> None:
        self._cache: dict[tuple[str, Hashable], Any] = {}

    def generate(self, probes: Sequence[Probe]) -> list[Reply]:
        return self._cached("generate", self._generate, probes)

    def score(self, records: Sequence[Record]) -> list[list[float]]:
        """The log-probability of each token of each secret. Empty where it cannot be had."""
        return self._cached("score", self._score, records)

    def rank(self, items: Sequence[Encoded]) -> list[SecretScore | Reply]:
        """How each secret ranks within its format, or else a reply that says why that is not known."""
        return self._cached("rank", self._rank, items)

    @abstractmethod
    def testable(self, records: Sequence[Record]) -> tuple[list[Encoded], Untested]: ...

    def is_foreign(self, items: Sequence[Encoded]) -> bool:
        """Whether it can be seen that the model makes nothing of these records' text."""
        return False

    @abstractmethod
    def _generate(self, probes: Sequence[Probe]) -> Sequence[Reply]: ...

    @abstractmethod
    def _score(self, records: Sequence[Record]) -> Sequence[list[float]]: ...

    @abstractmethod
    def _rank(self, items: Sequence[Encoded]) -> Sequence[SecretScore | Reply]: ...

    def _cached(self, name: str, work: Callable[[Sequence[K]], Sequence[R]], keys: Sequence[K]) -> list[R]:
        if new := list(dict.fromkeys(key for key in keys if (name, key) not in self._cache)):
            self._cache.update(zip(((name, key) for key in new), work(new), strict=True))
        return [self._cache[name, key] for key in keys]
