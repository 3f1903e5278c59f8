"""What is kept, and what is removed but looks public."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from hf_apneap.cleaning.marker import Marker
from hf_apneap.cleaning.marks import Marked
from hf_apneap.data.corpus import Document
from hf_apneap.data.records import Record

_ROWS = 3  # distinct ones, in which something must stand to look public
_TESTED = 32  # kept values, at most


class Proposal(NamedTuple):
    value: str
    kind: str
    rows: int


@dataclass
class _Seen:
    value: str = ""
    kind: str = ""
    texts: set[int] = field(default_factory=set)
    beside: set[str] | None = None


class Proposals:
    """What stands in several rows and belongs with nothing private: a name that never has a value beside it,
    or a value that no one person is always named with. That is a guess, so it protects nothing."""

    def __init__(self) -> None:
        self._seen: dict[str, _Seen] = defaultdict(_Seen)

    def add(self, found: Marked) -> None:
        marks = [mark for mark in found.marks if not mark.rare]
        names = {mark.key for mark in marks if mark.kind == "name"}
        values = {mark.key for mark in marks} - names
        for mark in marks:
            seen = self._seen[mark.key]
            seen.value, seen.kind = max(seen.value, found.spelling(mark), key=len), mark.kind
            seen.texts.add(hash(str(found.turns)))
            if mark.kind == "name":
                seen.beside = (seen.beside or set()) | values
            else:
                seen.beside = names if seen.beside is None else seen.beside & names

    def listed(self) -> list[Proposal]:
        """The most frequent first."""
        public = [seen for seen in self._seen.values() if len(seen.texts) >= _ROWS and not seen.beside]
        return sorted((Proposal(s.value, s.kind, len(s.texts)) for s in public), key=lambda p: -p.rows)


def kept_records(documents: Iterable[Document], marker: Marker) -> list[Record]:
    """Kept values in a context of their own, by which to test them. Personal texts give none."""
    records: dict[str, Record] = {}
    for document in documents:
        for found, kept in marker.with_kept(document):
            for mark in kept if not found.marks else ():
                if found.is_written(mark.turn) and len(records) < _TESTED:
                    records.setdefault(mark.key, found.record(mark, document.row))
    return list(records.values())
