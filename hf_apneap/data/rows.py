"""A row of input, the limits on one, and the collecting of bad ones."""

import logging
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

from hf_apneap.errors import InputError

logger = logging.getLogger(__name__)

MAX_ROW_CHARACTERS = 16_000_000
MAX_NESTING = 32
TOO_LONG = f"a row is longer than the limit of {MAX_ROW_CHARACTERS:,} characters; split it into several"
TOO_DEEP = f"it is nested deeper than the limit of {MAX_NESTING} levels; flatten it"

_REMEMBERED = 10_000
_VECTOR = 16  # numbers in a list, from which they may be a text's tokens


class BadRow(Exception):
    """Why one row cannot be used. The message quotes nothing from the row."""


class Row(NamedTuple):
    """`value` is a mapping, a string or a conversation, or the `BadRow` that stopped its reading."""

    number: int
    value: Any
    # A file's place among several, from 1. Its name is left out, since files are often named after people.
    file: int | None = None
    sheet: int | None = None


class Reading(NamedTuple):
    """`names` are the columns to look for; a row of plain text is a line or a paragraph.

    With `unread`, all that a source holds is wanted, and whatever gives no row is counted there by its sort.
    `leave_out` is a folder of output, which is no part of a folder that it lies in. `card` is the
    config of a dataset's builder, which may say where the rows are or what the columns are called.
    """

    names: Collection[str]
    paragraphs: bool
    encoding: str | None
    unread: Counter[str] | None = None
    leave_out: Path | None = None
    card: Any = None

    @property
    def everything(self) -> bool:
        return self.unread is not None

    def pass_over(self, what: str, count: int = 1) -> None:
        if self.unread is not None and count:
            self.unread[what] += count


class Problems:
    """The bad rows of one source, so that they are reported together."""

    def __init__(self) -> None:
        self.count = 0
        self._rows: dict[tuple[int | None, str], list[int]] = defaultdict(list)

    def add(self, row: Row, reason: str) -> None:
        self.count += 1
        if self.count <= _REMEMBERED:
            self._rows[row.file, f"in sheet {row.sheet}, {reason}" if row.sheet else reason].append(
                row.number
            )

    def report(self, label: str, *, skip_bad: bool, any_good: bool) -> None:
        if not self.count:
            return
        heading = f"{label} has {self.count:,} bad row{'s' * (self.count > 1)}"
        listing = "".join(
            f"\n  {name_file(f)}{name_rows(rows)}: {why}" for (f, why), rows in self._rows.items()
        )
        if self.count > _REMEMBERED:
            listing += f"\n  and {self.count - _REMEMBERED:,} more after these"
        if not any_good:
            raise InputError(f"{heading} and no good one:{listing}")
        if not skip_bad:
            raise InputError(f"{heading}:{listing}\nMend them, or leave them out with skip_bad (--skip_bad).")
        logger.warning("%s, left out:%s", heading, listing)


def name_file(file: int | None) -> str:
    return "" if file is None else f"file {file} (in order of name), "


def name_rows(numbers: list[int]) -> str:
    """`[2, 5, 6, 7]` as `rows 2, 5-7`."""
    runs: list[list[int]] = []
    for number in numbers:
        if runs and number - runs[-1][1] in (0, 1):
            runs[-1][1] = number
        else:
            runs.append([number, number])
    ranges = ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)
    return f"row {ranges}" if ranges.isdigit() else f"rows {ranges}"


def leaves(cell: Any, key: Any = None) -> Iterator[tuple[Any, Any]]:
    """Each scalar with the nearest key above it. A list of many numbers is one leaf."""
    cell = cell.tolist() if hasattr(cell, "tolist") else cell
    if isinstance(cell, Mapping):
        for name, item in cell.items():
            yield from leaves(item, name)
    elif isinstance(cell, list | tuple) and not _is_vector(cell):
        for item in cell:
            yield from leaves(item, key)
    else:
        yield key, cell


def holds_vector(row: Any) -> bool:
    """Token ids or an embedding, which may spell a text."""
    return any(_is_vector(cell) for _, cell in leaves(row))


def _is_vector(cell: Any) -> bool:
    listed = isinstance(cell, list | tuple) and len(cell) >= _VECTOR
    return listed and all(isinstance(item, int | float | Decimal) for item in cell)


def check_limits(value: Any) -> None:
    """Refuse a row that is too large or too deep, level by level so that a cycle ends too."""
    level, size = [value], 0
    for _ in range(MAX_NESTING + 1):
        below: list[Any] = []
        for item in level:
            if isinstance(item, str):
                size += len(item)
            elif isinstance(item, dict | list | tuple):
                size += len(item)
                below += item.values() if isinstance(item, dict) else item
            if size > MAX_ROW_CHARACTERS:
                raise BadRow(TOO_LONG)
        if not below:
            return
        level = below
    raise BadRow(TOO_DEEP)
