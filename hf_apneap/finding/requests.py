"""Request lists: people and values with no context."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from hf_apneap.data import cells
from hf_apneap.data.columns import Columns, describe_columns, fold_name, is_blank
from hf_apneap.data.corpus import other_strings
from hf_apneap.data.rows import BadRow, Row
from hf_apneap.data.sources import read_source
from hf_apneap.finding.kinds import KINDS
from hf_apneap.finding.kinds.detection import detect
from hf_apneap.finding.kinds.kind import Kind
from hf_apneap.finding.kinds.labels import kind_of, labelled_kind
from hf_apneap.finding.kinds.text import bare_text, words
from hf_apneap.finding.lexicon import is_given_name

# Words in the name of a column of values, such as `Mobile Phone` or `Work Email 2`. The first to fit counts.
_VALUE_WORDS = {
    word: kind
    for kind, words in {
        "email": "email emails mail",
        "ip": "ip",
        "phone": "phone phones telephone tel telefon mobile cell fax handy landline",
        "card": "card creditcard",
        "date": "dob birth birthday birthdate dateofbirth born",
        "order": "order booking invoice",
        "id": "ssn passport iban account username login plate customerid userid memberid customer member",
        "place": "address street postcode zip",
        "age": "age",
        "condition": "condition diagnosis",
    }.items()
    for word in words.split()
}
_ABOUT_A_VALUE = {"type", "status", "verified", "confirmed", "consent", "opt", "optin", "preference", "sent"}
# Words in the name of a column about the request itself, or of one that can find nobody.
_ADMINISTRATIVE = set(
    """date time timestamp received submitted created updated due deadline closed request reason right source
    channel owner assignee handler priority regulation law country region state city town language locale
    title salutation note notes comment comments remarks message description
    details id ref reference""".split()
)
_NAME_PARTS = (
    re.compile(r"(?:first|given|fore|christian)names?|first|vorname|prénom|nombre"),
    re.compile(r"middle(?:names?|initial)"),
    re.compile(r"(?:last|family|sur)name|last|nachname|nom|apellidos?"),
)
_OTHER_NAME = re.compile(
    r"(?:former|previous|maiden|other|nick|customer|requester|requestor|your)names?|alias(?:es)?"
)
_SEVERAL = re.compile(r"\s*(?:[;|\n]|\s/\s)\s*")
_TICKET = re.compile(
    r"(?P<letters>[A-Z]{1,4}|(?i:req|ticket|case|dsar|gdpr))?[-_#]?(?:20\d\d-)?(?P<number>\d{1,6})"
)


@dataclass(frozen=True)
class Request:
    """A name or a value to look for. `label` names it in reports, by row and ticket number.

    It `is_partial` if a cell of its row could not be used.
    """

    value: str = field(repr=False)
    kind: str
    subject: str | None = field(repr=False)
    row: int
    label: str
    ticket: str | None = field(default=None, repr=False)
    is_partial: bool = False

    @property
    def traits(self) -> Kind:
        return KINDS[self.kind]


class Requests:
    """A source's requests, read once, with what could not be used of it. `skipped` numbers its bad rows."""

    def __init__(self, source: Any, **options: Any) -> None:
        self.unread, self.skipped = Counter[str](), list[int]()
        self.listed = load_requests(source, unread=self.unread, skipped=self.skipped, **options)


def load_requests(
    source: Any,
    *,
    columns: Mapping[str, str] | None = None,
    skip_bad: bool = False,
    encoding: str | None = None,
    region: str = "US",
    unread: Counter[str] | None = None,
    skipped: list[int] | None = None,
) -> list[Request]:
    """Read rows of `name, type, value`, rows of `name, phone, email, ...`, or one name or value a line.

    Every sheet is read, and a name may be in two columns. In any other column, what the detectors find is a
    request too. A cell in which they find nothing is counted in `unread`, unless its column is one such as
    a date or a status.
    """
    finder = Columns(["secret", "kind", "subject", "request_id"], columns)
    roles, passed_over = set(finder.names), Counter[str]() if unread is None else unread
    finder.names |= {"firstname", "lastname", "surname", "givenname", "familyname", "vorname", "nachname"}
    finder.names |= {
        start + word + end
        for word in _VALUE_WORDS
        for start in ("", "work", "home", "mobile", "personal")
        for end in ("", "number", "no", "address", "1", "2")
    }
    headless = defaultdict[tuple[int | None, ...], Counter[str]](Counter)

    def convert(row: Row) -> list[Request]:
        """Cells under no header count as unread, unless a header follows and shows them to be a title."""
        if isinstance(row.value, Mapping) and all(isinstance(name, int) for name in row.value):
            return _read(row, finder, roles, region, headless[row.file, row.sheet])
        headless.pop((row.file, row.sheet), None)
        return _read(row, finder, roles, region, passed_over)

    options: dict[str, Any] = {"skip_bad": skip_bad, "encoding": encoding, "skipped": skipped}
    requests = list(read_source(source, finder, convert, what="requests", unread=passed_over, **options))
    passed_over.update(sum(headless.values(), Counter[str]()))
    return requests


def _read(row: Row, finder: Columns, roles: set[str], region: str, unread: Counter[str]) -> list[Request]:
    mapping = row.value if isinstance(row.value, Mapping) else {"value": row.value}
    # A repeated column of values is no clash, since each is read.
    picked = finder.pick({name: cell for name, cell in mapping.items() if fold_name(name) in roles})
    values: dict[str, str] = {}
    parts, is_partial = dict[int, str](), False
    for place, (name, cell) in enumerate(mapping.items(), 1):
        role = next(
            (role for role, item in picked.items() if item is cell and fold_name(name) in roles), None
        )
        label = str(picked.get("kind", "")) if role == "secret" else _column_kind(name)
        if is_blank(cell) or role in ("kind", "subject", "request_id"):
            continue
        if (
            part := next((at for at, p in enumerate(_NAME_PARTS) if p.fullmatch(fold_name(name))), None)
        ) is not None:
            parts[part] = cells.read_value(cell)
            continue
        if label is not None:
            for item in cell if isinstance(cell, list) else [cell]:
                values |= {value: kind for value, kind in _values(item, label, region) if value not in values}
            continue
        texts = list(other_strings({name: cell}, (), unread))
        found = {text[start:end]: kind for text in texts for start, end, kind in detect(text, region=region)}
        values = found | values
        if texts and not found and _words_of(name).isdisjoint(_ADMINISTRATIVE | _ABOUT_A_VALUE):
            is_partial = True
            unread[f"cell(s) of the requests' column {place}, which names no kind of value"] += 1
    subject = cells.read_text(picked["subject"], "the name").strip() if "subject" in picked else ""
    whole = " ".join(parts[at] for at in sorted(parts))
    if whole and not set(words(whole)) <= set(words(subject)):
        subject = (
            whole if set(words(subject)) <= set(words(whole)) or len(parts) > 1 else f"{subject} {whole}"
        )
    if any(map(str.isalpha, subject)):
        values = {subject: "name"} | values
    if not values and not all(isinstance(name, int) for name in mapping):  # numbered cells have no header
        raise BadRow(
            f"it has no name or value to look for (columns found: {describe_columns(mapping)}); "
            "call its column name or value, or use --columns subject=NAME secret=NAME"
        )
    ticket = str(picked.get("request_id", "")).strip()
    label = f"sheet {row.sheet}, " * bool(row.sheet) + f"row {row.number}"
    name = subject or next((value for value, kind in values.items() if kind == "name"), "")
    if _may_be_shown(ticket, name, values):
        label += f" ({ticket})"
    return [
        Request(value, kind, subject or None, row.number, label, ticket or None, is_partial)
        for value, kind in values.items()
    ]


@lru_cache(maxsize=1024)
def _column_kind(name: Any) -> str | None:
    if _OTHER_NAME.fullmatch(fold_name(name)):
        return "name"
    parts = _words_of(name)
    parts.add(re.sub(r"(?:number|no|address|\d)$", "", fold_name(name)))
    kinds = (kind for word, kind in _VALUE_WORDS.items() if word in parts)
    return None if parts & _ABOUT_A_VALUE else next(kinds, None)


def _words_of(name: Any) -> set[str]:
    return set(words(re.sub("(?<=[a-z])(?=[A-Z])", " ", str(name))))


def _values(cell: Any, label: str, region: str) -> Iterator[tuple[str, str]]:
    """A cell's values with their kinds. An address, a password or a sentence is never cut up."""
    if is_blank(cell):
        return
    # A date is matched in any spelling, so it has lost nothing.
    if (problem := cells.damage(cell)) and problem != cells.MADE_A_DATE:
        raise BadRow(problem)
    whole = cells.read_value(cell)
    if not any(character.isalnum() for character in whole):
        raise BadRow("the value has no letter or digit; fill it in or empty the cell")
    parts, kind = [whole], labelled_kind(label)
    if kind not in ("place", "key", "other"):
        parts = _SEVERAL.split(whole)
        if kind not in ("name", "date"):
            parts = [piece for part in parts for piece in _listed(part, region)]
        if not kind and any(kind_of(part) == "other" for part in parts):
            parts = [whole]
    for value in parts:
        if any(character.isalnum() for character in value):
            yield value, _kind(value, label)


def _kind(value: str, label: str) -> str:
    """A bare "Quill, Mira" is a name, and so are words without capitals that begin with a given name."""
    kind = kind_of(value) if (labelled := kind_of(value, label)) == "other" else labelled
    turned = value.replace(",", " ", 1)
    is_a_name = KINDS["name"].resembles(turned.title() if is_given_name(turned.split()[0]) else turned)
    return "name" if kind == "other" and not label and is_a_name else kind


def _listed(text: str, region: str) -> list[str]:
    """Values between commas or after "or", and those with a note such as "(work)" beside them."""
    values = []
    for part in re.split(r"\s*,\s*(?!\d{4}$)|\s+(?:or|and|&)\s+", text):
        found = [part[span.start : span.end] for span in detect(part, region=region)]
        rest = sum(map(str.isdecimal, part)) - sum(map(str.isdecimal, "".join(found)))
        values += found if found and not rest else [part, *(found if len(found) > 1 else ())]
    return values


def _may_be_shown(ticket: str, subject: str, values: Collection[str]) -> bool:
    """Not if it could be somebody's name, initials or number."""
    if not (match := _TICKET.fullmatch(ticket)):
        return False
    letters, number, name = (match["letters"] or "").lower(), match["number"], words(subject)
    personal = len(letters) > 1 and letters in [*name, "".join(word[0] for word in name)]
    return not personal and not any(
        bare_text(value) in bare_text(ticket) or (len(number) > 3 and number in bare_text(value))
        for value in values
    )
