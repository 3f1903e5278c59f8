"""What a column is for, whatever it is called."""

import logging
import re
import unicodedata
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from hf_apneap.data.rows import BadRow
from hf_apneap.errors import InputError

logger = logging.getLogger(__name__)

# Each role with the names that it goes by, the likeliest first.
ROLES = {
    "text": "text source_text generated_text full_text unmasked_text content body document sentence context",
    "messages": "messages conversations conversation",
    "prompt": "prompt",
    "completion": "completion",
    "prefix": "prefix",
    "suffix": "suffix",
    "secret": "secret secrets value entity_value",
    "spans": "spans privacy_mask pii_spans entities analyzer_results recognizer_results span_labels",
    "start": "start start_position",
    "end": "end end_position",
    "message_index": "message_index",
    "kind": "kind type entity_type label category",
    "subject": "subject name full_name person data_subject",
    "request_id": "request_id request ticket",
}
# What else a prompt, its reply and the system prompt are called, where a row's shape shows that they are.
PROMPTS = "prompt instruction question query problem user usermessage human input inputs".split()
REPLIES = "completion response answer output reply assistant assistantmessage solution target targets".split()
SYSTEMS = "system systemprompt systemmessage systeminstruction".split()
LOG_NAMES = {"prompt": " ".join(PROMPTS), "completion": " ".join(REPLIES), "system": " ".join(SYSTEMS)}
TEXT_ROLES = ("text", "messages", "prompt", "completion", "prefix")
_SPAN_LIST = re.compile(r"""\[\s*[\[(]\s*[\d'"]+\s*,\s*[\d'"]+\s*,\s*["']""")
_COMMON_NAMES = (
    "id question answer input output instruction response title date language source notes message reply "
    "comment description summary subject user customer query chosen rejected system raw clean original "
    "email phone address status url meta metadata data row index leaked"
)


@lru_cache(maxsize=1024)
def fold_name(name: Any) -> str:
    """`Source Text`, `source-text` and `sourceText` are one name."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", str(name)))).casefold()


COMMON_NAMES = set(map(fold_name, " ".join([_COMMON_NAMES, *ROLES.values()]).split()))


class Columns:
    """Finds each role's column in a row. `mapping` is the user's own, from role to column name."""

    def __init__(
        self, roles: Iterable[str], mapping: Mapping[str, str] | None = None, *, log: bool = False
    ) -> None:
        mapping, known = mapping or {}, ROLES | (LOG_NAMES if log else {})
        if not isinstance(mapping, Mapping) or not set(mapping) <= set(known):
            raise InputError(
                f"columns maps a role to your column's name, as in text=body. Roles: {', '.join(ROLES)}."
            )
        self._mapped = {role: fold_name(mapping[role]) for role in roles if role in mapping}
        taken = {fold_name(name) for name in mapping.values()}
        self._names = {role: [self._mapped[role]] if role in self._mapped else [] for role in roles}
        for role, names in self._names.items():
            names += [fold_name(name) for name in known[role].split() if fold_name(name) not in taken]
        self.names = {name for names in self._names.values() for name in names}
        self._unseen = dict(self._mapped)

    def pick(self, row: Mapping[Any, Any]) -> dict[str, Any]:
        """The row's filled cells, by role."""
        cells = {}
        for key, cell in row.items():
            if (name := fold_name(key)) in self.names:
                if name in cells:
                    raise BadRow(f"two columns are called {name}; rename one")
                cells[name] = cell
        picked = {}
        for role, names in self._names.items():
            if self._mapped.get(role) in cells:
                self._unseen.pop(role, None)
                names = names[:1]
            for name in names:
                if not is_blank(cells.get(name)):
                    picked[role] = cells[name]
                    break
        # doccano calls its spans what other tools call a kind.
        labels = (cell for key, cell in row.items() if fold_name(key) in ("label", "labels"))
        spans = next((cell for cell in labels if _SPAN_LIST.match(str(cell))), None)
        if spans is not None and "spans" in self._names and "spans" not in picked:
            return {role: cell for role, cell in picked.items() if cell is not spans} | {"spans": spans}
        return picked

    def has(self, row: Mapping[Any, Any], *roles: str) -> bool:
        """Whether the row has a column for any of the roles, filled or not."""
        return any(fold_name(key) in self._names[role] for key in row for role in roles)

    def warn_of_unused(self, label: str) -> None:
        # Not an error, as one mapping serves all the files of a command.
        for role in self._unseen:
            logger.warning(
                "%s lacks the column that was named for %s; the usual names were used.", label, role
            )


def is_blank(cell: Any) -> bool:
    if isinstance(cell, str):
        return not cell or cell.isspace()
    return cell is None or (isinstance(cell, float) and cell != cell)


def describe_columns(names: Iterable[Any]) -> str:
    """Column names for a message. Any that might be a person's, or data, are only counted."""
    names = [str(name).strip() for name in names if not is_blank(name)]
    shown = [
        n for n in names if fold_name(n) in COMMON_NAMES or {*re.split("[ _-]", n.lower())} <= COMMON_NAMES
    ][:20]
    hidden = len(names) - len(shown)
    return ", ".join(shown + [f"{hidden} not shown"] * (hidden > 0)) or "none"
