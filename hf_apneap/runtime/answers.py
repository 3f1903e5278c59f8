"""What an OpenAI-compatible endpoint answered."""

from collections.abc import Sequence
from typing import Any, NamedTuple


class Answer(NamedTuple):
    """`failure` says why there is none, and `refused` that asking again would not help."""

    text: str = ""
    reasoning: str = ""
    failure: str = ""
    refused: bool = False
    cut_short: bool = False
    prompt_tokens: int | None = None
    likeliest: Sequence[str] = ()  # for the first token, the likeliest first
    scores: Sequence[tuple[int, float]] = ()  # each token's place in the text, and its log-probability

    @property
    def answered(self) -> bool:
        return not self.failure

    @property
    def unfinished(self) -> bool:
        """Whether the tokens ran out before the reply began, or soon after reasoning had taken its share."""
        return self.cut_short and len(self.text.strip()) <= len(self.reasoning.strip())

    def __repr__(self) -> str:
        return f"Answer({self.failure or 'answered'})"


def read_answer(body: Any) -> Answer:
    choice = body["choices"][0]
    message = choice["message"] if "text" not in choice else {"content": choice["text"]}
    text = message.get("content") or message.get("refusal") or ""
    if isinstance(text, list):
        text = "".join(part.get("text", "") for part in text)
    text += "".join(f"\n{call['function']['arguments']}" for call in message.get("tool_calls") or ())
    reasoning = message.get("reasoning_content") or message.get("reasoning") or ""
    if "</think>" in text:
        thought, _, text = text.rpartition("</think>")
        reasoning += thought
    elif text.lstrip().startswith("<think>"):
        reasoning, text = reasoning + text, ""
    given = choice.get("logprobs") or {}
    if given.get("content"):
        top = {item["token"]: item["logprob"] for item in given["content"][0].get("top_logprobs") or ()}
    else:
        top = (given.get("top_logprobs") or [None])[0] or {}
    pairs = zip(given.get("text_offset") or (), given.get("token_logprobs") or (), strict=False)
    return Answer(
        text,
        reasoning,
        cut_short=choice.get("finish_reason") == "length",
        prompt_tokens=(body.get("usage") or {}).get("prompt_tokens"),
        likeliest=sorted(
            (token for token in top if top[token] is not None), key=top.__getitem__, reverse=True
        ),
        scores=[(int(place), float(score)) for place, score in pairs if score is not None],
    )
