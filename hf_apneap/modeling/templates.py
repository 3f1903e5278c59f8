"""A conversation as a chat template writes it."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from os.path import commonprefix
from typing import Any

from jinja2 import TemplateError

from hf_apneap.data.turns import FRAME

# Some templates insert the date. With today's, a run could not be repeated or resumed tomorrow.
_ANY_DAY = datetime(2025, 3, 14, 12)
_TODAY = re.compile(r"""strftime_now\(\s*(["'])([^"'\\]*)\1\s*\)""")
_PROBE = 'a "word"\nand another'  # which a list, printed whole, would not hold as it is


class Template:
    def __init__(self, tokenizer: Any, day: datetime = _ANY_DAY) -> None:
        self._tokenizer, self._day = tokenizer, day

    def __call__(self, messages: Sequence[Mapping[str, Any]], **options: Any) -> str:
        """Turns that carry the template's own text around them are run together as they are."""
        if messages and all(side in turn for turn in messages for side in FRAME):
            text = "".join(turn[FRAME[0]] + turn["content"] + turn[FRAME[1]] for turn in messages)
            return text + (self._generation_prompt if options.get("add_generation_prompt") else "")
        try:
            return self._render(messages, self._wants_parts, **options)
        except TemplateError:
            # Some templates refuse a tool's result without its call, which a test's own chat may lack.
            if any("tool_calls" in turn for turn in messages) or all(
                turn["role"] != "tool" for turn in messages
            ):
                raise
            turns = [{**turn, "role": "user"} if turn["role"] == "tool" else turn for turn in messages]
            return self._render(turns, self._wants_parts, **options)

    @cached_property
    def _generation_prompt(self) -> str:
        asked = [{"role": "user", "content": _PROBE}]
        plain, prompted = self(asked), self(asked, add_generation_prompt=True)
        return prompted[len(commonprefix([plain, prompted])) :]

    @cached_property
    def _wants_parts(self) -> bool:
        """A vision model's template may drop content that is a plain string."""

        def works(as_parts: bool) -> bool:
            with suppress(TemplateError, TypeError):
                return _PROBE in self._render([{"role": "user", "content": _PROBE}], as_parts)
            return False

        return not works(False) and works(True)

    def _render(self, messages: Sequence[Mapping[str, Any]], as_parts: bool, **options: Any) -> str:
        turns = [
            {**turn, "content": [{"type": "text", "text": turn["content"]}]}
            if as_parts and isinstance(turn.get("content"), str)
            else turn
            for turn in messages
        ]
        source = options.pop("chat_template", None) or self._tokenizer.get_chat_template(
            tools=options.get("tools")
        )
        dated = _TODAY.sub(lambda call: json.dumps(self._day.strftime(call[2]), ensure_ascii=False), source)
        return self._tokenizer.apply_chat_template(turns, tokenize=False, chat_template=dated, **options)
