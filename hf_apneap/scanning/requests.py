"""Request lists: people and values with no context."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from hf_apneap.data import cells
from hf_apneap.data.columns import Columns, describe_columns, fold_name, is_blank
from hf_apneap.data.rows import BadRow, Row
from hf_apneap.data.sources import read_source
from hf_apneap.kinds import KINDS
from hf_apneap.kinds.kind import Kind
from hf_apneap.kinds.labels import kind_of

# Columns of a list that has one row for each person, such as `name,phone,email`.
_VALUE_COLUMNS = {
    fold_name(name + ending)
    for name in """phone telephone tel mobile cell fax email mail address ssn passport iban card creditcard
    account ip dob dateofbirth birthdate age condition diagnosis postcode""".split()
    for ending in ("", "number", "no", "address", "1", "2")
}
_TICKET = re.compile(r"[A-Za-z]{0,6}[-_#]?(?:20\d\d-)?\d{1,6}")


@dataclass(frozen=True)
class Request:
    """A value to look for. `label` names it in reports, by row and ticket number."""

    value: str = field(repr=False)
    kind: str
    subject: str | None = field(repr=False)
    row: int
    label: str

    @property
    def traits(self) -> Kind:
        return KINDS[self.kind]


def load_requests(
    source: Any,
    *,
    columns: Mapping[str, str] | None = None,
    skip_bad: bool = False,
    encoding: str | None = None,
) -> list[Request]:
    """Read rows of `name, type, value`, rows of `name, phone, email, ...`, or one value a line."""
    finder = Columns(["secret", "kind", "subject", "request_id"], columns)
    finder.names |= _VALUE_COLUMNS
    return list(
        read_source(
            source,
            finder,
            lambda row: _read(row, finder),
            what="requests",
            skip_bad=skip_bad,
            encoding=encoding,
        )
    )


def _read(row: Row, finder: Columns) -> list[Request]:
    mapping = row.value if isinstance(row.value, Mapping) else {"value": row.value}
    picked = finder.pick(mapping)
    marked = [(cell, str(name)) for name, cell in mapping.items() if fold_name(name) in _VALUE_COLUMNS]
    if "secret" in picked:
        listed = picked["secret"] if isinstance(picked["secret"], list) else [picked["secret"]]
        marked = [(cell, str(picked.get("kind", ""))) for cell in listed] + marked
    values: dict[str, str] = {}
    for cell, label in marked:
        if is_blank(cell):
            continue
        problem = cells.damage(cell)
        # A date is matched in any spelling, so it has lost nothing.
        if problem and problem != cells.MADE_A_DATE:
            raise BadRow(problem)
        value = cells.read_value(cell)
        if not any(character.isalnum() for character in value):
            raise BadRow("the value has no letter or digit; fill it in or empty the cell")
        kind = kind_of(value, label)
        values.setdefault(value, kind_of(value) if kind == "other" else kind)
    if not values:
        raise BadRow(
            f"it has no value to look for (columns found: {describe_columns(mapping, surely_header=True)}); "
            "put it, or the name itself, in a column called value, or use --columns secret=NAME"
        )
    subject = cells.read_text(picked["subject"], "the name").strip() if "subject" in picked else None
    ticket = str(picked.get("request_id", "")).strip()
    shown = _TICKET.fullmatch(ticket) and not any(value in ticket for value in values)
    label = f"row {row.number} ({ticket})" if shown else f"row {row.number}"
    return [Request(value, kind, subject, row.number, label) for value, kind in values.items()]
