"""Conversations, told by their structure: a list in which each item says who speaks and what is said."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from hf_apneap.data.cells import Messages, read_list, read_text
from hf_apneap.data.columns import PROMPTS, REPLIES, fold_name
from hf_apneap.data.rows import BadRow

_ROLES = {
    **dict.fromkeys("user human customer client prompter visitor".split(), "user"),
    **dict.fromkeys("assistant gpt chatgpt ai model bot chatbot agent".split(), "assistant"),
    **dict.fromkeys(("functioncall", "toolcall"), "assistant"),
    **dict.fromkeys("tool observation ipython functionresponse toolresponse toolresult".split(), "tool"),
    **{role: role for role in ("system", "developer", "function")},
}
_SIDES = _ROLES | dict.fromkeys(PROMPTS, "user") | dict.fromkeys(REPLIES, "assistant")
_WHO = re.compile("role|from|sender|speaker|author|user|name")
_WHAT = ("content", "value", "text", "parts", "message", "body", "utterance")
_BESIDE_CONTENT = {"toolcalls", "functioncall", "reasoningcontent", "reasoning", "thinking"}
FRAME = ("template_before", "template_after")  # keys for what a chat template writes around a turn
CHAT_NAMES = "messages conversation history dialog dialogue chat turns transcript".split()
_SAVED_AS_TEXT = re.compile(r"""\s*(?:\[\s*[\[{("']|\{\s*["'])""")
# A name and a colon at the start of a line, after a heading's marks or a time.
_LABEL = re.compile(r"^[ #*]*(?:\[?\d[\d/.,: -]{3,24}(?:[AP]M)?[\] -]+)?(\w[\w .'-]{0,30})\**:\**\s", re.M)


class Turn(NamedTuple):
    """`content` is a string of the row, a stretch of one, or its parts run together. `saved` is the object
    that it came from. A role is `guessed` where the row gives only a person's name, or nothing."""

    role: str
    content: str
    saved: Mapping[Any, Any] = {}
    guessed: bool = False

    @property
    def holds_more(self) -> bool:
        return any(fold_name(key) in _BESIDE_CONTENT and cell for key, cell in self.saved.items())


def as_messages(turns: list[Turn]) -> Messages:
    """Gives each turn's role and words, with the chat template's own text around them if a scan saved it."""
    return [
        {"role": turn.role, "content": turn.content}
        | {side: turn.saved[side] for side in FRAME if isinstance(turn.saved.get(side), str)}
        for turn in turns
    ]


def is_chat_column(name: Any) -> bool:
    return any(word in fold_name(name) for word in CHAT_NAMES)


def conversations(cell: Any, expected: bool = False) -> Iterator[list[Turn]]:
    """Each one in the cell, at any depth. Turns that give no role count only where they are `expected`."""
    if isinstance(cell, str) and not _SAVED_AS_TEXT.match(cell):
        yield from filter(None, [transcript(cell, expected)])
        return
    with suppress(BadRow):
        cell = read_list(cell, "the messages")
    if isinstance(cell, Mapping):
        if is_turn(cell):
            yield from filter(None, [_with_roles(_spoken(cell, loosely=False))])
        else:
            for key, item in cell.items():
                yield from conversations(item, is_chat_column(key))
    elif isinstance(cell, list | tuple):
        turns = _with_roles(_listed(cell, expected))
        if turns and (expected or not any(turn.guessed for turn in turns)):
            yield turns
        else:
            for item in cell:
                yield from conversations(item, expected)


def is_turn(cell: Mapping[Any, Any]) -> bool:
    """Whether an object that stands alone is one turn, by its role and its content."""
    roles = (item for key, item in _fields(cell).items() if key in ("role", "from", "speaker", "sender"))
    return any(map(_role, roles)) and (said(cell) is not None or Turn("", "", cell).holds_more)


def transcript(text: str, expected: bool = False) -> list[Turn]:
    """The turns of `Customer: …` and `Agent: …`. Between those two, `Phone: …` is no third speaker."""
    labels = list(_LABEL.finditer(text)) if _LABEL.match(text := text.lstrip()) else []
    if {"user", "assistant"} <= {_role(label[1]) for label in labels}:
        labels = labels[:1] + [label for label in labels[1:] if _role(label[1])]
    elif not (expected and labels):
        return []
    ends = [label.start() for label in labels[1:]] + [len(text)]
    pairs = zip(labels, ends, strict=True)
    return _with_roles([Turn(label[1], read_text(text[label.end() : end]).strip()) for label, end in pairs])


def said(cell: Any) -> str | None:
    """The words of a content, however it is wrapped. A tool's result or an image has none."""
    cell = cell.tolist() if hasattr(cell, "tolist") else cell
    if isinstance(cell, list | tuple):
        return "".join(said(part.get("text") if _is_unspoken(part) else part) or "" for part in cell)
    if isinstance(cell, Mapping):
        fields = _fields(cell)
        return next((said(fields[key]) for key in _WHAT if key in fields), None)
    with suppress(BadRow):
        return read_text(cell)
    return None


def _is_unspoken(part: Any) -> bool:
    """A part such as `{"type": "tool_result", …}` or `{"functionCall": {…}}`."""
    if not isinstance(part, Mapping):
        return False
    return not (str(part.get("type") or "text").endswith("text") and set(map(fold_name, part)) & {*_WHAT})


def _fields(cell: Mapping[Any, Any]) -> dict[str, Any]:
    """Its filled cells by name, then those of the objects in it. Its own come first."""
    fields = {fold_name(key): item for key, item in cell.items() if item is not None}
    for name, inner in [*fields.items()]:
        if isinstance(inner, Mapping) and name not in _BESIDE_CONTENT:
            fields |= {key: item for key, item in _fields(inner).items() if key not in fields}
    return fields


def _role(speaker: Any) -> str | None:
    short = isinstance(speaker, str) and len(speaker) < 20
    return _ROLES.get(fold_name(speaker).removesuffix("message")) if short else None


def _listed(items: list[Any] | tuple[Any, ...], expected: bool) -> list[Turn]:
    """With each speaker as the row names it. A few items may be something else, such as a notice."""
    if all(isinstance(item, str) for item in items):
        return [Turn(str(at % 2), read_text(item)) for at, item in enumerate(items)] if expected else []
    cells = (cell for item in items if isinstance(item, Mapping) for cell in item.values())
    loosely = expected or any(isinstance(cell, str) and re.search(r" \S+[.?!]$", cell) for cell in cells)
    spoken = [_spoken(item, loosely) or _paired(item, expected) for item in items]
    return [turn for turns in spoken for turn in turns] if 2 * sum(map(bool, spoken)) > len(items) else []


def _spoken(item: Any, loosely: bool) -> list[Turn]:
    """An object as one turn. `loosely`, its longest string is the content, whatever that is called."""
    if not isinstance(item, Mapping):
        return []
    fields, content = _fields(item), said(item)
    labels = {key: str(c) for key, c in fields.items() if isinstance(c, str | int) and key not in _WHAT}
    names = [labels[key] for key in sorted(labels, key=lambda key: "name" not in key) if _WHO.match(key)]
    roles = filter(_role, [*names, *labels.values()])
    speaker = labels.get("role") or next(roles, names[0] if names else None)
    if content is None and (Turn("", "", item).holds_more or set(map(fold_name, item)) & {*_WHAT}):
        content = ""
    elif content is None and loosely and _role(speaker):
        others = [text for text in labels.values() if text not in (speaker, *names)]
        content = said(max(others, key=len, default=None))
    return [] if speaker is None or content is None else [Turn(speaker, content, item)]


def _paired(item: Any, expected: bool) -> list[Turn]:
    """`{"user": …, "bot": …}`, `[role, content]` or `[question, answer]`."""
    if isinstance(item, Mapping):
        sides = {_SIDES.get(fold_name(key)): cell for key, cell in item.items() if isinstance(cell, str)}
        roles = [role for role in ("system", "user", "assistant") if sides.get(role)]
        both = "user" in roles and "assistant" in roles
        return [Turn(role, read_text(sides[role])) for role in roles] if expected or both else []
    if isinstance(item, list | tuple) and len(item) == 2 and all(isinstance(cell, str) for cell in item):
        first, second = map(read_text, item)
        if _role(first):
            return [Turn(first, second, {"role": first})]
        return [Turn("user", first), Turn("assistant", second)] if expected else []
    return []


def _with_roles(turns: list[Turn]) -> list[Turn]:
    """A `role` that we do not know stays, since a trainer passes it on. People take the side that is free,
    or else the first to speak is the user."""
    known = {_role(turn.role) for turn in turns}
    first = next((turn.role for turn in turns if not _role(turn.role)), None)

    def cast(turn: Turn) -> Turn:
        if _role(turn.role) or turn.saved.get("role") == turn.role or {"user", "assistant"} <= known:
            return turn._replace(role=_role(turn.role) or turn.role.strip().lower())
        asks = "assistant" in known or ("user" not in known and turn.role == first)
        return turn._replace(role="user" if asks else "assistant", guessed=True)

    return list(map(cast, turns))
