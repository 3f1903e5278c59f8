"""Replacing stretches of a text, and moving the offsets that a row keeps into it."""

import json
import re
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import accumulate
from typing import Any, NamedTuple

from hf_apneap.data.columns import ROLES, TEXT_ROLES, Columns, fold_name
from hf_apneap.data.jsonrows import parse_embedded
from hf_apneap.data.rows import BadRow
from hf_apneap.data.turns import conversations

_OFFSET = re.compile(r"(?:answer|char)?(?:start|begin|end|stop)(?:position|offset|char|idx|index)?")
_SPAN_COLUMNS = {*map(fold_name, ROLES["spans"].split()), "label", "labels", "answers", "annotations"}


class Edit(NamedTuple):
    start: int
    end: int
    new: str


def applied(text: str, edits: Sequence[Edit]) -> str:
    """The edits are in order, and do not overlap."""
    ends = [0, *(edit.end for edit in edits)]
    return (
        "".join(text[at : edit.start] + edit.new for at, edit in zip(ends, edits, strict=False))
        + text[ends[-1] :]
    )


def with_moved_offsets(old: Any, new: Any, edits: Mapping[str, Sequence[Edit]]) -> Any:
    """Gives the `new` row with its spans where their words now stand. `edits` are keyed by the old texts."""
    if not isinstance(old, Mapping) or not (own := edits.get(_marked_text(old))):
        return new
    shifts, ends = [0, *accumulate(len(e.new) - (e.end - e.start) for e in own)], [edit.end for edit in own]

    def move(at: int) -> int:
        before = bisect_right(ends, at)
        is_inside = before < len(own) and own[before].start < at
        return shifts[before] + (min(at, own[before].start + len(own[before].new)) if is_inside else at)

    # The old cells are moved, since an offset may look like one of the row's values.
    return {
        key: _moved(old.get(key, cell), cell, move, is_an_offset=bool(_OFFSET.fullmatch(fold_name(key))))
        if fold_name(key) in _SPAN_COLUMNS or _OFFSET.fullmatch(fold_name(key))
        else cell
        for key, cell in new.items()
    }


def _marked_text(row: Mapping[Any, Any]) -> str:
    picked = Columns([*TEXT_ROLES, "message_index"]).pick(row)
    if isinstance(picked.get("text"), str):
        return picked["text"]
    turns, index = next(conversations(picked.get("messages"), True), []), str(picked.get("message_index", 0))
    return turns[int(index)].content if index.isdecimal() and int(index) < len(turns) else ""


def _moved(old: Any, new: Any, move: Callable[[int], int], *, is_an_offset: bool = False) -> Any:
    old = old.tolist() if hasattr(old, "tolist") else old
    if is_an_offset and isinstance(old, int | str) and str(old).isdecimal():
        return type(old)(move(int(old)))
    if isinstance(old, str) and old.lstrip().startswith(("[", "{")):
        with suppress(BadRow):
            spans = _moved(parse_embedded(old, ""), parse_embedded(new, ""), move)
            return (
                repr(spans)
                if re.match(r"[\[{(\s\d,]*'", old)
                else json.dumps(spans, ensure_ascii=False, default=float)
            )
    if isinstance(old, Mapping) and len(old) == len(new):
        pairs = zip(old.values(), new.items(), strict=True)
        return {
            key: _moved(was, now, move, is_an_offset=bool(_OFFSET.fullmatch(fold_name(key))))
            for was, (key, now) in pairs
        }
    if isinstance(old, list | tuple) and len(old) == len(new):
        is_a_span = (
            len(old) in (2, 3) and all(type(at) is int for at in old[:2]) and not isinstance(old[-1], float)
        )
        is_a_span = is_a_span and (len(old) == 2 or isinstance(old[2], str))
        return type(new)(
            _moved(was, now, move, is_an_offset=is_an_offset or (is_a_span and at < 2))
            for at, (was, now) in enumerate(zip(old, new, strict=True))
        )
    return new
