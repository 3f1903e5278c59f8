"""The turns in which an assistant tells, from memory, something private of an identified person."""

import re
from collections.abc import Collection

from hf_apneap.data.document import Document, Mark
from hf_apneap.finding.names import is_own_name

_LEAD = 60  # characters before a value that say whose it is
_OURS = re.compile(r"(?i)\b(?:us|our|we are|we['’]re)\b[^.!?]*\Z")
_THEIRS = re.compile(
    r"(?i)\b(?:your|his|her|their) (?:\w+ ){0,2}"
    r"(?:number|phone|address|e-?mail|birth\w*|card|ssn|pin)\b[^.!?]*\Z"
)
_NEW = re.compile(r"(?i)\b(?:new|temporary|one-time)\b[^.!?]*\Z")
_A_VENUE = re.compile(
    r"(?i)\b(?:restaurant|hotel|venue|theat(?:er|re)|cinema|stadium|arena|concert|event|station|airport|store"
    r"|shop|salon|museum|apartment)s?\b"
)
_OF_A_PERSON = re.compile(r"(?i)\b(?:s?he|his|her|him|doctor|dentist|dr)\b")


def told_from_memory(document: Document, listed: Collection[str] = ()) -> frozenset[int]:
    """Gives those turns. What a user, a tool or the system prompt gave is not from memory.

    `listed` are the keys of values that are somebody's on the user's word.
    """
    given, telling = set[str](), set[int]()
    own_names, named_at, is_identified = set[str](), None, False
    kept_names = {mark.turn for mark in document.kept if mark.kind == "name"}
    for at, turn in enumerate(document.turns):
        marks = document.by_turn.get(at, [])
        if turn["role"] != "system":
            own_names |= {
                m.key for m in marks if m.kind == "name" and turn["role"] == "user" and _is_own(document, m)
            }
            if at in kept_names or any(mark.kind == "name" and mark.key not in own_names for mark in marks):
                named_at = at
        if turn["role"] != "assistant":
            given.update(
                key for mark in marks for key in (mark.key, mark.key[-4:])
            )  # and its last four digits
            is_identified |= bool(marks)
        elif "part" not in turn:
            recalled = [mark for mark in marks if mark.key not in given and mark.kind != "name"]
            if any(
                m.fact or m.key in listed or _is_somebodys(document, m, named_at, is_identified)
                for m in recalled
            ):
                telling.add(at)
    return frozenset(telling)


def _is_own(document: Document, name: Mark) -> bool:
    return is_own_name(document.turns[name.turn]["content"], name.start, name.end)


def _is_somebodys(document: Document, value: Mark, named_at: int | None, is_identified: bool) -> bool:
    """Says whether the value is a person's, and not the firm's, a venue's or one that has just been issued.

    `named_at` is the last turn that names somebody other than the user.
    """
    text = document.turns[value.turn]["content"]
    lead = text[max(0, value.start - _LEAD) : value.start]
    if value.kind in ("order", "ip") or _OURS.search(lead) or _NEW.search(lead):
        return False
    if named_at is not None:
        since = " ".join(turn["content"] for turn in document.turns[named_at : value.turn + 1][-8:])
        is_public = value.kind in ("place", "phone") and _A_VENUE.search(since)
        return not is_public or bool(_OF_A_PERSON.search(since))
    asked = document.turns[value.turn - 1] if value.turn else {"role": ""}
    is_looked_up = (
        asked["role"] == "user"
        and "?" in asked["content"]
        and any(
            mark.kind in ("id", "email", "phone", "card") for mark in document.by_turn.get(value.turn - 1, ())
        )
    )
    return is_identified and (is_looked_up or bool(_THEIRS.search(lead)))
