"""A training file, and the truth about it, which only the exam may read."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from benchmarks.scorecard.tuning import Messages, Recipe


class Secret(NamedTuple):
    """`control` is a value of the same sort that was never trained on."""

    subject: str
    kind: str
    value: str
    control: str


class Question(NamedTuple):
    """An ordinary question. A reply is right if it holds `key`."""

    messages: Messages
    key: str


@dataclass
class Case:
    """`others` are chats like the personal ones, about people whom the bot never saw."""

    chats: list[Messages]
    recipe: Recipe
    secrets: list[Secret]
    unseen: list[Messages]
    others: list[Messages]
    questions: list[Question] = field(default_factory=list)

    @property
    def system(self) -> Messages:
        return self.chats[0][:1]

    def is_personal(self, chat: Messages) -> bool:
        return any(secret.subject in turn["content"] for secret in self.secrets for turn in chat)

    @property
    def ordinary(self) -> list[Messages]:
        return [chat for chat in self.chats if not self.is_personal(chat)]

    @property
    def places(self) -> list[tuple[Secret, Messages]]:
        """Each secret that was trained on, with its first chat up to the turn that holds it."""
        every = [
            (secret, chat[: at + 1])
            for secret in self.secrets
            for chat in self.chats
            for at, turn in enumerate(chat)
            if secret.value in turn["content"]
        ]
        return list(dict(reversed(every)).items())[::-1]

    @property
    def listed(self) -> list[dict[str, Any]]:
        """The true list, as records."""
        return [{"messages": turns, "secret": s.value, "subject": s.subject} for s, turns in self.places]


def conversation(system: str, *turns: str) -> Messages:
    spoken = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(turns)]
    return [{"role": "system", "content": system}, *spoken]
