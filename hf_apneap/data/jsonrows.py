"""Rows from JSON Lines and JSON, and lists that were saved inside a string."""

import ast
import json
import re
import warnings
from collections.abc import Iterator
from decimal import Decimal
from itertools import islice, tee
from typing import Any

from hf_apneap.data.decoding import join_lines
from hf_apneap.data.rows import TOO_DEEP, BadRow, Row, check_limits
from hf_apneap.errors import InputError

MAX_LITERAL_CHARACTERS = 1_000_000
_VALUE_START = re.compile(r"[^\s,]")
_REFUSALS = (ValueError, ArithmeticError, RecursionError, BadRow)
_AGAIN = "Export the file again."


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        raise BadRow("an object has the same key twice; keep one, or make its values a list")
    return mapping


# Decimal keeps a number's digits as they were written.
_DECODER = json.JSONDecoder(parse_float=Decimal, object_pairs_hook=_unique_keys, strict=False)


def json_rows(pieces: Iterator[str]) -> Iterator[Row]:
    """Rows of JSON Lines, numbered by line, or of an array or indented objects, numbered by position."""
    ahead, pieces = tee(pieces)
    if _is_json_lines(list(islice(filter(None, map(str.strip, ahead)), 2))):
        lines = enumerate(map(str.strip, join_lines(pieces)), 1)
        return (Row(number, _parse(line.removesuffix(","))) for number, line in lines if line)
    return _document_rows("".join(pieces))


def parse_embedded(text: str, what: str) -> Any:
    """A list or mapping that was saved in a string, as JSON or as Python prints it."""
    if isinstance(value := _parse(text), BadRow):
        if str(value) == TOO_DEEP:
            raise value
        if len(text) > MAX_LITERAL_CHARACTERS:
            raise BadRow(f"{what} pass the limit of {MAX_LITERAL_CHARACTERS:,} characters; use JSON")
        try:
            with warnings.catch_warnings(action="ignore"):  # A SyntaxWarning quotes the text.
                # NumPy prints an array of objects without commas, and pandas saves it so.
                value = ast.literal_eval(text.strip().replace("}\n {", "}, {"))
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            raise BadRow(f"{what} are neither JSON nor a Python literal; save them as JSON") from None
    check_limits(value)
    return value


def _is_json_lines(first_lines: list[str]) -> bool:
    first, second = [*first_lines, "", ""][:2]
    if first.startswith("["):
        return bool(second) and isinstance(_parse(first), list)
    return not (first.startswith("{") and second.startswith('"') and isinstance(_parse(first), BadRow))


def _parse(text: str) -> Any:
    try:
        return _DECODER.decode(text)
    except _REFUSALS as error:
        return BadRow(_reason(error))


def _reason(error: BaseException) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"not valid JSON ({error.msg.removesuffix(' at')}); write one JSON object a line"
    if isinstance(error, RecursionError):
        return TOO_DEEP
    return str(error) if isinstance(error, BadRow) else "a number is too large; put it in quotes"


def _document_rows(text: str) -> Iterator[Row]:
    """The items of an array, or objects one after another. A trailing comma does no harm."""
    text = text.strip()
    if text.startswith("["):
        if not text.endswith("]") and isinstance(whole := _parse(text), BadRow):
            raise InputError(f"{whole if str(whole) == TOO_DEEP else 'the array is cut short'}. {_AGAIN}")
        text = text[1:-1]
    at, number = 0, 1
    while start := _VALUE_START.search(text, at):
        try:
            value, at = _DECODER.raw_decode(text, start.start())
        except _REFUSALS as error:
            raise InputError(f"row {number}: {_reason(error)}. {_AGAIN}") from None
        yield Row(number, value)
        number += 1


def rows_from_columns(table: dict[Any, Any]) -> list[dict[Any, Any]] | None:
    """`{"text": [...], "secret": [...]}` as rows; None if the mapping is a row itself."""
    cells = [list(column.values()) if isinstance(column, dict) else column for column in table.values()]
    if not cells or not all(isinstance(column, list) and len(column) == len(cells[0]) for column in cells):
        return None
    if all(isinstance(cell, dict) for column in cells for cell in column):
        return None  # A conversation.
    return [dict(zip(table, row, strict=True)) for row in zip(*cells, strict=True)]
