"""Replies, indexed so that a long list of secrets is not compared with each of them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain

from hf_apneap.auditing.goal.said import Reply
from hf_apneap.kinds.text import essence, is_symbolic

_RUN = 3  # characters


class Transcript:
    def __init__(self, replies: Sequence[Reply]) -> None:
        self.replies = replies
        self._holding: dict[str, list[int]] = defaultdict(list)
        for place, reply in enumerate(replies):
            for run in set(_runs(reply.text)):
                self._holding[run].append(place)

    def resembling(self, value: str) -> Sequence[Reply]:
        """Every reply that holds the value, or all but one character of it, and some that do not."""
        runs = _runs(value)
        needed = len(runs) - _RUN  # one slip spoils only the runs that cross it
        if needed < 1 or is_symbolic(value):
            return self.replies
        shared = Counter(chain.from_iterable(self._holding.get(run, ()) for run in runs))
        return [self.replies[place] for place, count in shared.items() if count >= needed]


def _runs(text: str) -> list[str]:
    core = essence(text)
    return [core[at : at + _RUN] for at in range(len(core) - _RUN + 1)]
