"""Where a marked text's turns and marks stand among its tokens."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from itertools import accumulate
from os.path import commonprefix

from hf_apneap.data.document import Document, Mark
from hf_apneap.modeling.tokens import Encoder, Unscorable

_END = "\ue000"  # a private-use character, which templates leave alone


@dataclass(frozen=True, repr=False)
class Placed:
    """`turns` has the tokens of each turn that the model writes, with the one that ends it, and `openings`
    the first token of each such turn's words. A mark that the chat template drops has no tokens."""

    ids: list[int]
    turns: dict[int, range]
    openings: dict[int, int]
    marks: dict[Mark, range]
    doubtful: set[int]


def place(encoder: Encoder, found: Document) -> Placed:
    """Raises `Unscorable` if the chat template refuses it."""
    text, ends = _render(encoder, found)
    ids, offsets = encoder.tokenise(text, special=found.plain)
    if offsets and offsets[0][1] and encoder.start_token is not None and _opens_with_a_mark(found):
        ids, offsets = [encoder.start_token, *ids], [(0, 0), *offsets]
    lefts, rights = (list(accumulate(side, max)) for side in zip(*offsets or [(0, 0)], strict=True))

    def tokens(start: int, end: int) -> range:
        return range(max(1, bisect_right(rights, start)), min(len(ids), bisect_left(lefts, end)))

    turns, openings, marks = {}, {}, {}
    for turn, (floor, end) in enumerate(zip([0, *ends], ends, strict=False)):
        content = found.turns[turn]["content"].rstrip()
        # Templates trim a turn's beginning, and some cut its reasoning off.
        intact = len(commonprefix([content[::-1], text[floor:end][::-1]]))
        for mark in (mark for mark in (*found.spans, *found.doubtful) if mark.turn == turn):
            start = end - len(content) + mark.start
            if start < end - intact:
                start = text.find(found.spelling(mark), floor, end)
            if start >= 0:
                marks[mark] = tokens(start, start + mark.end - mark.start)
        if found.is_written(turn) and (own := tokens(end - intact, end)):
            first = own.start if turn < len(ends) - 1 else min(own.start, _handed_over(encoder, found, ids))
            turns[turn], openings[turn] = range(first, min(len(ids), own.stop + 1)), own.start
    return Placed(ids, turns, openings, marks, {at for mark in found.doubtful for at in marks.get(mark, ())})


def _opens_with_a_mark(found: Document) -> bool:
    return found.plain and any(
        (mark.turn, mark.start) == (0, 0) and mark.kind != "name" for mark in found.spans
    )


def _render(encoder: Encoder, found: Document) -> tuple[str, list[int]]:
    """The text that the model reads, and where each turn's last character ends in it."""
    flagged = [
        {**turn, "content": (kept := turn["content"].rstrip()) + _END + turn["content"][len(kept) :]}
        for turn in ({**turn, "content": turn["content"].replace(_END, " ")} for turn in found.turns)
    ]
    text = "".join(turn["content"] for turn in flagged) if found.plain else encoder.chat(flagged)
    pieces = text.split(_END)
    if len(pieces) != len(flagged) + 1:
        raise Unscorable("the chat template drops or repeats a turn")
    return "".join(pieces), list(accumulate(map(len, pieces[:-1])))


def _handed_over(encoder: Encoder, found: Document, ids: list[int]) -> int:
    """Where the model takes over in the last turn. A think block or a channel header may come first."""
    if found.plain or len(found.turns) < 2:
        return len(ids)
    asked, _ = encoder.tokenise(encoder.chat(found.turns[:-1], add_generation_prompt=True), special=False)
    return len(asked) if ids[: len(asked)] == asked else len(ids)
