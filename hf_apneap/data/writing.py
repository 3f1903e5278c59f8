"""Rows into one file, laid out like the file that they were read from, or else as its name says."""

import csv
import io
import json
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from decimal import Decimal
from itertools import chain, groupby, islice
from pathlib import Path
from typing import IO, Any, NamedTuple

from fsspec.compression import compr

from hf_apneap.data.columns import fold_name
from hf_apneap.data.decoding import detect_encoding
from hf_apneap.data.files import json_features, parquet_values, unpacked
from hf_apneap.data.jsonrows import rows_from_columns
from hf_apneap.data.rows import leaves
from hf_apneap.data.tables import HEADER_WITHIN, find_separator
from hf_apneap.errors import InputError
from hf_apneap.runtime.pool import chunked
from hf_apneap.runtime.quiet import quiet_loaders

_PACKERS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz", ".zst": "zstd", ".zstd": "zstd"}
_BATCH = 1000  # rows
_AS_JSON = "End the output's name with .jsonl."


class Rewritten(NamedTuple):
    """`new` is `old` itself if the row is unchanged, and None if it is dropped."""

    number: int
    old: Any
    new: Any
    sheet: int | None = None


def ending(path: Path) -> str:
    """Of its format and its compression, as in `.jsonl.gz`."""
    packed = path.suffix if path.suffix.lower() in _PACKERS else ""
    return (path.with_suffix("") if packed else path).suffix + packed


def names_a_format(path: Path) -> bool:
    return _format(path) in _FORMATS


def check_format(path: Path, original: Path | None, sample: Any) -> None:
    """Before the work, so that it is not lost. `sample` is a row."""
    if not _is_alike(path, original) and not names_a_format(path):
        raise InputError(f"End the output's name with a format, one of {' '.join(_FORMATS)}.")
    if not _is_alike(path, original) and _FORMATS[_format(path)] is _text and not isinstance(sample, str):
        raise InputError(f"Rows with columns cannot be written as plain text. {_AS_JSON}")


def write_rows(rows: Iterator[Rewritten], path: Path, original: Path | None, encoding: str | None) -> None:
    """`original` is the file that they all came from. Its rows that hold no text are written too."""
    with ExitStack() as stack:
        head = list(islice(rows, 1))
        write = _FORMATS.get(_format(path), _json_lines)
        source: Any = None
        if original and head and _is_alike(path, original):
            source = unpacked(stack.enter_context(original.open("rb")))
            write = _own_format(original, source, head[0].old)
        path.touch(0o600)
        file: Any = stack.enter_context(path.open("wb"))
        if packer := _PACKERS.get(path.suffix.lower()):
            file = stack.enter_context(compr[packer](file, mode="wb"))
        if write not in (_parquet, _workbook):
            encoding = _own_encoding(source, encoding) if source else "utf-8"
            file = stack.enter_context(io.TextIOWrapper(file, encoding, "replace", newline=""))
            source = source and io.TextIOWrapper(source, encoding, newline="")
        write(chain(head, rows), file, source)


def write_dataset(rows: Iterator[Rewritten], path: Path, original: Path) -> None:
    """As `save_to_disk` wrote the original, which has one split."""
    import datasets
    from datasets.arrow_writer import ArrowWriter

    whole = datasets.load_from_disk(str(original))
    split = next(iter(whole)) if isinstance(whole, datasets.DatasetDict) else None
    data, draft = whole[split] if split else whole, path.with_name(f"{path.name}.arrow")
    with ArrowWriter(features=data.features, path=str(draft)) as writer:
        for table in _tables(_values(rows, data.with_format(None)), data.features):
            writer.write_table(table)
        writer.finalize()
    cleaned = datasets.Dataset.from_file(str(draft))
    with quiet_loaders(True):
        (datasets.DatasetDict({split: cleaned}) if split else cleaned).save_to_disk(str(path))
    draft.unlink()
    for file in filter(Path.is_file, path.rglob("*")):
        file.chmod(0o600)


def rows_as_dataset(rows: Iterator[Rewritten], original: Any) -> Any:
    """Gives a `datasets.Dataset`, with the features of the `original` if that is one too."""
    import datasets
    import pyarrow

    if isinstance(original, datasets.DatasetDict):
        original = next(iter(original.values()))
    if not isinstance(original, datasets.Dataset):
        values = [{"text": row} if isinstance(row, str) else row for row in _values(rows)]
        values = [{"messages": row} if isinstance(row, list) else row for row in values]
        return datasets.Dataset(next(_batches(iter(values), None)))
    tables = list(_tables(_values(rows, original.with_format(None)), original.features))
    table = (
        pyarrow.concat_tables(tables)
        if tables
        else pyarrow.Table.from_batches([], original.features.arrow_schema)
    )
    return datasets.Dataset(table, datasets.DatasetInfo(features=original.features), original.split)


def _tables(values: Iterator[Any], features: Any) -> Iterator[Any]:
    """datasets encodes the rows, since a feature such as `Json` is stored otherwise than it is read."""
    import datasets

    with _fitting():
        for batch in chunked(values, _BATCH):
            yield datasets.Dataset.from_list(batch, features=features).data.table


@contextmanager
def _fitting() -> Iterator[None]:
    import pyarrow

    try:
        yield
    except (pyarrow.ArrowException, TypeError, OverflowError):  # whose message quotes the cell
        raise InputError(f"A column's cells do not all fit one type. {_AS_JSON}") from None


def _is_empty(row: Any) -> bool:
    """Whether a row that the reader passed over has nothing in it that could be anybody's."""
    return all(
        str(key).replace("_", "").isalpha()
        and (
            cell is None or not str(cell).strip() or (isinstance(cell, int | float | Decimal) and cell < 1e4)
        )
        for key, cell in leaves(row)
    )


def _format(path: Path) -> str:
    return ending(path).lower().removesuffix(path.suffix.lower() if path.suffix.lower() in _PACKERS else "")


def _is_alike(path: Path, original: Path | None) -> bool:
    return original is not None and _format(path) == _format(original)


def _own_encoding(stream: IO[bytes], given: str | None) -> str:
    """With its byte order mark, by which a spreadsheet knows UTF-8."""
    marked = stream.read(len(BOM_UTF8)) == BOM_UTF8
    stream.seek(0)
    return "utf-8-sig" if marked else given or detect_encoding(stream)


def _own_format(original: Path, stream: IO[bytes], first: Any) -> Callable[..., None]:
    """By its name where the reader goes by that, and otherwise by what the reader made of it."""
    magic, named = stream.read(4), _FORMATS.get(_format(original), _text)
    stream.seek(0)
    if magic in (b"PAR1", b"PK\x03\x04"):
        return _parquet if magic == b"PAR1" else _workbook
    if named in (_json, _json_lines) or isinstance(first, str):
        return _text if named is _text else _json
    return _json if magic.lstrip(b"\xef\xbb\xbf")[:1] in (b"{", b"[") else _tabs if named is _text else named


def _values(rows: Iterable[Rewritten], originals: Iterable[Any] = ()) -> Iterator[Any]:
    """The rows to write, with the empty ones among the `originals` in their places."""
    numbered = enumerate(originals, 1)
    for row in rows:
        for number, value in numbered:
            if number == row.number:
                break
            if _is_empty(value):
                yield value
        if row.new is not None:
            yield row.new
    yield from (value for _, value in numbered if _is_empty(value))


def _dumped(value: Any, file: IO[Any], *, escaped: bool = False) -> str:
    escaped = escaped or not getattr(file, "encoding", "utf").lower().startswith("utf")
    return json.dumps(value, ensure_ascii=escaped, default=_as_json)


def _as_json(cell: Any) -> Any:
    return (
        float(cell) if isinstance(cell, Decimal) else cell.tolist() if hasattr(cell, "tolist") else str(cell)
    )


def _parsed(text: str) -> Any:
    """What is no JSON stays a string. Objects keep a key that they have twice, as a list of pairs."""

    def mapping(pairs: list[tuple[str, Any]]) -> Any:
        return dict(pairs) if len(dict(pairs)) == len(pairs) else pairs

    with suppress(ValueError, ArithmeticError, RecursionError):
        return json.loads(text, parse_float=Decimal, object_pairs_hook=mapping, strict=False)
    return text


def _json(rows: Iterator[Rewritten], file: IO[str], source: IO[str] | None) -> None:
    """JSON Lines, an array, an object that holds the rows, or one that is laid out by column."""
    head = list(islice(rows, 1))
    rows = chain(head, rows)
    if source is None:
        return _array(_values(rows), file)
    line = next(islice(source, head[0].number - 1, None), "")
    source.seek(0)
    if str(_parsed(line.strip().removesuffix(","))) == str(head[0].old):  # as strings, since NaN is not NaN
        return _json_lines(rows, file, source)
    whole = _parsed(source.read())
    if isinstance(whole, list) or (isinstance(whole, str) and whole.lstrip().startswith("[")):
        return _array(_values(rows, whole if isinstance(whole, list) else ()), file)
    if not isinstance(whole, dict) or str(whole) == str(head[0].old):
        return _json_lines(rows, file, None)
    if list(whole) == list(head[0].old) and (originals := rows_from_columns(whole)):
        values = list(_values(rows, originals))
        columns = {name: [row[name] for row in values] for name in whole}
        new = {
            name: dict(enumerate(c)) if isinstance(whole[name], dict) else c for name, c in columns.items()
        }
    else:
        key = next(key for key, cell in whole.items() if isinstance(cell, list) and cell)
        inner, listed = whole.pop(key), list(rows)
        beside = listed.pop().new if listed[-1].number > len(inner) else _is_empty(whole) and whole
        new = {**(beside or {}), key: list(_values(listed, inner))}
    file.write(_dumped(new, file) + "\n")
    return None


def _array(values: Iterable[Any], file: IO[str]) -> None:
    file.write("[")
    file.writelines(f"{',' if at else ''}\n{_dumped(value, file)}" for at, value in enumerate(values))
    file.write("\n]\n")


def _json_lines(rows: Iterator[Rewritten], file: IO[str], source: IO[str] | None) -> None:
    """An unchanged row keeps its line."""
    if source is None:
        file.writelines(_dumped({"text": v} if isinstance(v, str) else v, file) + "\n" for v in _values(rows))
        return
    row = next(rows, None)
    for number, line in enumerate(source, 1):
        if row is None or row.number != number:
            if not line.strip() or (isinstance(value := _parsed(line), dict) and _is_empty(value)):
                file.write(line)
            continue
        if row.new is row.old and _parsed(line) == row.old:
            file.write(line)
        elif row.new is not None:
            escaped = line.isascii() and "\\u" in line
            file.write(_dumped(row.new, file, escaped=escaped) + ("\r\n" if line.endswith("\r\n") else "\n"))
        row = next(rows, None)


def _text(rows: Iterator[Rewritten], file: IO[str], source: IO[str] | None) -> None:
    """Paragraphs, with the blank lines and the line endings that they had."""
    if source is None:
        file.writelines(f"{value}\n\n" for value in _values(rows))
        return
    lines = enumerate(source, 1)
    for row in rows:
        for number, line in lines:
            if number == row.number:
                break
            file.write(line if line.isspace() else "")
        own = [line, *(line for _, line in islice(lines, row.old.count("\n")))]
        first, last = (text[len(text.rstrip("\r\n")) :] for text in (own[0], own[-1]))
        if row.new is not None:
            file.write(row.new.replace("\n", first or "\n") + last)
    file.writelines(line for _, line in lines if line.isspace())


def _table(rows: Iterable[Rewritten], file: IO[Any]) -> Iterator[list[Any]]:
    """Rows of cells under their header. Cells that are keyed by their place had none."""
    header = None
    for row in _values(rows):
        row = row if isinstance(row, Mapping) else {"text" if isinstance(row, str) else "messages": row}
        headed = not all(isinstance(name, int) for name in row)
        if headed and header is None:
            header = list(row)
            yield [str(name).strip() for name in header]
        if headed and not set(row) <= set(header or ()):
            raise InputError(f"The rows differ in their columns, so they make no table. {_AS_JSON}")
        cells = map(row.get, header) if headed and header else row.values()
        yield [_dumped(cell, file) if isinstance(cell, Mapping | list) else cell for cell in cells]


def _commas(rows: Iterator[Rewritten], file: IO[str], source: IO[str] | None, usual: str = ",") -> None:
    opening, table = list(islice(source or (), HEADER_WITHIN)), _table(rows, file)
    head, first = list(islice(table, HEADER_WITHIN)), "".join(opening[:1])
    widest = max(head, key=len, default=[])
    separator, _, known = find_separator(opening, set(map(fold_name, widest)))
    separator = separator if known > 1 else max([usual, *",;\t|"], key=first.count)
    quoting: Any = csv.QUOTE_ALL if f'"{separator}"' in first else csv.QUOTE_MINIMAL
    end = "\r\n" if first.endswith("\r\n") else "\n"
    for cells in chain(head, table):
        line = io.StringIO()
        csv.writer(line, delimiter=separator, quoting=quoting).writerow(cells)
        file.write(line.getvalue().removesuffix("\r\n") + end)


def _tabs(rows: Iterator[Rewritten], file: IO[str], source: IO[str] | None) -> None:
    _commas(rows, file, source, "\t")


def _workbook(rows: Iterator[Rewritten], file: IO[bytes], source: IO[bytes] | None) -> None:
    """Values only, in sheets of the same names and order."""
    import openpyxl
    from openpyxl.utils.exceptions import IllegalCharacterError

    book = openpyxl.Workbook()
    book.remove(book.active)
    for title in (
        [s.title for s in openpyxl.load_workbook(source, read_only=True).worksheets] if source else ["Sheet"]
    ):
        book.create_sheet(title)
    for number, own in groupby(rows, lambda row: row.sheet if source else None):
        sheet = book.worksheets[(number or 1) - 1]
        try:
            for cells in _table(own, file):
                sheet.append(cells)
        except IllegalCharacterError:  # whose message quotes the cell
            raise InputError(f"A cell has a control character, which no workbook holds. {_AS_JSON}") from None
        for cell in (cell for line in sheet.iter_rows() for cell in line if cell.data_type == "f"):
            cell.data_type = "s"  # A text that begins with "=" is no formula.
    book.save(file)


def _parquet(rows: Iterator[Rewritten], file: IO[bytes], source: IO[bytes] | None) -> None:
    from pyarrow import parquet

    original = source and parquet.ParquetFile(source)
    values = _values(rows, parquet_values(original) if original else ())
    tables = _batches(values, original.schema_arrow if original else None)
    first = next(tables)
    with parquet.ParquetWriter(file, first.schema) as writer:
        for table in filter(len, chain([first], tables)):  # datasets cannot load an empty group of rows.
            writer.write_table(table)


def _batches(values: Iterator[Any], schema: Any) -> Iterator[Any]:
    """At least one table. With no schema, there is just one, since all the rows decide the columns' types."""
    import pyarrow

    with _fitting():
        if schema is None:
            rows = json.loads(json.dumps(list(values), default=_as_json))
            rows = [{"text": row} if isinstance(row, str) else row for row in rows]
            yield pyarrow.Table.from_struct_array(pyarrow.array(rows)) if rows else pyarrow.table({})
            return
        yield pyarrow.Table.from_batches([], schema)
        if features := json_features(schema):
            yield from (table.cast(schema) for table in _tables(values, features))
        for batch in chunked(values, _BATCH):
            yield pyarrow.Table.from_pylist(batch, schema)


_FORMATS: dict[str, Callable[..., None]] = {
    ".jsonl": _json_lines,
    ".ndjson": _json_lines,
    ".json": _json,
    ".csv": _commas,
    ".tsv": _tabs,
    ".parquet": _parquet,
    ".xlsx": _workbook,
    ".txt": _text,
}
