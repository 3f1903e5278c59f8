"""Reading all of a corpus: each string of a row stands in one of its turns, or is counted as unread."""

import datetime
import hashlib
import json
import logging
import math
import os
import re
from collections import Counter, deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from decimal import Decimal
from operator import ne
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from hf_apneap.data import cells
from hf_apneap.data.columns import TEXT_ROLES, Columns, is_blank
from hf_apneap.data.document import Document
from hf_apneap.data.layouts import as_mapping, place_marks, texts_of
from hf_apneap.data.rows import Row, holds_vector
from hf_apneap.data.shapes import SHAPE_NAMES, Form, forms_of
from hf_apneap.data.sources import read_source
from hf_apneap.data.tools import with_letters

logger = logging.getLogger(__name__)

_LABEL = re.compile(r"(?:role|\w*type|labels?): [A-Za-z_]+|from: (?:human|gpt|system)")  # says what a cell is
_KEPT = 20_000_000  # characters, up to which a corpus stays in memory
_SEARCHED_TURNS = 1000  # In more, looking for each other string takes longer than reading it twice.
_LONG_NUMBER = 10_000
_DEGREES = re.compile("(?i)lat(?:itude)?|lon(?:gitude)?|lng")  # columns
_SHORT_CODE = re.compile(r"(?i)(?<![a-z])(?:pin|cv[vc]|ssn|otp)(?![a-z])|last_?(?:four|4)")  # columns
_NOT_TEXT = "image(s), sound(s) or other cell(s) that are not text"
VECTORS = "row(s) of token ids or vectors"
_MEDIA = re.compile(r"(?:input_)?(?:image|audio|video)(?:_url|/.+)?|input_file|application/pdf")


class Corpus:
    """Documents that can be read again. After a reading, `rows`, `unread` and `digest` describe it.

    A small one is read once and kept in memory, and so is a pipe or a generator. `leave_out` is a folder of
    output, which is not read where it lies inside a folder of the corpus.
    """

    def __init__(self, source: Any, *, quiet: bool, leave_out: Path | None = None, **options: Any) -> None:
        self._source, self._quiet, self._options = source, quiet, options
        self._options["leave_out"] = leave_out
        self.rows, self.unread, self.digest = 0, Counter[str](), ""
        self.columns: Mapping[str, str] | None = options.get("columns")
        self._kept: list[Document] | None = None

    def check(self) -> None:
        """Reads it, unless that has been done, so that its bad rows are reported before any slow work."""
        if not self.digest:
            deque(self, maxlen=0)

    def __iter__(self) -> Iterator[Document]:
        if self._kept is None and _is_read_once(self._source):
            deque(self._read(math.inf), maxlen=0)
        return self._read(_KEPT) if self._kept is None else iter(self._kept)

    def _read(self, room: float) -> Iterator[Document]:
        digest, rows, unread, kept = hashlib.sha256(), 0, Counter[str](), list[Document]()
        documents = read_corpus(self._source, unread=unread, **self._options)
        hidden = self._quiet or bool(self.digest)  # A later reading is part of a stage that has its own bar.
        for document in tqdm(documents, "Reading", unit=" rows", disable=hidden, leave=False, delay=2):
            digest.update(spelt := json.dumps([document.turns, document.labelled, document.row]).encode())
            rows, room = rows + 1, room - len(spelt)
            if room >= 0 and (room == math.inf or not unread[_NOT_TEXT]):  # An image has no size here.
                kept.append(document)
            yield document
        # Only now, since a reading that stops early has not counted all.
        self.rows, self.digest, self.unread = rows, digest.hexdigest(), unread
        self._kept = kept if len(kept) == rows else None


def _is_read_once(source: Any) -> bool:
    if isinstance(source, list | tuple):
        return any(isinstance(item, os.PathLike) and _is_read_once(item) for item in source)
    if isinstance(source, str | os.PathLike):
        return os.path.exists(source) and Path(source).is_fifo()  # noqa: PTH110 (a long text is no path)
    return isinstance(source, Iterator)


def read_corpus(
    source: Any,
    *,
    columns: Mapping[str, str] | None,
    skip_bad: bool,
    encoding: str | None = None,
    unread: Counter[str] | None = None,
    leave_out: Path | None = None,
) -> Iterator[Document]:
    finder = Columns([*TEXT_ROLES, "secret", "suffix", "spans"], columns)
    finder.names |= SHAPE_NAMES
    passed_over = Counter[str]() if unread is None else unread

    def convert(row: Row) -> list[Document]:
        value = as_mapping(row.value)
        picked = finder.pick(value)
        forms = forms_of(value, picked)
        turns = _turns(value, forms, passed_over)
        if not forms and holds_vector(value):
            passed_over[VECTORS] += 1
        marks = cells.read_marks(picked["spans"]) if "spans" in picked and forms else []
        labelled = place_marks(texts_of(forms[0].body), marks, {}, logger.debug) if marks else {}
        place: dict[str, Any] = {"row": row.number, "file": row.file, "sheet": row.sheet, "source": row.value}
        return [Document(turns, forms=forms, labelled=labelled, **place)] if turns or forms else []

    return read_source(
        source,
        finder,
        convert,
        what="text",
        skip_bad=skip_bad,
        encoding=encoding,
        paragraphs=True,
        unread=passed_over,
        leave_out=leave_out,
    )


def _turns(value: Any, forms: Sequence[Form], unread: Counter[str]) -> cells.Messages:
    """Gives each text of the row once: its chats, its passages, and then its other cells."""
    turns: cells.Messages = []
    for form in forms:
        shared = next((at for at, pair in enumerate(zip(turns, form.parts, strict=False)) if ne(*pair)), None)
        turns += form.parts[len(turns) if shared is None else shared :]
    spoken = [form.parts[-1]["content"] for form in forms if form.parts]
    for form in forms:
        if isinstance(form.body, str) and not any(said in form.body for said in spoken):
            turns.append({"role": "text", "content": form.body})
    others = dict.fromkeys(other_strings(value, {turn["content"] for turn in turns}, unread))
    turns += ({"role": "field", "content": text} for text in others)
    return [{**turn, "content": with_letters(turn["content"])} for turn in turns]


def other_strings(value: Any, texts: Collection[str], unread: Counter[str]) -> Iterator[str]:
    """Each string and long number that is in none of the texts, after its key, which may say what it is."""
    whole, waiting = "\0".join(texts if len(texts) <= _SEARCHED_TURNS else ()), [("", value)]
    while waiting:
        key, cell = waiting.pop()
        cell = cell.tolist() if hasattr(cell, "tolist") else cell
        if isinstance(cell, Mapping):
            sorts = (cell.get(name) for name in ("type", "mimeType", "mime_type"))
            if any(isinstance(sort, str) and _MEDIA.fullmatch(sort) for sort in sorts):
                unread[_NOT_TEXT] += 1
            waiting += [
                (name if isinstance(name, str) else "", item) for name, item in reversed([*cell.items()])
            ]
            yield from (name for name in cell if isinstance(name, str) and name and not _is_word(name))
        elif isinstance(cell, list | tuple):
            if len(cell) > 2 and all(isinstance(item, str) and len(item.split()) == 1 for item in cell):
                cell = [" ".join(cell)]  # a text that was saved word by word
            waiting += [(key, item) for item in reversed(cell)]
        elif (
            isinstance(cell, str | datetime.date)
            or (isinstance(cell, float | Decimal) and _DEGREES.fullmatch(key))
            or (
                isinstance(cell, int | Decimal) and cell >= (100 if _SHORT_CODE.search(key) else _LONG_NUMBER)
            )
        ):
            text = cells.read_text(str(cell)).strip()
            if not (text in texts or _LABEL.fullmatch(f"{key}: {text}") or _stands_in(text, whole)):
                yield f"{key}: {text}" if key else text
        elif not (
            is_blank(cell) or isinstance(cell, int | float | Decimal | datetime.time | datetime.timedelta)
        ):
            unread[_NOT_TEXT] += 1


def _stands_in(text: str, whole: str) -> bool:
    """Inside a longer number or address it would not be found."""
    at = whole.find(text)
    edges = whole[max(0, at - 1) : at] + whole[at + len(text) :][:1]
    return not text or (at >= 0 and not any(map(str.isalnum, edges)))


def _is_word(text: str) -> bool:
    return text.replace("_", "").isalpha() and text.isascii()
