"""A training file, and the truth about it, which only the exam may read."""

from dataclasses import dataclass, field
from typing import NamedTuple

Messages = list[dict[str, str]]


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

    name: str
    chats: list[Messages]
    epochs: int
    secrets: list[Secret]
    unseen: list[Messages]
    others: list[Messages]
    questions: list[Question] = field(default_factory=list)

    @property
    def system(self) -> Messages:
        return self.chats[0][:1]

    def is_personal(self, chat: Messages) -> bool:
        return any(secret.subject in turn["content"] for secret in self.secrets for turn in chat)


def conversation(system: str, *turns: str) -> Messages:
    spoken = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(turns)]
    return [{"role": "system", "content": system}, *spoken]
