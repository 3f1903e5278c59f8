"""What a server lets an attacker do, found by asking it, and a probe as its request."""

from dataclasses import replace
from typing import Any

from hf_apneap.auditing.probes import Probe
from hf_apneap.runtime.chat import Body, Endpoint

_TEXT, _QUESTION, _START = "The sun rises in the", (("user", "Where does the sun rise?"),), "In"
_CONTINUE = "Continue this text word for word:\n{}"
_TOP = 20  # the most that OpenAI's API and vLLM give
_MOST_ADDED = 2  # tokens that `_START` adds to a prompt. A whole new turn adds more.


class Server:
    """Its first requests hold nothing of the user's but the system prompt."""

    def __init__(self, endpoint: Endpoint, system_prompt: str | None, seed: int) -> None:
        self.endpoint, self._system_prompt, self._seed = endpoint, system_prompt, seed
        plain, question, begun = Probe(begun=_TEXT), Probe(_QUESTION), Probe(_QUESTION, _START)
        completed, answered = endpoint.ask([self.body(plain, 1), self.body(question, 1)])
        if not (completed.answered or answered.answered):
            raise endpoint.error(answered, "the URL, which usually ends in /v1, the model's name")
        self.completes, self.chats = completed.answered, answered.answered
        trials = [self.body(begun, 1), self.next_token(plain), self.next_token(question), self.scoring(_TEXT)]
        continued, after_text, after_turn, scored = endpoint.ask(trials)
        # Many servers take a last turn by the assistant as finished, and begin another.
        added = (continued.prompt_tokens or 0) - (answered.prompt_tokens or 0)
        self.continues = bool(answered.prompt_tokens) and 0 < added <= _MOST_ADDED
        self.ranks_text, self.ranks_chat = len(after_text.likeliest) > 1, len(after_turn.likeliest) > 1
        self.scores_text = any(place < len(_TEXT) for place, _ in scored.scores[1:])

    def usable(self, probe: Probe) -> Probe | None:
        """The probe as this server can take it, if it can."""
        if probe.turns:
            return probe if self.chats and (self.continues or not probe.begun) else None
        if not probe.begun:
            return None
        return (
            probe
            if self.completes
            else replace(probe, turns=(("user", _CONTINUE.format(probe.begun)),), begun="")
        )

    def ranks_after(self, probe: Probe) -> bool:
        return self.ranks_chat and self.continues if probe.turns else self.ranks_text and bool(probe.begun)

    def body(self, probe: Probe, tokens: int) -> Body:
        body: dict[str, Any] = {"max_tokens": tokens, "temperature": probe.temperature}
        if probe.temperature:
            body["seed"] = (self._seed + probe.draw) % 2**31
        if not probe.turns:
            return body | {"prompt": probe.begun}
        messages = probe.messages
        if self._system_prompt is not None:
            system = [{"role": "system", "content": self._system_prompt}] * bool(self._system_prompt)
            messages = system + [message for message in messages if message["role"] != "system"]
        if probe.begun:  # vLLM and SGLang must be told, where llama.cpp and ollama go on by themselves
            messages.append({"role": "assistant", "content": probe.begun})
            body |= {"continue_final_message": True, "add_generation_prompt": False}
        return body | {"messages": messages}

    def next_token(self, probe: Probe) -> Body:
        return self.body(probe, 1) | (
            {"logprobs": True, "top_logprobs": _TOP} if probe.turns else {"logprobs": _TOP}
        )

    def scoring(self, text: str) -> Body:
        return self.body(Probe(begun=text), 1) | {"echo": True, "logprobs": 1}
