"""The shapes of training rows, each as the texts or conversations that a model may have been shown."""

from collections.abc import Mapping, Sequence
from numbers import Number
from typing import Any, NamedTuple

from hf_apneap.data.cells import Messages, read_text, read_value
from hf_apneap.data.columns import PROMPTS, REPLIES, SYSTEMS, fold_name, is_blank
from hf_apneap.data.tools import as_trained, decoded, parts_of
from hf_apneap.data.turns import (
    CHAT_NAMES,
    Turn,
    as_messages,
    conversations,
    is_chat_column,
    is_turn,
    said,
    transcript,
)

Body = str | Messages

_PREFERENCES = ("chosen", "rejected")
SHAPE_NAMES = {*PROMPTS, *REPLIES, *_PREFERENCES, *SYSTEMS, *CHAT_NAMES}


class Form(NamedTuple):
    """It is `guessed` unless the row shows that a trainer would have given the model just this.

    A chat's `parts` are its turns with their reasoning, calls and results. If it has any of those, or
    `options` for the chat template, `trained` has the messages that the template is given.
    """

    body: Body
    guessed: bool = False
    parts: Sequence[dict[str, str]] = ()
    trained: Sequence[dict[str, Any]] = ()
    options: Mapping[str, Any] = {}


def forms_of(row: Mapping[Any, Any], picked: Mapping[str, Any]) -> list[Form]:
    """The body that a row's spans refer to comes first. A prompt and a reply in two columns were shown as a
    conversation or as plain text, and nothing says which, so both are given."""
    filled = {fold_name(key): cell for key, cell in row.items() if not is_blank(cell)}
    system, text, messages = _first(filled, SYSTEMS), picked.get("text"), picked.get("messages")
    prompt = picked.get("prompt", _first(filled, PROMPTS))
    answers = [picked.get("completion", _first(filled, REPLIES)), *map(filled.get, _PREFERENCES)]
    asked = next(iter(_saved(prompt)), [])
    question = read_text(prompt) if isinstance(prompt, str) and not asked else ""
    written = [read_text(cell) for cell in answers if isinstance(cell, str) and not _saved(cell)]
    given = (c for c in map(filled.get, ("input", "context")) if isinstance(c, str) and c != prompt)
    extra = read_text(next(given, "")) if question and written else ""

    chats, earlier = _saved(text), [] if prompt else _saved(text)
    for name, cell in filled.items():
        if not any(cell is other for other in (system, text, prompt, picked.get("spans"), *answers)):
            expected = cell is messages or is_chat_column(name)
            chats += (found := list(conversations(cell, expected)))
            earlier += [turns for turns in found if not _is_reply(turns) and (expected or not prompt)]

    texts = []
    if isinstance(text, str | Number) and text != extra:
        texts.append(Form(read_text(text), is_turn(row) or bool(_saved(text))))
    elif "prefix" in picked:
        texts.append(Form(join_prefix(picked)[0]))
    elif isinstance(messages, str) and not chats:
        texts.append(Form(read_text(messages), guessed=True))
    if not (question or asked or earlier):
        texts += [Form(reply, bool(transcript(reply))) for reply in written]
        chats, written = chats + list(filter(None, map(transcript, written))), []
    elif question and not earlier:
        texts += [_plain(question, extra, reply, filled, picked) for reply in written]

    replies = []
    for cell in answers:
        is_text = written and isinstance(cell, str)
        replies += _saved(cell) or ([[Turn("assistant", read_text(cell).strip())]] if is_text else [])
    replies += filter(_is_reply, chats)
    if "prompt" in picked and question and not (texts or chats or replies):
        texts.append(Form(question))
    lead = [Turn("user", f"{question}\n\n{extra}".strip())] if question else asked
    whole = [_answered(earlier, lead, turns) for turns in replies] or [asked]
    whole += [t for t in chats if not _is_reply(t) and not any(t == w[: len(t)] for w in whole)]
    spoken = [_chat(turns, system, filled) for turns in whole if turns]
    return [
        form for form in (spoken + texts if chats and "messages" in picked else texts + spoken) if form.body
    ]


def join_prefix(picked: Mapping[str, Any]) -> tuple[str, int, int]:
    prefix, secret = read_text(picked["prefix"], "the prefix"), picked.get("secret")
    value = "" if secret is None else read_value(secret)
    if isinstance(secret, str) and secret[0].isspace() and not prefix[-1].isspace():
        prefix += secret[: -len(secret.lstrip())]
    suffix = read_text(picked.get("suffix", ""), "the suffix")
    return prefix + value + suffix, len(prefix), len(prefix) + len(value)


def _first(filled: Mapping[str, Any], names: list[str]) -> Any:
    return next((filled[name] for name in names if name in filled), None)


def _saved(cell: Any) -> list[list[Turn]]:
    """The conversations in a text, a prompt or a reply. One that only quotes a dialogue stays a string."""
    return [turns for turns in conversations(cell) if turns[0].saved or not isinstance(cell, str)]


def _is_reply(turns: list[Turn]) -> bool:
    return all(turn.role == "assistant" for turn in turns)


def _answered(earlier: list[list[Turn]], asked: list[Turn], reply: list[Turn]) -> list[Turn]:
    """A history, a prompt and a reply as one conversation. Of several histories, the first is a guess."""
    turns = reply if len(asked) == 1 and asked[0].role in (t.role for t in reply) else _joined(asked, reply)
    turns = _joined(earlier[0], turns) if earlier else turns
    return [*turns[:-1], turns[-1]._replace(guessed=True)] if len(earlier) > 1 else turns


def _joined(before: list[Turn], after: list[Turn]) -> list[Turn]:
    """Without what `after` repeats: the end of `before`, or its opening."""
    old, new = as_messages(before), as_messages(after)
    for at, turn in enumerate(old):
        opens = all(message["role"] == "system" for message in old[:at])
        if turn == new[0] and (opens or old[at:] == new[: len(old) - at]):
            return before[:at] + after
    return before + after


def _chat(turns: list[Turn], system: Any, filled: Mapping[str, Any]) -> Form:
    if turns[0].role != "system" and (opening := said(system)):
        turns = [Turn("system", opening), *turns]
    parts = [part for turn in turns for part in parts_of(turn)]
    given = decoded(filled.get("chattemplatekwargs"))
    options = dict(given) if isinstance(given, Mapping) else {}
    options |= {"tools": decoded(filled.get("tools")) or None}
    options = {name: option for name, option in options.items() if option is not None}
    beyond_words = options or any(
        "part" in p or p["role"] == "tool" or "<think>" in p["content"] for p in parts
    )
    trained = [message for turn in turns for message in as_trained(turn)] if beyond_words else []
    return Form(as_messages(turns), any(turn.guessed for turn in turns), parts, trained, options)


def _plain(prompt: str, extra: str, reply: str, filled: Mapping[str, Any], picked: Mapping[str, Any]) -> Form:
    if filled.get("instruction") == prompt:  # Alpaca's layout, which Dolly follows
        heading = "### Input:" if filled.get("input") == extra else "Input:"
        given = f"{heading}\n{extra}\n\n" * bool(extra)
        return Form(f"### Instruction:\n{prompt}\n\n{given}### Response:\n{reply}", guessed=True)
    joined = "completion" in picked or prompt[-1].isspace() or reply[0].isspace()  # as trl joins them
    return Form(f"{extra}\n" * bool(extra) + prompt + "\n" * (not joined) + reply, guessed=not joined)
