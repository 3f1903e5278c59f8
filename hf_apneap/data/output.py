"""Where the cleaned rows go: one file for a file, and a folder of the same files for a folder."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

from hf_apneap.data.document import Document
from hf_apneap.data.files import unpacked
from hf_apneap.data.mail import is_mail
from hf_apneap.data.records import Record
from hf_apneap.data.rows import Reading
from hf_apneap.data.sources import describes_layout, list_files
from hf_apneap.data.writing import (
    Rewritten,
    check_format,
    ending,
    names_a_format,
    rows_as_dataset,
    write_dataset,
    write_rows,
)
from hf_apneap.errors import InputError
from hf_apneap.runtime.atomic import staged

_SAVED_BY_DATASETS = ("dataset_dict.json", "dataset_info.json")


class Output:
    """Of the corpus `source`. What came from no file that can be written again takes the name's format."""

    def __init__(self, source: Any, encoding: str | None, leave_out: Path | None = None) -> None:
        self._encoding, self._given = encoding, paths_of(source)
        self._saved = any((p / name).exists() for p in self._given for name in _SAVED_BY_DATASETS)
        plain = not (self._saved or any(describes_layout(path / "README.md") for path in self._given))
        reading = Reading((), True, None, Counter(), leave_out)
        self.files = [file for path in self._given if plain for file in list_files(path, reading)]
        self._is_folder = self._saved or len(self.files) > 1 or (plain and any(map(Path.is_dir, self._given)))

    @property
    def ending(self) -> str:
        """That the output's name needs, to be like the corpus."""
        if self._is_folder:
            return ""
        return ending(original) if (original := self._original(None)) else ".jsonl"

    def check(self, path: Path, sample: Document) -> None:
        as_folder = self._is_folder and not names_a_format(path)
        if path.exists() and not (path.is_dir() and not any(path.iterdir()) if as_folder else path.is_file()):
            sort = "a new folder" if as_folder else f"a file, such as cleaned{self.ending or '.jsonl'}"
            raise InputError(f"{path} is in the way, and will not be overwritten. Name {sort}.")
        if not as_folder:
            check_format(path, None if self._is_folder else self._original(None), row_of(sample))

    def write(self, path: Path, cleaned: Iterable[tuple[Document, Any]]) -> None:
        """All of it, or nothing. Each document comes with its new row, or None."""
        with staged(path.parent) as scratch:
            target = scratch / path.name
            if not self._is_folder or names_a_format(path):
                original = None if self._is_folder else self._original(None)
                write_rows(_rewritten(cleaned), target, original, self._encoding)
                return
            target.mkdir(0o700)
            if self._saved:
                write_dataset(_rewritten(cleaned), target, self._given[0])
                return
            root = os.path.commonpath([(p if p.is_dir() else p.parent).absolute() for p in self._given])
            for number, own in groupby(cleaned, lambda pair: pair[0].file):
                name, original = self.files[(number or 1) - 1].absolute(), self._original(number)
                file = target / f"{name.relative_to(root)}{'' if original else '.jsonl'}"
                if ".." in file.parts or file.exists():
                    raise InputError(
                        "The corpus's paths overlap, or hold `..`. Give each file once, plainly."
                    )
                file.parent.mkdir(parents=True, exist_ok=True)
                write_rows(_rewritten(own), file, original, self._encoding)

    def _original(self, number: int | None) -> Path | None:
        """Not a pipe, which is empty by now, nor mail, which is read as its text."""
        if not self.files or not (file := self.files[(number or 1) - 1]).is_file():
            return None
        with file.open("rb") as stream:
            mail = is_mail(unpacked(stream).read(4096), ending(file).lower())
        return None if mail and ending(file).lower() not in (".csv", ".tsv") else file


def as_dataset(cleaned: Iterable[tuple[Document, Any]], source: Any) -> Any:
    return rows_as_dataset(_rewritten(cleaned), source)


def row_of(document: Document) -> Any:
    row = document.source
    if isinstance(row, Record):
        return {"messages": row.messages} if row.messages else row.text
    return row


def paths_of(source: Any) -> list[Path]:
    """The files and folders that a source names, unless it is rows or a Hub id."""
    items = source if isinstance(source, list | tuple) else [source]
    if not all(isinstance(item, str | os.PathLike) for item in items):
        return []
    paths = [os.path.expanduser(item) for item in items]  # noqa: PTH111 (Path raises on a long text.)
    return list(map(Path, paths)) if all(map(os.path.exists, paths)) else []


def check_apart(path: Path, inputs: Iterable[Path]) -> None:
    """Also by a link of either sort. A file in a folder of the corpus would be read as part of it."""
    for given in inputs:
        inside = path.is_relative_to(given.resolve()) or given.resolve().is_relative_to(path)
        if inside or (path.exists() and path.samefile(given)):
            raise InputError(f"{path} is an input, or lies in one or around one. Name another place.")


def _rewritten(cleaned: Iterable[tuple[Document, Any]]) -> Iterator[Rewritten]:
    return (Rewritten(document.row, row_of(document), new, document.sheet) for document, new in cleaned)
