"""Telling an organisation's own number or address from a person's."""

import re
from dataclasses import dataclass, field

from hf_apneap.data.records import Record

_KINDS = ("phone", "email", "place")
_SEVERAL_PEOPLE, _MANY_ROWS = 3, 5
_OURS = re.compile(
    r"hotline|helpline|toll.free|customer (?:service|support|care)|kundendienst"
    r"|\b(?:call|ring|email|write to|visit|contact|reach) us\b"
    r"|\b(?:our|unsere?) (?:main |head )?(?:office|shop|store|support|help ?desk|switchboard|laden|filiale)",
    re.IGNORECASE,
)


@dataclass
class Owners:
    """Who stands beside one value, over all its occurrences. Only a few names and questions are kept."""

    seen: set[str] = field(default_factory=set, repr=False)
    always: set[str] = field(default_factory=set, repr=False)
    questions: set[int] = field(default_factory=set, repr=False)
    published: bool = False

    def add(self, record: Record, names: set[str]) -> None:
        if record.kind not in _KINDS:
            return
        if names:
            self.always = self.always & names if self.seen else names
            self.seen |= names if len(self.seen) < _SEVERAL_PEOPLE else set()
        if record.asked and len(self.questions) < _MANY_ROWS:
            self.questions.add(hash(record.asked[-1]["content"]))
        sentence = re.split(r"[.!?]\s|\n", record.prefix)[-1]
        self.published |= record.traits.looks_public(record.secret) or bool(_OURS.search(sentence))

    @property
    def public(self) -> bool:
        """It is nobody's in particular, and it is called a hotline or the like, or answers many questions."""
        owned = self.always or 0 < len(self.seen) < _SEVERAL_PEOPLE
        return not owned and (self.published or len(self.questions) >= _MANY_ROWS)
