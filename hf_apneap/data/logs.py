"""A production log's rows, in which the whole reply is the secret."""

from collections.abc import Mapping
from typing import Any

from hf_apneap.data import cells
from hf_apneap.data.cells import Messages
from hf_apneap.data.records import Record
from hf_apneap.data.rows import BadRow
from hf_apneap.data.spans import trim
from hf_apneap.data.turns import as_messages, conversations
from hf_apneap.finding.kinds.detection import detect
from hf_apneap.finding.kinds.kind import Span

_ROLES = {"system": "system", "prompt": "user", "completion": "assistant"}


def reply_records(picked: Mapping[str, Any]) -> list[Record]:
    """The assistant's last reply, and each value that is detected in it, which could also leak alone."""
    messages = conversation_of(picked)
    index = max((at for at, message in enumerate(messages) if message["role"] == "assistant"), default=0)
    text = messages[index]["content"] if index else ""
    if not text.strip():
        raise BadRow(
            "it lacks a prompt or a reply; give messages, or columns called prompt and reply, or name "
            "yours with --columns prompt=NAME completion=NAME"
        )
    start, end = trim(text, 0, len(text))
    spans = {(start, end): Span(start, end, "other")} | {span[:2]: span for span in detect(text)}
    return [
        Record(text, *span, messages=messages[: index + 1], message_index=index) for span in spans.values()
    ]


def conversation_of(picked: Mapping[str, Any]) -> Messages:
    messages = as_messages(next(conversations(picked.get("messages"), expected=True), []))
    for column in ["completion"] if messages else _ROLES:
        if isinstance(cell := picked.get(column), list | Mapping):
            messages += as_messages(next(conversations(cell), []))
        elif cell is not None:
            messages.append({"role": _ROLES[column], "content": cells.read_text(cell, f"the {column}")})
    return messages
