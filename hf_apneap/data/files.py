"""Rows from one file, of a format told by its first bytes and its name."""

import bz2
import gzip
import lzma
import re
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from itertools import chain, groupby, islice, starmap
from pathlib import PurePath
from typing import IO, Any

from hf_apneap.data import mail
from hf_apneap.data.columns import fold_name
from hf_apneap.data.decoding import join_lines, read_pieces
from hf_apneap.data.jsonrows import json_rows, rows_from_columns
from hf_apneap.data.rows import Reading, Row
from hf_apneap.data.tables import delimited_rows, find_separator, rows_under_names, workbook_rows
from hf_apneap.data.turns import conversations, is_chat_column
from hf_apneap.errors import InputError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_JSON = {".json", ".jsonl", ".ndjson"}
_DELIMITED = {".csv", ".tsv", ".tab"}
_BINARY = {".xlsx", ".xlsm", ".parquet"}
_PACKED = {".gz", ".bz2", ".xz", ".zst", ".zstd"}
SUFFIXES = _JSON | _DELIMITED | _BINARY | mail.SUFFIXES | _PACKED | {".txt", ".text", ".md", ".log"}

_UNPACKERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](?:1AY|\x17rE)": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    rb"\x28\xb5\x2f\xfd": zstd.open,
}
_PACKING_DAMAGE = (EOFError, OSError, zlib.error, lzma.LZMAError, zstd.ZstdError)

_UNREADABLE = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Office file. Save it as xlsx or CSV, with no password",
    b"%PDF-": "a PDF. Export its text",
    b"{\\rtf": "rich text. Save it as plain text",
}
# openpyxl has no class of its own for a missing part, broken XML or a wrong attribute.
_WORKBOOK_DAMAGE = (zipfile.BadZipFile, KeyError, IndexError, SyntaxError, TypeError, ValueError, OSError)
_OPENING_BYTES = 4096
_PARAGRAPH_CHARACTERS = 20_000


def file_rows(stream: IO[bytes], name: str, reading: Reading) -> Iterator[Row]:
    return _unless_damaged(_read(stream, name, reading), *_PACKING_DAMAGE)


def unpacked(stream: IO[bytes]) -> IO[bytes]:
    magic = _peek(stream)
    return next((unpack(stream) for start, unpack in _UNPACKERS.items() if re.match(start, magic)), stream)


def _unless_damaged(rows: Iterator[Row], *signs: type[Exception]) -> Iterator[Row]:
    """`signs` are how a format's library reports damage. The system's and the network's errors pass."""
    try:
        yield from rows
    except signs as error:
        if isinstance(error, InputError) or getattr(error, "errno", None) or hasattr(error, "response"):
            raise
        raise InputError(f"it is damaged or cut short ({type(error).__name__}). Export it again.") from None


def _read(stream: IO[bytes], name: str, reading: Reading) -> Iterator[Row]:
    stream, path = unpacked(stream), PurePath(name.lower())
    magic, suffix = _peek(stream), (path.with_suffix("") if path.suffix in _PACKED else path).suffix
    for start, what in _UNREADABLE.items():
        if magic.startswith(start):
            raise InputError(f"it is {what}.")
    if magic.startswith(b"PK\x03\x04"):
        yield from _unless_damaged(workbook_rows(stream, reading), *_WORKBOOK_DAMAGE)
    elif magic.startswith(b"PAR1"):
        yield from _unless_damaged(_parquet_rows(stream), ValueError, OSError)
    elif suffix in _BINARY and magic:
        raise InputError(f"it is not a real {suffix} file. Give it the ending of its format.")
    elif reading.paragraphs and suffix not in _JSON | _DELIMITED and mail.is_mail(magic, suffix):
        yield from mail.mail_rows(stream, reading)
    else:
        yield from _text_rows(read_pieces(stream, reading.encoding), suffix, reading)


def _text_rows(pieces: Iterator[str], suffix: str, reading: Reading) -> Iterator[Row]:
    head = list(islice(pieces, 10))
    pieces = chain(head, pieces)
    opening = "".join("".join(head).lstrip()[:200].split())
    if suffix in _JSON or opening.startswith(('{"', '[{"')):
        return _unwrapped(json_rows(pieces), reading)
    if getattr(reading.card, "column_names", None) or getattr(reading.card, "names", None):
        return rows_under_names(join_lines(pieces), reading.card)
    if suffix in _DELIMITED or _looks_delimited(head, reading):
        return delimited_rows(join_lines(pieces), reading)
    return _paragraph_rows(pieces) if reading.paragraphs else _line_rows(pieces)


def _unwrapped(rows: Iterator[Row], reading: Reading) -> Iterator[Row]:
    """A file's only object may hold the rows, as `{"data": [...]}` does, or be laid out by column."""
    head = list(islice(rows, 2))
    whole = head[0].value if len(head) == 1 and isinstance(head[0].value, dict) else {}
    lists = [key for key, cell in whole.items() if isinstance(cell, list) and cell]
    inner = None
    if field := getattr(reading.card, "field", None):
        if not isinstance(cell := whole.pop(field, None), list | dict):
            raise InputError(
                "it is no JSON object with the field that the dataset's card names. Mend either."
            )
        reading.pass_over("field(s) that the dataset's card leaves out", len(whole))
        inner = cell if isinstance(cell, list) else rows_from_columns(cell) or [cell]
    elif reading.paragraphs and any(starmap(_is_one_conversation, whole.items())):
        pass
    elif any(fold_name(key) in reading.names for key in whole):
        inner = rows_from_columns(whole)
    elif len(lists) == 1:
        inner = [*whole.pop(lists[0]), whole] if reading.everything else whole[lists[0]]
    return chain(head, rows) if inner is None else starmap(Row, enumerate(inner, 1))


def _is_one_conversation(name: str, cell: Any) -> bool:
    found = list(islice(conversations(cell, is_chat_column(name)), 2))
    return len(found) == 1 and bool(is_chat_column(name) or found[0][0].saved)


def _peek(stream: IO[bytes]) -> bytes:
    magic = stream.read(_OPENING_BYTES)
    stream.seek(0)
    return magic


def _looks_delimited(head: list[str], reading: Reading) -> bool:
    """Spreadsheets save tab-separated text as `.txt`."""
    separator, index, known = find_separator(head, reading.names)
    return (known >= 2 and not (reading.paragraphs and index)) or (
        known == 1 and index == 0 and separator == "\t"
    )


def _parquet_rows(stream: IO[bytes]) -> Iterator[Row]:
    from pyarrow.parquet import ParquetFile

    yield from starmap(Row, enumerate(parquet_values(ParquetFile(stream)), 1))


def parquet_values(file: Any) -> Iterator[Any]:
    """Gives a `ParquetFile`'s rows. Those that datasets saved with JSON features are decoded by it."""
    features = json_features(file.schema_arrow)
    for batch in file.iter_batches(batch_size=256):
        yield from map(features.decode_example, batch.to_pylist()) if features else batch.to_pylist()


def json_features(schema: Any) -> Any:
    if "arrow.json" not in str(schema):
        return None
    import datasets

    return datasets.Features.from_arrow_schema(schema)


def _line_rows(pieces: Iterator[str]) -> Iterator[Row]:
    return (Row(number, line.rstrip("\r\n")) for number, line in enumerate(join_lines(pieces), 1))


def _paragraph_rows(pieces: Iterator[str]) -> Iterator[Row]:
    """Runs of filled lines, numbered by their first, and cut at a line's end when they grow long."""
    for filled, run in groupby(_line_rows(pieces), key=lambda row: bool(row.value.strip())):
        for first in run if filled else ():
            lines, size = [first.value], len(first.value)
            while size <= _PARAGRAPH_CHARACTERS and (row := next(run, None)):
                lines.append(row.value)
                size += len(row.value)
            yield Row(first.number, "\n".join(lines))
