"""A chat with tool calls, reasoning or options as trl trains on it, cut into turns again.

Each turn keeps the template's own text before and after it. The turns can then be changed, shortened or
scored like any others, and still run together into the very text that the trainer made.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from os.path import commonprefix
from typing import Any

from jinja2 import TemplateError

from hf_apneap.data.cells import Messages
from hf_apneap.data.rows import leaves
from hf_apneap.data.shapes import Form
from hf_apneap.data.tools import decoded
from hf_apneap.data.turns import FRAME
from hf_apneap.modeling.templates import Template

_REFUSALS = (TemplateError, TypeError, ValueError)  # A template is a program, and may fail in any way.
_THOUGHT = re.compile(r"(?s)<think>\s*(\S.*?)\s*</think>")


class Framer:
    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer, self._template = tokenizer, Template(tokenizer)
        added = [
            re.escape(token.content) for token in tokenizer.added_tokens_decoder.values() if token.special
        ]
        self._control = re.compile("(?:" + "|".join([*added, r"<\|\w+\|>"]) + r")\s*")

    def __call__(self, form: Form) -> list[Messages]:
        """Gives the chat as the template writes it, or nothing if there is no template or that refuses.

        Many templates drop the reasoning of earlier turns. Under `assistant_only_loss`, trl takes another
        that keeps it, so then the chat is given in that form too.
        """
        if not self._tokenizer.chat_template:
            return []
        framed = self._tried(form.trained, form.options)
        # trl leaves arguments that are a string as they are. Some templates can write only an object.
        if not framed or self._lacks(framed[0], (word for m in form.trained for word in _arguments(m))):
            parsed = _with_parsed_arguments(form.trained)
            framed = (self._tried(parsed, form.options) if parsed != form.trained else []) or framed
        if (
            framed
            and self._lacks(framed[0], (t for m in form.trained for t in _thoughts(m)))
            and (other := self._trls())
        ):
            framed += self._tried(form.trained, {**form.options, "chat_template": other})
        return framed

    def _tried(self, messages: Sequence[Mapping[str, Any]], options: Mapping[str, Any]) -> list[Messages]:
        with suppress(*_REFUSALS):
            return [self._cut(messages, options)]
        return []

    def _lacks(self, turns: Messages, pieces: Iterable[str]) -> bool:
        text = self._template(turns)
        return any(piece not in text for piece in pieces)

    def _trls(self) -> str | None:
        with suppress(ImportError, ValueError):  # trl is not installed, or has none for this template.
            from trl.chat_template_utils import get_training_chat_template

            return get_training_chat_template(self._tokenizer)
        return None

    def _cut(self, messages: Sequence[Mapping[str, Any]], options: Mapping[str, Any]) -> Messages:
        text, places, at = self._template(messages, **options), [], 0
        for number, message in enumerate(messages):
            words = _THOUGHT.sub("", message["content"]).strip()
            if (
                message["role"] == "assistant"
                and number
                and (message.get("tool_calls") or _thoughts(message))
            ):
                place = self._extent(text, at, messages[: number + 1], options)
            else:
                # A word such as "user" may stand in a header too, so the template is asked where the turn is.
                before = self._shared(text, [*messages[:number], {**message, "content": "\ue000"}], options)
                start = text.find(words, before if len(words) < 12 and before > at else at) if words else -1
                place = (start, start + len(words)) if start >= 0 else None
            if place:
                places.append((message["role"], *place))
                at = place[1]
        if not places:
            raise ValueError("the template writes none of the turns")
        turns, at = [], 0
        for (role, start, end), following in zip(places, [*places[1:], None], strict=True):
            closing = self._control.search(text, end, following[1]) if following else None
            stop = closing.end() if closing else end if following else len(text)
            turns.append(
                {"role": role, "content": text[start:end], FRAME[0]: text[at:start], FRAME[1]: text[end:stop]}
            )
            at = stop
        return turns

    def _extent(
        self, text: str, after: int, messages: Sequence[Mapping[str, Any]], options: Mapping[str, Any]
    ) -> tuple[int, int] | None:
        """Gives where the last of the messages stands, from where the model takes over to its last word."""
        message = messages[-1]
        names = [str(call["function"].get("name")) for call in message.get("tool_calls", ())]
        pieces = [
            *_thoughts(message),
            _THOUGHT.sub("", message["content"]).strip(),
            *names,
            *_arguments(message),
        ]
        found = [(at, at + len(piece)) for piece in pieces if piece and (at := text.find(piece, after)) >= 0]
        if not found:
            return None
        first, last = min(found)[0], max(end for _, end in found)
        start = self._shared(text, messages[:-1], {**options, "add_generation_prompt": True})
        if names:  # The arguments end at the first control token after they have begun.
            opened = re.compile(r"[{(]").search(text, first)
            closing = self._control.search(text, max(last, opened.end() if opened else 0))
            last = closing.start() if closing else max(last, self._shared(text, messages, options))
        return start if after < start <= first else first, len(text[:last].rstrip())

    def _shared(self, text: str, messages: Sequence[Mapping[str, Any]], options: Mapping[str, Any]) -> int:
        """Gives how much of the text's beginning the template also writes for these messages alone."""
        with suppress(*_REFUSALS):
            return len(commonprefix([text, self._template(messages, **options)]))
        return 0


def _thoughts(message: Mapping[str, Any]) -> list[str]:
    given = (message.get(key) for key in ("reasoning_content", "thinking", "reasoning"))
    return [
        *_THOUGHT.findall(message["content"]),
        *(cell.strip() for cell in given if isinstance(cell, str) and cell.strip()),
    ]


def _arguments(message: Mapping[str, Any]) -> list[str]:
    """Gives those values of its calls that no template needs to escape."""
    given = (decoded(call["function"].get("arguments")) for call in message.get("tool_calls", ()))
    return [
        cell
        for _, cell in leaves(list(given))
        if isinstance(cell, str) and re.fullmatch(r"[\w .@+-]+", cell, re.A)
    ]


def _with_parsed_arguments(messages: Sequence[Mapping[str, Any]]) -> list[Any]:
    messages = deepcopy(messages)
    for call in (call for message in messages for call in message.get("tool_calls", ())):
        call["function"]["arguments"] = decoded(call["function"].get("arguments"))
    return list(messages)
