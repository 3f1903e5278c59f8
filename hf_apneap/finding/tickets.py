"""What was found for each request, and the statement that can be sent. None of it is personal data."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from hf_apneap.data.rows import name_file, name_rows

Place = tuple[int | None, int]  # a row's file and number

# The form of any other value does not show what it is: a number may be an account's, or a salary.
_CALLED = {
    "phone": "phone number",
    "email": "email address",
    "place": "address",
    "name": "name",
    "card": "card number",
    "ip": "IP address",
    "age": "age",
    "condition": "health information",
}
CLEANED = (
    "In the copy that future training uses, we have dropped the records about you, and replaced those "
    "details elsewhere. That does not change the original data, or a model that was trained earlier."
)
_MAY_MISS = "A search can miss a record that spells your details wrongly, or does not hold them."
_SHOWN_ROWS = 20


@dataclass
class Ticket:
    """`labels` name its rows of the list. `doubts` say why two people may have the name."""

    labels: list[str] = field(default_factory=list)
    asked: list[str] = field(default_factory=list)
    found: list[str] = field(default_factory=list)
    places: set[Place] = field(default_factory=set)
    doubts: list[str] = field(default_factory=list)
    is_kept: bool = False
    is_unread: bool = False  # a cell of its request could not be used

    def describe(self) -> list[str]:
        where = f"found in {name_places(self.places)} of" if self.places else "not found in"
        lines = [f"Request in {', '.join(self.labels)}: {where} the corpus."]
        if self.doubts:
            lines.append(
                f"  Two people may share this name: {', and '.join(self.doubts)}. All those rows are "
                "included. Check them before you send the statement."
            )
        if self.is_kept:
            lines.append("  Some of it is on the keep list. The request wins; take it off that list.")
        return lines

    def statement(self, *sentences: str) -> str:
        return statement_line(*sentences, is_unread=self.is_unread)

    def searched(self, *, whole: bool) -> str:
        """How a statement opens. `whole` says that all of the corpus was read."""
        count, found = len(self.places), sorted(self.found, key=lambda kind: kind != "name")
        result = f"your {in_words(found)} in {count:,} record{'s' * (count > 1)}" if count else "nothing"
        opening = f"We searched our language model's training data for your {in_words(self.asked)}"
        limit = _MAY_MISS if whole else "Part of the data could not be read, so this result is not final."
        return f"{opening}, and found {result}. {limit}"


def statement_line(*sentences: str, is_unread: bool = False) -> str:
    if is_unread:
        return "  No statement: one of its cells was not used. Rename that column, as to phone, or delete it."
    return f'  Statement: "{" ".join(filter(None, sentences))}"'


def in_words(kinds: Iterable[str]) -> str:
    """As in "name, phone number and other details"."""
    known = dict.fromkeys(map(_CALLED.get, kinds))
    parts = [words for words in known if words]
    if None in known:
        parts.append("other details" if parts else "details")
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


def name_places(places: Iterable[Place]) -> str:
    ordered, files = sorted(places, key=lambda place: (place[0] or 0, place[1])), defaultdict(list)
    for file, row in ordered[:_SHOWN_ROWS]:
        files[file].append(row)
    shown = ", ".join(f"{name_file(file)}{name_rows(rows)}" for file, rows in files.items())
    return shown if len(ordered) <= _SHOWN_ROWS else f"{shown} and {len(ordered) - _SHOWN_ROWS:,} more"
