"""Reading one cell as a value, an offset or a list of spans."""

import datetime
import re
from collections.abc import Mapping
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

from hf_apneap.data.columns import fold_name, is_blank
from hf_apneap.data.jsonrows import parse_embedded
from hf_apneap.data.rows import BadRow
from hf_apneap.data.spans import trim

Messages = list[dict[str, str]]

MADE_A_NUMBER = "a spreadsheet turned the value into a number; save the column as text"
MADE_A_DATE = "a spreadsheet turned the value into a date; save the column as text"

_MANGLED = re.compile(r"[+-]?\d(?:[.,]\d+)?[Ee]\+\d+|\d{5,}\.0+")
_SPREADSHEET_ERROR = re.compile(r"#(?:NAME\?|VALUE!|REF!|NUM!|ERROR!|DIV/0!|N/A|##+)")
_SURROGATE = re.compile("[\ud800-\udfff]")
_SPAN_KEYS = {
    "start": ("start", "startposition", "startoffset", "beginoffset", "begin", "startchar"),
    "end": ("end", "endposition", "endoffset", "endchar"),
    "value": ("value", "entityvalue", "secret", "text", "word", "entity"),
    "label": ("label", "entitytype", "entitygroup", "kind", "type", "types", "labels"),
}


class Mark(NamedTuple):
    """A secret as a row marks it: by value, by offsets, or by both."""

    value: Any = None
    start: int | None = None
    end: int | None = None
    label: str | None = None


def read_text(cell: Any, what: str = "the text") -> str:
    if isinstance(cell, Real | Decimal) and not isinstance(cell, bool):
        return str(cell)
    if not isinstance(cell, str):
        raise BadRow(f"{what} is a {type(cell).__name__}; it must be a string")
    # Half of an emoji, left by a tool that cut a string, would stop the tokenizer.
    return cell if cell.isascii() else _SURROGATE.sub("\ufffd", cell)


def read_value(cell: Any) -> str:
    """A secret as a string, whatever type the source gave it."""
    if isinstance(cell, datetime.date):
        return cell.isoformat().removesuffix("T00:00:00")
    value = read_text(int(cell) if isinstance(cell, float) and cell.is_integer() else cell, "the value")
    value = value[slice(*trim(value, 0, len(value)))]
    # The two ways of telling a spreadsheet to keep digits as text.
    if kept := re.fullmatch(r'="(.+)"|\'([+\d(][\d ().+-]*)', value):
        return kept[1] or kept[2]
    if not value:
        raise BadRow("the value is empty; fill it in")
    return value


def damage(cell: Any) -> str | None:
    """How the cell was evidently changed on its way here, if it was."""
    if isinstance(cell, datetime.date):
        return MADE_A_DATE
    if isinstance(cell, str) and _SPREADSHEET_ERROR.fullmatch(cell.strip()):
        return "a spreadsheet replaced the value with an error code; save the column as text"
    if isinstance(cell, str | Decimal):
        return MADE_A_NUMBER if _MANGLED.fullmatch(str(cell).strip()) else None
    # Spreadsheets keep 15 digits.
    return MADE_A_NUMBER if isinstance(cell, int | float) and not 0 <= cell < 10**15 else None


def read_offset(cell: Any) -> int | None:
    if is_blank(cell):
        return None
    if whole := re.fullmatch(r"(-?\d{1,12})(?:[.,]0+)?", str(cell).strip()):
        return int(whole[1])
    raise BadRow("an offset is not a whole number; correct it")


def read_list(cell: Any, what: str) -> Any:
    """A nested cell as plain lists and mappings. `datasets` may give a list of objects by column."""
    cell = parse_embedded(cell, what) if isinstance(cell, str) else cell
    cell = cell.tolist() if hasattr(cell, "tolist") else cell
    if isinstance(cell, Mapping) and cell and all(isinstance(column, list) for column in cell.values()):
        if len({len(column) for column in cell.values()}) > 1:
            raise BadRow(f"{what} have lists of unequal lengths; give one object for each")
        return [dict(zip(cell, item, strict=True)) for item in zip(*cell.values(), strict=True)]
    return cell


def read_marks(cell: Any) -> list[Mark]:
    """A list of spans as ai4privacy, Presidio, Gretel, Nemotron-PII or spaCy writes it."""
    spans = read_list(cell, "the spans")
    if isinstance(spans, Mapping):
        if {fold_name(key) for key in spans} & {*_SPAN_KEYS["start"], *_SPAN_KEYS["value"]}:
            return [_read_mark(spans)]
        return [Mark(value, label=str(label)) for label, value in spans.items() if not is_blank(value)]
    if not isinstance(spans, list | tuple):
        raise BadRow("the spans must be a list")
    # "O" is the label of the stretches between secrets.
    return [mark for mark in map(_read_mark, spans) if mark.label != "O"]


def _read_mark(span: Any) -> Mark:
    if hasattr(span, "to_dict"):  # Presidio's RecognizerResult.
        span = span.to_dict()
    if isinstance(span, list | tuple) and len(span) in (2, 3):
        span = dict(zip(("start", "end", "label"), span, strict=False))
    if not isinstance(span, Mapping):
        return Mark(span)
    cells = {fold_name(key): cell for key, cell in span.items() if not is_blank(cell)}
    found = {
        part: next((cells[key] for key in keys if key in cells), None) for part, keys in _SPAN_KEYS.items()
    }
    label = found["label"]
    if isinstance(label, list | tuple):
        label = label[0] if label else None
    return Mark(found["value"], read_offset(found["start"]), read_offset(found["end"]), label and str(label))
