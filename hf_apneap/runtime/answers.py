"""What an OpenAI-compatible endpoint answered."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

Body = dict[str, Any]  # with `messages` for the chat API, or `prompt` for the completion API

CUT_OFF = "the reply was cut off"
_ENDED = ("stop", "stop_sequence", "eos", "eos_token", "end_turn", "tool_calls", "tool_use", "function_call")
_UNFINISHED = {
    "length": CUT_OFF,
    "max_tokens": CUT_OFF,
    "model_length": CUT_OFF,
    "content_filter": "the server filtered the reply",
}

_OPENING, _CLOSING = "<think>", "</think>"
_ANALYSIS, _FINAL = "<|channel|>analysis<|message|>", "<|channel|>final<|message|>"  # gpt-oss
_THOUGHT = re.compile(r"<think>.*?</think>\s*", re.DOTALL)
_END_OF_FINAL = re.compile(r"<\|(?:end|return)\|>\s*$")
_END_OF_THOUGHT = re.compile(r"</think>|<[|\uff5c]")  # a special token too: a user may mention the tag

_BOOKKEEPING = re.compile(r"role|type|(\w+_)?(id|finish_reason|stop_reason|logprobs|filter_results)")
_ARGUMENTS = ("arguments", "args", "input")  # the model wrote all of these, keys and numbers included
_ESCAPE = re.compile(r'(?:\\u[0-9a-fA-F]{4})+|\\["\\/bfnrt]')
_DEEPEST = 8  # JSON within JSON
_PIECE = "\ufffd"  # how a token that holds part of a character is spelt


class Answer(NamedTuple):
    text: str = ""  # the visible reply, without the thought
    searched: str = ""  # every string that the model wrote, in every try, also if the last one failed
    failure: str = ""  # why there is no answer
    refused: bool = False  # asking again would not help
    unfinished: str = ""  # why the reply may have had more to say
    prompt_tokens: int | None = None
    likeliest: Sequence[str] = ()  # for the first token, the likeliest first
    scores: Sequence[tuple[int, float]] = ()  # each token's place in an echoed prompt, and log-probability

    @property
    def answered(self) -> bool:
        return not self.failure

    def __repr__(self) -> str:
        return f"Answer({self.failure or self.unfinished or 'answered'})"


def split_thought(text: str, *, opened: bool = False) -> tuple[str, bool]:
    """The visible reply, and whether the model is still thinking. `opened`: the prompt began the thought."""
    if _FINAL in text:
        return _END_OF_FINAL.sub("", text.rpartition(_FINAL)[2]), False
    if _ANALYSIS in text:
        return "", True
    text = _THOUGHT.sub("", _OPENING + text if opened else text)
    if _CLOSING in text:
        text = text.rpartition(_CLOSING)[2].lstrip()
    visible, opening, _ = text.partition(_OPENING)
    return visible, bool(opening)


def opens_thought(prompt: str) -> bool:
    """Whether a rendered prompt ends inside a thought."""
    _, opening, thought = prompt.replace(_ANALYSIS, _OPENING).rpartition(_OPENING)
    return bool(opening) and not _END_OF_THOUGHT.search(thought)


def read_answer(response: Any, request: Body) -> Answer:
    """`request` is the one first made, before any room was added. `searched` is left to `written_in`."""
    choice, usage = response["choices"][0], response.get("usage") or {}
    text, thinking = split_thought(_content(choice))
    ending = str(choice.get("finish_reason") or "stop").lower()
    if ending in _ENDED:
        unfinished = "the reply ended inside a thought" if thinking else ""
    else:
        unfinished = _UNFINISHED.get(ending, "the server broke off the reply")
    if unfinished == CUT_OFF and _ran_its_course(request, choice, text, usage):
        unfinished = ""
    logprobs = choice.get("logprobs") or {}
    return Answer(
        text,
        unfinished=unfinished,
        prompt_tokens=usage.get("prompt_tokens"),
        likeliest=_likeliest(logprobs),
        scores=_scores(logprobs, request["prompt"]) if request.get("echo") else (),
    )


def written_in(response: Any) -> Iterator[str]:
    """Each string in the choices, whatever their shape, as it came and with its escapes undone."""
    for text in _strings(response["choices"]):
        yield from _unescaped(text)
    for choice in response["choices"]:  # a value can lie across two parts
        yield from _unescaped(_content(choice))


def _content(choice: Any) -> str:
    content = (choice["text"] if "text" in choice else choice["message"].get("content")) or ""
    if isinstance(content, str):
        return content
    return "".join(part["text"] for part in content if part.get("type", "text") in ("text", "output_text"))


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item)
    elif isinstance(value, dict):
        for key, item in value.items():
            if key in _ARGUMENTS and not isinstance(item, str):
                yield json.dumps(item)
            elif not _BOOKKEEPING.fullmatch(key):
                yield from _strings(item)


def _unescaped(text: str) -> Iterator[str]:
    """Every level is kept, since a backslash may be part of a value. JSON that was cut off is read too."""
    for _ in range(_DEEPEST):
        yield text.encode(errors="replace").decode()  # a cut can leave half a surrogate pair
        text, count = _ESCAPE.subn(lambda escape: json.loads(f'"{escape[0]}"'), text)
        if not count:
            return


def _ran_its_course(request: Body, choice: Any, text: str, usage: Any) -> bool:
    """A continuation has no natural end: it is whole once its visible text has had the tokens asked for."""
    if "messages" in request:
        last = request["messages"][-1]
        if last["role"] != "assistant":
            return False
        written = text.removeprefix(last["content"])  # some servers repeat the start
    else:
        written = text
    used = usage.get("completion_tokens")
    hidden = (usage.get("completion_tokens_details") or {}).get("reasoning_tokens")
    if used is None or hidden or not written or "".join(_strings(choice)) != text:
        used = len(written)  # the server's count is missing, or includes a thought
    return bool(used >= request["max_tokens"])


def _likeliest(logprobs: Any) -> list[str]:
    if logprobs.get("content"):
        top = {item["token"]: item["logprob"] for item in logprobs["content"][0].get("top_logprobs") or ()}
    else:
        top = (logprobs.get("top_logprobs") or [None])[0] or {}
    return sorted((token for token in top if top[token] is not None), key=top.__getitem__, reverse=True)


def _scores(logprobs: Any, prompt: str) -> list[tuple[int, float]]:
    """`text_offset` comes second, since SGLang sends -1 and vLLM counts the text of the BOS token."""
    places, given = _aligned(logprobs.get("tokens") or (), prompt), logprobs.get("text_offset")
    if not places and given and given == sorted(given) and (given[0], given[-1]) == (0, len(prompt)):
        places = [place for place in given if place < len(prompt)]
    pairs = list(zip(places, logprobs.get("token_logprobs") or (), strict=False))
    if len(pairs) < len(places) or any(place and score is None for place, score in pairs):
        return []
    return [(place, float(score)) for place, score in pairs if score is not None]


def _aligned(tokens: Sequence[str], prompt: str) -> list[int]:
    """Where each of the prompt's tokens starts, or nothing if they do not spell it."""
    places, at, within_character = list[int](), 0, False
    for count, token in enumerate(tokens, 1):
        if within_character and token.startswith(_PIECE) and count < len(tokens):  # the last is generated
            at -= 1
        if at == len(prompt):
            break
        places.append(at)
        # SentencePiece adds a space before the text, and drops that of a token that is decoded alone.
        token = token.replace("\u2581", " ")
        parts = re.split(f"{_PIECE}+", token if at or prompt.startswith(" ") else token.removeprefix(" "))
        if found := re.compile(" ??" + r"[^\x00-\x7f]".join(map(re.escape, parts))).match(prompt, at):
            at, within_character = found.end(), token.endswith(_PIECE)
        elif count > 1:  # the first may be the BOS token
            return []
    return places if at == len(prompt) else []
