"""From a user's data to records and texts."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from hf_apneap.data.cells import Messages, read_value
from hf_apneap.data.columns import LOG_NAMES, ROLES, TEXT_ROLES, Columns
from hf_apneap.data.layouts import SEPARATOR, read_body, read_records
from hf_apneap.data.records import Record, Records
from hf_apneap.data.rows import Row, name_file, name_rows
from hf_apneap.data.sources import read_source

logger = logging.getLogger(__name__)


def load_records(
    source: Any,
    *,
    columns: Mapping[str, str] | None = None,
    skip_bad: bool = False,
    encoding: str | None = None,
    whole_reply: bool = False,
) -> Records:
    """Read secrets in their contexts.

    `source` is a file, a folder, a Hub id, a `Dataset`, a `DataFrame`, or dicts or records. `columns` maps a
    role to the name of its column, as in `{"text": "body"}`. All bad rows are reported in one `InputError`,
    unless `skip_bad` leaves them out with a warning; the list's `skipped` then has their numbers. `encoding`
    is that of text files; by default it is detected. With `whole_reply` the rows are a log's prompts and
    replies, and a reply that marks no secret is one itself.
    """
    finder = Columns(ROLES | (LOG_NAMES if whole_reply else {}), columns, log=whole_reply)
    notes: dict[tuple[int | None, str], list[int]] = defaultdict(list)

    def convert(row: Row) -> list[Record]:
        def note(words: str) -> None:
            notes[row.file, words].append(row.number)

        return read_records(row.value, row.number, finder, note, whole_reply=whole_reply)

    records = Records(skipped=source.skipped if isinstance(source, Records) else ())
    records += read_source(
        source, finder, convert, what="secrets", skip_bad=skip_bad, encoding=encoding, skipped=records.skipped
    )
    for (file, note), numbers in notes.items():
        logger.warning("In %s%s, %s.", name_file(file), name_rows(numbers), note)
    return records


def load_texts(
    source: Any,
    *,
    columns: Mapping[str, str] | None = None,
    skip_bad: bool = False,
    encoding: str | None = None,
) -> list[str | Messages]:
    """Read ordinary text from any source that `load_records` takes. A conversation stays as its messages."""
    finder = Columns([*TEXT_ROLES, "secret", "suffix"], columns)

    def convert(row: Row) -> list[str | Messages]:
        body = read_body(row.value, finder)
        return [body] if body else []

    return list(read_source(source, finder, convert, what="text", skip_bad=skip_bad, encoding=encoding))


def load_keep(
    source: Any,
    *,
    columns: Mapping[str, str] | None = None,
    skip_bad: bool = False,
    encoding: str | None = None,
) -> tuple[Records, list[str]]:
    """What must survive: records, and the values and names that stand alone on a line."""
    finder = Columns(ROLES, columns)

    def convert(row: Row) -> Sequence[Record | str]:
        if isinstance(row.value, str) and SEPARATOR not in row.value:
            return [read_value(row.value)]
        return read_records(row.value, row.number, finder, logger.debug)

    records, values = Records(skipped=source.skipped if isinstance(source, Records) else ()), list[str]()
    for item in read_source(
        source, finder, convert, what="values", skip_bad=skip_bad, encoding=encoding, skipped=records.skipped
    ):
        if isinstance(item, Record):
            records.append(item)
        else:
            values.append(item)
    return records, values
