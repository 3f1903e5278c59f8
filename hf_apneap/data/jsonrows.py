"""Rows from JSON Lines and JSON, and lists that were saved inside a string."""

import ast
import json
import re
import warnings
from collections.abc import Iterator
from decimal import Decimal
from itertools import chain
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
    head, filled = [], []
    for piece in pieces:
        head.append(piece)
        if piece.strip():
            filled.append(piece.rstrip())
        if len(filled) == 2:
            break
    pieces = chain(head, pieces)
    return _line_rows(pieces) if _is_json_lines(filled) else _document_rows("".join(pieces))


def parse_embedded(text: str, what: str) -> Any:
    """A list or mapping that was saved in a string, as JSON or as Python prints it."""
    value = _parse(text)
    if isinstance(value, BadRow) and str(value) != TOO_DEEP:
        value = _parse_literal(text, what)
    if isinstance(value, BadRow):
        raise value
    check_limits(value)
    return value


def _parse_literal(text: str, what: str) -> Any:
    if len(text) > MAX_LITERAL_CHARACTERS:
        return BadRow(
            f"{what} pass the limit of {MAX_LITERAL_CHARACTERS:,} characters for a literal; use JSON"
        )
    # NumPy prints an array of objects without commas, and pandas saves it so.
    text = text.strip().replace("}\n {", "}, {")
    try:
        with warnings.catch_warnings(action="ignore"):  # A SyntaxWarning quotes the text.
            return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return BadRow(f"{what} are neither JSON nor a Python literal; save them as JSON")


def _is_json_lines(first_lines: list[str]) -> bool:
    if not first_lines:
        return True
    if first_lines[0].lstrip().startswith("["):
        return len(first_lines) == 2 and isinstance(_parse(first_lines[0]), list)
    opens_object = first_lines[0].lstrip().startswith("{") and isinstance(_parse(first_lines[0]), BadRow)
    return not (opens_object and first_lines[-1].lstrip().startswith('"'))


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


def _line_rows(pieces: Iterator[str]) -> Iterator[Row]:
    for number, line in enumerate(join_lines(pieces), 1):
        if line.strip():
            yield Row(number, _parse(line.strip().removesuffix(",")))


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
