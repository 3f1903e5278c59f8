"""Files whose layout a dataset's card gives: rows under a JSON `field`, or a table's `column_names`."""

import csv
import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any

from fsspec.compression import compr
from fsspec.utils import infer_compression

from hf_apneap.data.decoding import join_lines, read_pieces
from hf_apneap.data.jsonrows import rows_from_columns
from hf_apneap.data.rows import BadRow, Reading, Row
from hf_apneap.errors import InputError

Reader = Callable[[IO[bytes], str, Reading], Iterator[Row]]


def describes_layout(card: Path) -> bool:
    header = card.is_file() and re.match(rb"(?s)---\r?\n(.*?)\n---", card.read_bytes())
    return bool(header and re.search(rb"(?m)^[ -]+(?:field|column_names|names):", header[1]))


def reader_for(config: Any) -> Reader | None:
    """`config` is that of the dataset's builder."""
    if field := getattr(config, "field", None):
        return partial(_under_field, field)
    names = getattr(config, "column_names", None) or getattr(config, "names", None)
    return partial(_under_names, config, names) if names else None


def _lines(stream: IO[bytes], name: str, reading: Reading) -> Iterator[str]:
    return join_lines(read_pieces(compr[infer_compression(name)](stream, mode="rb"), reading.encoding))


def _under_field(field: str, stream: IO[bytes], name: str, reading: Reading) -> Iterator[Row]:
    try:
        document = json.loads("".join(_lines(stream, name, reading)), parse_float=str)
        rows = document.pop(field)
    except (json.JSONDecodeError, KeyError, TypeError, AttributeError):
        raise InputError(
            "it is no JSON object with the field that the dataset's card names. Mend either."
        ) from None
    reading.pass_over("field(s) that the dataset's card leaves out", len(document))
    for number, row in enumerate(rows_from_columns(rows) or [rows] if isinstance(rows, dict) else rows, 1):
        yield Row(number, row)


def _under_names(
    config: Any, names: list[str], stream: IO[bytes], name: str, reading: Reading
) -> Iterator[Row]:
    header = config.header + 1 if isinstance(config.header, int) else 0
    try:
        for number, cells in enumerate(csv.reader(_lines(stream, name, reading), delimiter=config.sep), 1):
            if cells and number > header:
                uneven = BadRow(
                    f"it has {len(cells)} cells, where the dataset's card names {len(names)} columns"
                )
                yield Row(
                    number, dict(zip(names, cells, strict=True)) if len(cells) == len(names) else uneven
                )
    except csv.Error as error:
        raise InputError(
            f"it cannot be read as a table ({error}). Give it a header, or save it as JSON Lines."
        ) from None
