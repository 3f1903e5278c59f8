"""Rows from wherever the user keeps them: a file, a folder, the Hub, a `Dataset` or Python objects."""

import io
import logging
import mimetypes
import os
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, TypeVar

import fsspec

from hf_apneap.data.columns import Columns, is_blank
from hf_apneap.data.decoding import check_encoding
from hf_apneap.data.files import SUFFIXES, file_rows
from hf_apneap.data.jsonrows import rows_from_columns
from hf_apneap.data.rows import BadRow, Problems, Reading, Row, check_limits, name_file
from hf_apneap.errors import InputError
from hf_apneap.runtime.hub_errors import explaining_hub_errors

logger = logging.getLogger(__name__)
Item = TypeVar("Item")

_HUB_ID = re.compile(
    r"(?P<id>\w[\w.-]*/\w[\w.-]*)(?:(?::(?P<config>[\w.-]+))?:(?P<split>[\w.-]+))?", re.ASCII
)
_HOUSEKEEPING = re.compile(r"\.git|\.cache|\.DS_Store|\._|~\$")
_exists = os.path.exists  # Path.exists raises on a name that is too long.
_OWN_READERS = {"csv", "json", "parquet", "text"}


def read_source(
    source: Any,
    columns: Columns,
    convert: Callable[[Row], Iterable[Item]],
    *,
    what: str,
    skip_bad: bool,
    encoding: str | None,
    paragraphs: bool = False,
    unread: Counter[str] | None = None,
    skipped: list[int] | None = None,
    leave_out: Path | None = None,
) -> Iterator[Item]:
    """Stream what `convert` makes of each filled row. The bad rows are reported together, at the end.

    Their numbers are added to `skipped`.
    """
    check_encoding(encoding)
    label = _label(source)
    problems, any_good, failure = Problems(), False, None
    reading = Reading(columns.names, paragraphs, encoding, unread, leave_out)
    try:
        for row in _rows(source, reading):
            try:
                if isinstance(row.value, BadRow):
                    raise row.value
                check_limits(row.value)
                cells = row.value.values() if isinstance(row.value, Mapping) else [row.value]
                items = [] if all(map(is_blank, cells)) else list(convert(row))
            except BadRow as problem:
                problems.add(row, str(problem))
                if skipped is not None:
                    skipped.append(row.number)
            else:
                any_good |= bool(items)
                yield from items
    except InputError as error:
        failure = f"{label}: {error}"
    if failure:  # Outside the handler, since a library's own message can quote the content.
        raise InputError(failure)
    problems.report(label, skip_bad=skip_bad, any_good=any_good)
    reading.pass_over("bad row(s)", problems.count)
    if not any_good:
        raise InputError(f"{label} holds no {what}. Check that it is the right one.")
    columns.warn_of_unused(label)


def _label(source: Any) -> str:
    """The path or id, unless it may be a text that was passed in a path's place."""
    if isinstance(source, str | os.PathLike):
        name = str(source)
        if _exists(name) or Path(name).suffix.lower() in SUFFIXES or _HUB_ID.fullmatch(name):
            return name
    return "The data"


def _rows(source: Any, reading: Reading) -> Iterator[Row]:
    if isinstance(source, str | os.PathLike):
        return _named_rows(source, reading)
    if isinstance(source, list | tuple) and source and all(map(_is_path, source)):
        return _many_files([file for path in source for file in list_files(Path(path), reading)], reading)
    return (Row(number, value) for number, value in enumerate(_objects(source), 1))


def _is_path(item: Any) -> bool:
    """In a list, a string is a text unless it looks like a file's name."""
    if not isinstance(item, str):
        return isinstance(item, os.PathLike)
    named = Path(item[-20:]).suffix.lower() in SUFFIXES
    return (named and not re.search(r"\s", item)) or ((named or "/" in item[1:]) and _exists(item))


def _objects(source: Any) -> Iterable[Any]:
    datasets, pandas = sys.modules.get("datasets"), sys.modules.get("pandas")
    if datasets and isinstance(source, datasets.DatasetDict | datasets.IterableDatasetDict):
        if len(source) != 1:
            raise InputError(
                f"it has the splits {', '.join(map(str, source))}. Pass one, as in data['train']."
            )
        source = next(iter(source.values()))
    if datasets and isinstance(source, datasets.Dataset | datasets.IterableDataset):
        return source.with_format(None)
    if pandas and isinstance(source, pandas.DataFrame):
        return source.astype(object).where(source.notna(), None).to_dict("records")
    if isinstance(source, Mapping):
        return rows_from_columns(dict(source)) or [dict(source)]
    if isinstance(source, bytes) or not isinstance(source, Iterable):
        raise InputError(
            f"a {type(source).__name__} cannot be read. Give a path, a Hub id, a Dataset or dicts."
        )
    return source


def _named_rows(source: str | os.PathLike[str], reading: Reading) -> Iterator[Row]:
    path = Path(os.path.expanduser(source))  # noqa: PTH111
    if _exists(path):
        if _exists(path / "dataset_dict.json") or _exists(path / "dataset_info.json"):
            from datasets import load_from_disk

            return _rows(load_from_disk(str(path)), reading)
        if describes_layout(path / "README.md"):
            return _hub_rows(str(path), None, None, reading)
        return _many_files(list_files(path, reading), reading)
    hub = _HUB_ID.fullmatch(source) if isinstance(source, str) else None
    if hub and path.suffix.lower() not in SUFFIXES and not path.parent.is_dir():
        return _hub_rows(hub["id"], hub["config"], hub["split"], reading)
    raise InputError("no such file or folder. Check the path; a Hub dataset is written org/name[:split].")


def describes_layout(card: Path) -> bool:
    header = card.is_file() and re.match(rb"(?s)---\r?\n(.*?)\n---", card.read_bytes())
    return bool(header and re.search(rb"(?m)^[ -]+(?:field|column_names|names):", header[1]))


def list_files(path: Path, reading: Reading) -> list[Path]:
    if not path.is_dir():
        return [path]
    files, others, entries = [], [], _without_output(path.rglob("*"), path, reading)
    for file in sorted(filter(Path.is_file, entries)):
        if hidden := [part for part in file.relative_to(path).parts if part.startswith((".", "~$"))]:
            reading.pass_over("hidden file(s)", not _HOUSEKEEPING.match(hidden[0]))
        elif file.suffix.lower() not in {"", *SUFFIXES}:  # mail folders hold files with no ending
            others.append(file.suffix)
        elif reading.everything or file != path / "README.md":  # which is about a dataset, not part of it
            files.append(file)
    reading.pass_over("linked folder(s)", sum(link.is_symlink() and link.is_dir() for link in entries))
    if others:
        endings = " ".join(sorted({ending for ending in others if ending.lower() in mimetypes.types_map}))
        logger.warning("Files of other formats in the folder were not read. %s", endings)
        reading.pass_over(f"file(s) of other formats {endings}".strip(), len(others))
    return files


def _without_output(entries: Iterable[Item], folder: Path, reading: Reading) -> list[Item]:
    output = reading.leave_out and Path(reading.leave_out).resolve()
    if not output or not output.is_relative_to(folder.resolve()):
        return list(entries)
    if output == folder.resolve():
        raise InputError("the output folder is given as data too. Give the output a folder of its own.")
    return [entry for entry in entries if not Path(os.path.realpath(str(entry))).is_relative_to(output)]


def _many_files(files: Sequence[Path | str], reading: Reading) -> Iterator[Row]:
    for index, file in enumerate(files, 1):
        place = index if len(files) > 1 else None
        try:
            with explaining_hub_errors("that is being read", "dataset"), _open(file) as stream:
                for row in file_rows(stream, str(file), reading):
                    yield row._replace(file=place)
        except InputError as error:
            raise InputError(f"{name_file(place)}{error}") from None
        except OSError as error:
            reason = error.strerror or type(error).__name__
            raise InputError(f"{name_file(place)}it cannot be opened ({reason}).") from None


def _open(file: Path | str) -> IO[bytes]:
    if isinstance(file, str):
        return fsspec.open(file, "rb").open()
    if file.is_fifo():
        return io.BytesIO(file.read_bytes())  # Telling the format needs a stream that can be rewound.
    return file.open("rb")


def _hub_rows(dataset: str, config: str | None, split: str | None, reading: Reading) -> Iterator[Row]:
    """`datasets` finds the files. They are read here, uncached, since its readers would retype the values."""
    import datasets

    try:
        with explaining_hub_errors(dataset, "dataset"):
            builder = datasets.load_dataset_builder(dataset, config)
    except (OSError, ValueError) as error:
        raise InputError(
            f"no such file, and it could not be read as a Hub dataset ({error}). "
            "Check the id and your login; a config is written org/name:config:split."
        ) from None
    splits = {str(name): files for name, files in builder.config.data_files.items()}
    split = split or (next(iter(splits)) if len(splits) == 1 else "train")
    if split not in splits:
        raise InputError(
            f"its splits are {', '.join(splits)}. Name one, as in {dataset}:{next(iter(splits))}."
        )
    files = _without_output(map(str, splits[split]), Path(dataset), reading)
    if reading.everything and len(splits) > 1:
        logger.warning("Only the split %s of the dataset's %d is read.", split, len(splits))
    if builder.name in _OWN_READERS and all(Path(file).suffix.lower() in SUFFIXES for file in files):
        return _many_files(files, reading._replace(card=builder.config))
    return _rows(builder.as_streaming_dataset(split), reading)
