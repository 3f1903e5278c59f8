"""Which kind a value is: by another tool's label if that is a known one, and otherwise by its form."""

import re

from hf_apneap.finding.kinds import KINDS
from hf_apneap.finding.kinds.detection import detect

_ALIASES = {alias: kind.name for kind in KINDS.values() for alias in [kind.name, *kind.labels.split()]}


def labelled_kind(label: str) -> str | None:
    """The kind that a label such as `TELEPHONENUM`, `B-PER` or `GIVENNAME1` names, if it is a known one."""
    folded = re.sub(r"^(?:[bielsu]-(?!mail))?(?:private_)?|[\W_]", "", label.lower()).rstrip("0123456789")
    return _ALIASES.get(folded) or _ALIASES.get(re.sub(r"(numbers?|num|no)$", "", folded))


def kind_of(value: str, label: str | None = None) -> str:
    if label and (known := labelled_kind(label)):
        return known
    value = value.strip()
    detected = [span.kind for span in detect(value) if (span.start, span.end) == (0, len(value))]
    # Under an unknown label, capitals are as likely a company or a job title as a person's name.
    alike = [name for name, kind in KINDS.items() if kind.resembles(value) and not (label and kind.worded)]
    # A date is digits with separators, which some region would dial.
    return "date" if "date" in alike else next(iter(detected + alike), "other")
