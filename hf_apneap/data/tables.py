"""Rows from CSV, TSV and xlsx, with the separator and the header found by the columns' names."""

import csv
import re
import warnings
import zipfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from itertools import chain, islice
from typing import IO, Any

from hf_apneap.data.columns import COMMON_NAMES, describe_columns, fold_name, is_blank
from hf_apneap.data.rows import MAX_ROW_CHARACTERS, TOO_LONG, BadRow, Reading, Row
from hf_apneap.errors import InputError

HEADER_WITHIN = 50
MAX_WORKBOOK_BYTES = 1_000_000_000
_SEPARATORS = ",;\t|"

Table = Iterator[Sequence[Any] | BadRow]


def find_separator(head: Sequence[str], names: Collection[str]) -> tuple[str, int, int]:
    """The separator under which a line has the most known names, that line's index, and how many it has."""
    splits = (
        (separator, index, _count_known(line[:10_000].split(separator), names))
        for index, line in enumerate(head)
        for separator in _SEPARATORS
    )
    return max(splits, key=lambda split: split[2], default=(",", 0, 0))


def delimited_rows(lines: Iterator[str], reading: Reading) -> Iterator[Row]:
    """Rows numbered as a spreadsheet shows them."""
    head = list(islice(lines, HEADER_WITHIN))
    separator, index, known = find_separator(head, reading.names)
    # Further down, one known name may be a cell of a table that has no header.
    doubtful = index and _count_known(head[index].split(separator), {*reading.names, *COMMON_NAMES}) < 2
    if not known or (reading.everything and doubtful):
        first = next(filter(str.strip, head), "")
        separator, index, known = max(_SEPARATORS, key=first.count), 0, 0
    else:
        first = head[index]
    above = ([line.strip(f"{separator} \r\n")] for line in head[:index])  # A title need not be valid CSV.
    table = chain(above, _split(chain(head[index:], lines), separator, f"{separator} " in first))
    return _table_rows(table, index if known else None, reading)


def rows_under_names(lines: Iterator[str], card: Any) -> Iterator[Row]:
    """A table whose columns a dataset's card names."""
    skipped = card.header + 1 if isinstance(card.header, int) else 0
    table = islice(_split(lines, card.sep, padded=False), skipped, None)
    return _under_header(chain([card.column_names or card.names], table), skipped)


def workbook_rows(stream: IO[bytes], reading: Reading) -> Iterator[Row]:
    """Rows of the one sheet that has a known header, or of every sheet if everything is wanted."""
    import openpyxl

    with zipfile.ZipFile(stream) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise InputError("it is a zip archive but not an xlsx workbook. Unpack it, or save it as xlsx.")
        if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise InputError(f"it unpacks to more than the limit of {MAX_WORKBOOK_BYTES:,} bytes. Use CSV.")
    with warnings.catch_warnings(action="ignore"):  # About styles, which are not read.
        workbook = openpyxl.load_workbook(stream, read_only=True, data_only=True)
    with closing(workbook):
        sheets = dict(enumerate((_sheet_rows(sheet, reading) for sheet in workbook.worksheets), 1))
        best = max(known for known, _ in sheets.values())
        chosen = [number for number, (known, _) in sheets.items() if reading.everything or known == best]
        if best and len(chosen) > 1 and not reading.everything:
            numbers = ", ".join(map(str, chosen))
            raise InputError(f"sheets {numbers} all hold data. Join them, or save each in a file of its own.")
        for number in chosen:
            yield from (row._replace(sheet=number if len(chosen) > 1 else None) for row in sheets[number][1])


def _sheet_rows(sheet: Any, reading: Reading) -> tuple[int, Iterator[Row]]:
    """With how many known names its header has, up to two."""
    sheet.reset_dimensions()  # Some writers record them wrongly, which would drop rows.
    table = ([_shown(cell) for cell in row] for row in sheet.iter_rows(min_row=1))
    head = list(islice(table, HEADER_WITHIN))
    counts = [_count_known(cells, reading.names) for cells in head]
    known = max(counts, default=0)
    return min(known, 2), _table_rows(chain(head, table), counts.index(known) if known else None, reading)


def _table_rows(table: Table, header: int | None, reading: Reading) -> Iterator[Row]:
    """`header` is the index of that row. Cells that stand under none are keyed by their place."""
    for number, cells in enumerate(islice(table, header), 1):
        if reading.everything:
            yield Row(number, cells if isinstance(cells, BadRow) else dict(enumerate(cells, 1)))
        elif header is None and not isinstance(cells, BadRow) and not all(map(is_blank, cells)):
            raise InputError(
                f"no header with a known column is in the first {HEADER_WITHIN} rows (columns found: "
                f"{describe_columns(cells)}). Add one, such as text,secret or name,value, "
                "or name your columns with columns (--columns text=NAME secret=NAME)."
            )
    if header is not None:
        yield from _under_header(table, header + 1)


def _shown(cell: Any) -> Any:
    """A whole number under a format such as `00000` or `000-00-0000` is the text that the user sees."""
    value = cell.value
    if isinstance(value, str):
        return value.replace("_x000D_", "\r")
    if isinstance(value, int) and 0 <= value < 10**15:
        layout = cell.number_format.replace("\\", "")
        if re.fullmatch(r"[0() +-]+", layout) and layout.count("0") >= len(str(value)) > 1:
            digits = iter(str(value).zfill(layout.count("0")))
            return "".join(next(digits) if character == "0" else character for character in layout)
    return value


def _count_known(cells: Iterable[Any], names: Collection[str]) -> int:
    return len({fold_name(cell) for cell in cells if isinstance(cell, str) and len(cell) < 200} & set(names))


def _split(lines: Iterator[str], separator: str, padded: bool) -> Table:
    consumed: list[str] = []
    size = 0

    def remember() -> Iterator[str]:
        nonlocal size
        for line in lines:
            consumed.append(line)
            if (size := size + len(line)) > MAX_ROW_CHARACTERS:
                raise InputError(f"{TOO_LONG}, or close its quotation mark.")
            yield line

    reader = csv.reader(remember(), delimiter=separator, skipinitialspace=padded, strict=True)
    while True:
        consumed.clear()
        size, cells = 0, None
        with suppress(csv.Error):
            cells = _next_cells(reader)
        if cells is not None:
            yield cells
        elif not consumed:
            return
        elif len(consumed) > 1:
            # Where the row ends is unknown, so skipping it could drop good rows unnoticed.
            raise InputError('a quotation mark opens a cell and is not closed properly. Double it: "".')
        elif separator == "\t":
            yield consumed[0].rstrip("\r\n").split("\t")  # Tab-separated files are often written unquoted.
        elif padded or f'" {separator}' in consumed[0] or consumed[0].rstrip("\r\n").endswith('" '):
            unpadded = re.sub(rf'" +(?=[{separator}]|$)', '"', consumed[0].rstrip("\r\n"))
            yield _next_cells(csv.reader([unpadded], delimiter=separator, skipinitialspace=True)) or []
        else:
            yield BadRow('a quotation mark is misplaced; inside a quoted cell, double it: ""')


def _next_cells(reader: Iterator[list[str]]) -> list[str] | None:
    """The limit on a cell is the whole process's, so it is raised for this one row only."""
    limit = csv.field_size_limit(MAX_ROW_CHARACTERS)
    try:
        return next(reader, None)
    finally:
        csv.field_size_limit(limit)


def _under_header(table: Table, first_number: int) -> Iterator[Row]:
    cells = next(table)
    if isinstance(cells, BadRow):
        raise InputError(f"row {first_number}: {cells}.")
    header = ["" if is_blank(cell) else str(cell).strip() for cell in cells]
    while header and not header[-1]:
        header.pop()
    # A repeated name gets a space, which keeps both cells for `Columns.pick` to object to if it needs them.
    keys = [name + " " * header[:index].count(name) for index, name in enumerate(header)]
    number = first_number
    try:
        for number, cells in enumerate(table, first_number + 1):
            if isinstance(cells, BadRow):
                yield Row(number, cells)
            elif not all(map(is_blank, cells[len(keys) :])):
                yield Row(
                    number, BadRow("it has more cells than the header; quote cells that hold the separator")
                )
            elif [str(cell or "").strip() for cell in cells[: len(keys)]] != header:
                yield Row(number, dict(zip(keys, chain(cells, [None] * len(keys)), strict=False)))
    except InputError as error:
        raise InputError(f"row {number + 1}: {error}") from None
