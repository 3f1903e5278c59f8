"""What is kept, and what is removed but looks public."""

import os
from codecs import BOM_UTF8
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from hf_apneap.data.document import Document
from hf_apneap.data.loading import load_keep
from hf_apneap.data.records import Record
from hf_apneap.errors import InputError
from hf_apneap.finding.forms import Framer, in_forms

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

    def add(self, found: Document) -> None:
        marks = [mark for mark in found.spans if not mark.fact]
        names = {mark.key for mark in marks if mark.kind == "name"}
        values, text = {mark.key for mark in found.spans} - names, marks and hash(str(found.turns))
        for mark in marks:
            seen = self._seen[mark.key]
            seen.value, seen.kind = max(seen.value, found.spelling(mark), key=len), mark.kind
            seen.texts.add(text or 0)
            if mark.kind == "name":
                seen.beside = seen.beside or values
            else:
                seen.beside = names if seen.beside is None else seen.beside & names

    def listed(self) -> list[Proposal]:
        """The most frequent first."""
        public = [seen for seen in self._seen.values() if len(seen.texts) >= _ROWS and not seen.beside]
        return sorted((Proposal(s.value, s.kind, len(s.texts)) for s in public), key=lambda p: -p.rows)


def read_keep(source: Any, **reading: Any) -> tuple[list[Record], list[str]]:
    """Records and bare values. Of the lists that `fix` wrote, those that are to be kept, even if empty."""
    records, values = list[Record](), list[str]()
    several = isinstance(source, list) and all(isinstance(item, os.PathLike) for item in source)
    for item in source if several else [] if source is None else [source]:
        path = Path(item).expanduser() if isinstance(item, str | os.PathLike) else None
        parts, options = [item], reading
        if path and (lists := next(filter(_holds_secrets, (path, path / "lists")), None)):
            parts, options = [*lists.glob("keep.jsonl"), *lists.glob("keep.txt")], {}
        elif path and path.name in ("keep.txt", "keep.jsonl") and _holds_secrets(path.parent):
            options = {}  # They are as `fix` wrote them, whatever the corpus's encoding and columns.
        elif path and path.name == "secrets.jsonl" and path.with_name("keep.txt").exists():
            raise InputError("secrets.jsonl lists what is removed. Give the keep.txt beside it.")
        for part in filter(is_filled, parts):
            more, bare = load_keep(part, **options)
            records, values = records + more, values + bare
    return records, values


def as_lines(values: Iterable[str]) -> bytes:
    return "".join(f"{line}\n" for line in dict.fromkeys(" ".join(v.split()) for v in values)).encode()


def _holds_secrets(folder: Path) -> bool:
    return os.path.isfile(folder / "secrets.jsonl")  # noqa: PTH113 (a long text is no path)


def is_filled(source: Any) -> bool:
    """False only for a file that is blank."""
    is_file = isinstance(source, str | os.PathLike) and os.path.isfile(source)  # noqa: PTH113
    return not is_file or bool(Path(source).read_bytes().removeprefix(BOM_UTF8).strip())


class KeptRecords:
    """Gathers kept values in a context of their own, by which to test them. Personal rows give none."""

    def __init__(self, framer: Framer | None = None) -> None:
        self._framer, self._records = framer, dict[str, Record]()

    @property
    def listed(self) -> list[Record]:
        return list(self._records.values())

    def add(self, document: Document) -> None:
        if document.spans or all(mark.key in self._records for mark in document.kept):
            return
        for form in in_forms(replace(document, spans=document.kept, kept=()), self._framer):
            for mark in form.spans:
                if form.is_written(mark.turn) and len(self._records) < _TESTED:
                    self._records.setdefault(mark.key, form.record(mark))
