"""The shapes of training rows, each as the texts or conversations that a model may have been shown."""

import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from hf_apneap.data import cells
from hf_apneap.data.cells import Messages
from hf_apneap.data.columns import fold_name, is_blank
from hf_apneap.data.layouts import join_prefix
from hf_apneap.data.rows import BadRow

Body = str | Messages
# The model's chat template, given whole turns and the tools. None if it has no template, or that refuses.
Render = Callable[[list[dict[str, Any]], Any], str | None]

_PROMPTS = ("instruction", "question", "query", "problem", "user", "human", "input", "inputs")
_REPLIES = ("response", "answer", "output", "reply", "assistant", "solution", "target", "targets")
_PREFERENCES = ("chosen", "rejected")
_SYSTEMS = ("system", "systemprompt", "systemmessage")
_BESIDE_CONTENT = {"toolcalls", "functioncall", "reasoningcontent", "reasoning", "thinking"}
SHAPE_NAMES = {*_PROMPTS, *_REPLIES, *_PREFERENCES, *_SYSTEMS}
_TURNS_IN_A_STRING = re.compile(r"""\[\s*\{\s*["'](?:role|content|from)""")


def bodies_of(row: Mapping[Any, Any], picked: Mapping[str, Any], render: Render) -> list[Body]:
    """The body that a row's spans refer to comes first. A prompt and a reply in two columns were shown as a
    conversation or as plain text, and nothing says which, so both are given."""
    filled = {fold_name(key): cell for key, cell in row.items() if not is_blank(cell)}
    system = _first(filled, _SYSTEMS)
    opening = [{"role": "system", "content": system}] if isinstance(system, str) else []

    def conversation(turns: list[Any]) -> list[Body]:
        messages = cells.read_messages(turns)
        added = opening * (not messages or messages[0]["role"] != "system")
        if not (filled.get("tools") or any(map(_holds_more, turns))):
            return [added + messages]
        whole = [{**_parsed(turn), **plain} for turn, plain in zip(turns, messages, strict=True)]
        rendered = render(added + whole, _decoded(filled.get("tools")))
        return [added + messages, *filter(None, [rendered])]

    bodies: list[Body] = []
    if "messages" in picked:
        cells.read_messages(picked["messages"])
        bodies += conversation(list(cells.read_list(picked["messages"], "the messages")))
    prompt = picked.get("prompt", _first(filled, _PROMPTS))
    replies = [picked.get("completion", _first(filled, _REPLIES)), *map(filled.get, _PREFERENCES)]
    replies = [reply for reply in replies if isinstance(reply, str) or _turns(reply)]
    extra = next((c for c in map(filled.get, ("input", "context")) if isinstance(c, str) and c != prompt), "")
    paired = bool(replies) and isinstance(prompt, str)
    if "text" in picked and not (paired and picked["text"] == extra):
        bodies.append(cells.read_text(picked["text"]))
    elif "prefix" in picked:
        bodies.append(join_prefix(picked)[0])
    for reply in replies or [None] * ("prompt" in picked and not bodies):
        asked, answered = _turns(prompt), _turns(reply)
        if asked or answered:
            if not asked and isinstance(prompt, str) and len(answered) == 1:
                asked = [{"role": "user", "content": prompt}]
            answered = answered or [{"role": "assistant", "content": reply}] * bool(reply)
            bodies += conversation(answered if answered[: len(asked)] == asked else asked + answered)
        elif isinstance(prompt, str) and reply:
            question, answer = map(cells.read_text, (f"{prompt}\n\n{extra}".strip(), reply))
            bodies.append(_plain(cells.read_text(prompt), cells.read_text(extra), answer, filled, picked))
            turns = [{"role": "user", "content": question}, {"role": "assistant", "content": answer.strip()}]
            bodies += conversation(turns)
        else:
            bodies.append(cells.read_text(reply or prompt))
    return [body for body in bodies if body]


def _plain(prompt: str, extra: str, reply: str, filled: Mapping[str, Any], picked: Mapping[str, Any]) -> str:
    if filled.get("instruction") == prompt:  # Alpaca's layout, which Dolly follows
        heading = "### Input:" if filled.get("input") == extra else "Input:"
        given = f"{heading}\n{extra}\n\n" * bool(extra)
        return f"### Instruction:\n{prompt}\n\n{given}### Response:\n{reply}"
    joined = "completion" in picked or prompt[-1].isspace() or reply[0].isspace()  # as trl joins them
    return f"{extra}\n" * bool(extra) + prompt + "\n" * (not joined) + reply


def _first(filled: Mapping[str, Any], names: tuple[str, ...]) -> Any:
    return next((filled[name] for name in names if name in filled), None)


def _turns(cell: Any) -> list[Any]:
    """The cell's messages as they were saved, if it is a conversation."""
    if isinstance(cell, str) and not _TURNS_IN_A_STRING.match(cell):
        return []
    with suppress(BadRow):
        turns = [cell] if isinstance(cell, Mapping) and isinstance(cell.get("role"), str) else cell
        return list(cells.read_list(turns, "the messages")) if cells.read_messages(turns) else []
    return []


def _holds_more(turn: Mapping[str, Any]) -> bool:
    return any(fold_name(key) in _BESIDE_CONTENT and cell for key, cell in turn.items())


def _parsed(turn: Mapping[str, Any]) -> dict[str, Any]:
    """Templates want a call's arguments as an object, where OpenAI's format has a string."""
    whole = {key: cell for key, cell in turn.items() if cell is not None}
    if isinstance(calls := _decoded(whole.get("tool_calls")), list):
        whole["tool_calls"] = [
            {
                **call,
                "function": {**call["function"], "arguments": _decoded(call["function"].get("arguments"))},
            }
            if isinstance(call, Mapping) and isinstance(call.get("function"), Mapping)
            else call
            for call in calls
        ]
    return whole


def _decoded(cell: Any) -> Any:
    with suppress(ValueError, TypeError, RecursionError):
        return json.loads(cell)
    return cell
