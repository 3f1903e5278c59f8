"""Turning a corpus into its twins, row by row, and counting what became of each."""

import json
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import tee
from typing import IO, Any

from hf_apneap.data.document import Document
from hf_apneap.data.output import row_of
from hf_apneap.finding.marking import Marker
from hf_apneap.finding.twins import REPLY, Twin, Twins
from hf_apneap.runtime.pool import process_pool

ASKED = "are about somebody who asked to be removed"
PERSONAL = "are personal"


@dataclass(frozen=True, repr=False)
class Cleaner:
    """Marks a row and makes its twin. `erased` has the places of the rows that are to be left out."""

    marker: Marker
    twins: Twins
    erased: Container[Any] = ()
    drop_personal: bool = False

    def __call__(self, document: Document) -> tuple[dict[str, Any], Twin]:
        """Gives the marked document's new fields, and its twin."""
        marked = self.marker.mark(document)
        fields = {"spans": marked.spans, "kept": marked.kept, "telling": marked.telling}
        if document.place in self.erased:
            return fields, Twin(dropped=ASKED)
        return fields, Twin(dropped=PERSONAL) if self.drop_personal and marked.spans else self.twins(marked)


class Tally:
    """Counts rows by their fate, and each kind of value once a row. It writes each change to `changes`."""

    def __init__(self, changes: IO[str] | None = None) -> None:
        self.rows, self.kinds, self.unread = Counter[str](), Counter[str](), Counter[str]()
        self._changes, self._dropped = changes, Counter[str]()

    def add(self, document: Document, twin: Twin) -> None:
        self.rows["dropped" if twin.dropped else "changed" if twin.changes else "unchanged"] += 1
        self._dropped.update([twin.dropped] if twin.dropped else [])
        self.unread.update(twin.unread)
        values = {(mark.kind, mark.key) for mark in document.spans if twin.changes and not mark.fact}
        self.kinds.update(kind for kind, _ in values)
        self.rows["replies"] += len(
            {change.old for change in twin.changes if change.kind == REPLY and change.new}
        )
        if self._changes:
            place = {
                k: v for k, v in zip(("file", "sheet", "row"), document.place, strict=True) if v is not None
            }
            entries = (
                [{"dropped": twin.dropped}] if twin.dropped else [change._asdict() for change in twin.changes]
            )
            self._changes.writelines(
                json.dumps(place | entry, ensure_ascii=False) + "\n" for entry in entries
            )

    def describe(self) -> list[str]:
        rows, kinds = self.rows, ", ".join(f"{kind}: {count:,}" for kind, count in self.kinds.most_common())
        lines = [
            f"{rows['changed']:,} rows are cleaned, {rows['unchanged']:,} unchanged "
            f"and {rows['dropped']:,} dropped."
        ]
        lines += [f"  Dropped: {count:,} that {reason}." for reason, count in self._dropped.most_common()]
        if kinds:
            lines.append(f"  Replaced, counting each once a row: {kinds}.")
        if rows["replies"]:
            lines.append(f"  {rows['replies']:,} turn(s) that gave a person's details became the reply.")
        return lines


def cleaned_rows(
    documents: Iterable[Document],
    cleaner: Cleaner,
    tally: Tally,
    *,
    num_proc: int = 1,
    watch: Callable[[Document], Any] = bool,
) -> Iterator[tuple[Document, Any]]:
    """Gives each document with its new row, or with None if it is dropped. `watch` sees each, marked."""
    with process_pool(cleaner, num_proc) as clean_each:
        originals, sent = tee(documents)
        for document, (fields, twin) in zip(originals, clean_each(sent), strict=True):
            watch(marked := replace(document, **fields))
            tally.add(marked, twin)
            yield document, None if twin.dropped else twin.row if twin.changes else row_of(document)
