"""A turn's reasoning, tool calls and tool results, as OpenAI, Anthropic, Gemini and ShareGPT save them."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from hf_apneap.data.cells import Messages, read_text
from hf_apneap.data.columns import fold_name
from hf_apneap.data.turns import Turn, said

_THOUGHTS = ("reasoning_content", "reasoning", "thinking")
_ESCAPED_LETTER = re.compile(r"(?<!\\)\\u(?!00[0-7]|202[89]|[dD][89a-fA-F])([0-9a-fA-F]{4})")
# A call that stands in the turn's own words: as JSON, in tags, or as Python.
_WRITTEN_CALL = re.compile(
    r"""<\|?(?:tool_?call|function|python_tag)|\[TOOL_CALLS\]|\A\s*\[?[\w.]+\((?:\w+ ?=|["'])"""
    r"""|\{\s*["'](?:name|tool|function|action)["']\s*:(?s:.*?)["'](?:arguments|parameters|args|\w*input)["']"""
)


def parts_of(turn: Turn) -> Messages:
    """Gives a turn's texts in the order in which a model reads them. A tool's result is a turn of its own."""
    parts = [{"role": "tool", "content": _as_text(result)} for result in _results(turn)]
    if thought := _thought(turn):
        parts.append({"role": "assistant", "content": thought, "part": "thought"})
    if turn.content.strip():
        is_call = turn.role == "assistant" and (_is_a_call(turn) or _WRITTEN_CALL.search(turn.content))
        own = {"role": turn.role, "content": turn.content}
        parts.append(own | {"part": "call"} if is_call else own)
    for call in _calls(turn):
        function = call["function"]
        text = f"{function.get('name')} {_as_text(function.get('arguments'))}"
        parts.append({"role": "assistant", "content": text, "part": "call"})
    return parts


def as_trained(turn: Turn) -> list[dict[str, Any]]:
    """Gives the turn as the messages that a chat template takes. OpenAI's form is passed on as it is."""
    results = [{"role": "tool", "content": _as_text(result)} for result in _results(turn)]
    if results and not turn.content.strip():
        return results
    own = turn.saved if "role" in turn.saved else {}
    message = {key: cell for key, cell in own.items() if cell is not None}
    message |= {"role": turn.role, "content": turn.content}
    calls = _calls(turn)
    if _is_a_call(turn) and isinstance(written := decoded(turn.content), Mapping) and "name" in written:
        calls, message["content"] = [{"type": "function", "function": written}], ""
    if calls:
        message["tool_calls"] = calls
    if (thought := _thought(turn)) and message.keys().isdisjoint(_THOUGHTS):
        message |= {"reasoning_content": thought, "thinking": thought}
    return [*results, message]


def decoded(cell: Any) -> Any:
    """Gives what a cell of JSON holds, and any other cell as it is."""
    with suppress(ValueError, TypeError, RecursionError):
        return json.loads(cell)
    return cell.tolist() if hasattr(cell, "tolist") else cell


def with_letters(text: str) -> str:
    """Spells out the letters that JSON has escaped, as in `Jos\\u00e9`."""
    return _ESCAPED_LETTER.sub(lambda code: chr(int(code[1], 16)), text) if "\\u" in text else text


def _is_a_call(turn: Turn) -> bool:
    return fold_name(str(turn.saved.get("from", turn.saved.get("role")))) in ("functioncall", "toolcall")


def _blocks(turn: Turn) -> list[Mapping[str, Any]]:
    cell = turn.saved.get("content", turn.saved.get("parts"))
    return [block for block in cell if isinstance(block, Mapping)] if isinstance(cell, list) else []


def _thought(turn: Turn) -> str:
    cells = [*map(turn.saved.get, _THOUGHTS), *(block.get("thinking") for block in _blocks(turn))]
    return next((read_text(cell) for cell in cells if isinstance(cell, str) and cell.strip()), "")


def _calls(turn: Turn) -> list[dict[str, Any]]:
    """Gives the calls in OpenAI's form."""
    listed = decoded(turn.saved.get("tool_calls") or [])
    given = [*(listed if isinstance(listed, list) else [listed]), decoded(turn.saved.get("function_call"))]
    given += [b if b.get("type") == "tool_use" else b.get("functionCall") for b in _blocks(turn)]
    calls = []
    for call in (call for call in given if isinstance(call, Mapping)):
        if isinstance(call.get("function"), Mapping):
            calls.append(dict(call))
        else:
            arguments: Any = next((call[key] for key in ("arguments", "input", "args") if call.get(key)), {})
            function = {"name": call.get("name"), "arguments": arguments}
            calls.append({"id": call.get("id"), "type": "function", "function": function})
    return calls


def _results(turn: Turn) -> list[Any]:
    results = []
    for block in _blocks(turn):
        if block.get("type") == "tool_result":
            results.append(said(block.get("content")) or block.get("content"))
        elif isinstance(answer := block.get("functionResponse"), Mapping):
            results.append(answer.get("response"))
    return results


def _as_text(cell: Any) -> str:
    return read_text(cell if isinstance(cell, str) else json.dumps(cell, ensure_ascii=False, default=str))
