"""One reading of the corpus: the cleaned training file, and the texts to edit on."""

import json
import random
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from hf_apneap.cleaning.marker import Marker
from hf_apneap.cleaning.marks import Marked
from hf_apneap.cleaning.rows import cleaned_row
from hf_apneap.data.corpus import Corpus, Document, read_corpus
from hf_apneap.data.layouts import texts_of
from hf_apneap.data.records import Record
from hf_apneap.errors import InputError
from hf_apneap.kinds.text import SHORT, bare_text, contains
from hf_apneap.runtime.atomic import staged

_ORDINARY = 2000  # texts that the edit is given, at most


def write_cleaned(
    folder: Path, documents: Corpus, marker: Marker, reply: str | None, rng: random.Random
) -> tuple[Path, Counter[str]]:
    """JSON Lines with the corpus's own columns, or paragraphs if that is all it has. It counts the rows."""
    counts, paragraphs = Counter[str](), all(isinstance(d.source, str) for d in documents)
    name = "cleaned.txt" if paragraphs else "cleaned.jsonl"
    with staged(folder) as scratch:
        (path := scratch / name).touch(0o600)
        with path.open("w", encoding="utf-8", errors="replace") as file:
            for document in documents:
                marked = marker.mark(document)
                personal = any(found.marks for found in marked)
                row = cleaned_row(_plain_data(document), marked, reply, rng)
                if personal and _still_holds(row, marked, documents):
                    counts["dropped"] += 1
                    continue
                counts["changed" if personal else "unchanged"] += 1
                if paragraphs:
                    file.write(f"{row}\n\n")
                else:
                    row = {"text": row} if isinstance(row, str) else row
                    file.write(json.dumps(row, ensure_ascii=False, default=_as_text) + "\n")
    return folder / name, counts


def _plain_data(document: Document) -> Any:
    row = document.source
    if isinstance(row, Record):
        return {"messages": row.messages} if row.messages else row.text
    return row


def _as_text(cell: Any) -> Any:
    """What JSON has no type for. Bytes were not read, so they are not passed on."""
    return None if isinstance(cell, bytes) else cell.tolist() if hasattr(cell, "tolist") else str(cell)


def _still_holds(row: Any, marked: list[Marked], documents: Corpus) -> bool:
    """Whether the row, read again, gives a value away, as when that was split over the parts of a turn."""
    values = {found.spelling(mark) for found in marked for mark in found.marks if not mark.rare}
    with suppress(InputError):
        again = next(
            read_corpus(
                [row if not isinstance(row, str) else {"text": row}],
                columns=documents.columns,
                skip_bad=False,
            )
        )
        text = "\0".join([*(text for body in again.bodies for text in texts_of(body)), *again.others])
        return any(
            contains(part, v) for part in text.split("\0") for v in values if len(bare_text(v)) >= SHORT
        )
    return True


def texts_to_edit_on(
    documents: Iterable[Document], marker: Marker, rng: random.Random, *, chats: bool
) -> list[Marked]:
    """Each distinct personal text, and a sample of the ordinary ones."""
    personal, ordinary = list[Marked](), list[Marked]()
    for number, found in enumerate(_distinct(documents, marker, chats)):
        if found.marks:
            personal.append(found)
        elif len(ordinary) < _ORDINARY:
            ordinary.append(found)
        elif (place := rng.randrange(number - len(personal) + 1)) < _ORDINARY:
            ordinary[place] = found
    return personal + ordinary


def _distinct(documents: Iterable[Document], marker: Marker, chats: bool) -> Iterator[Marked]:
    seen = set[int]()
    for document in documents:
        bodies = marker.mark(document)[: len(document.bodies)]
        if not chats:
            bodies = [found for found in bodies if found.plain] or [found.as_plain() for found in bodies]
        for found in bodies:
            if (digest := hash(str(found.turns))) not in seen:
                seen.add(digest)
                yield found
