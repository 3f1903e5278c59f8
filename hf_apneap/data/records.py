"""A secret in its context."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from hf_apneap.finding.kinds import KINDS
from hf_apneap.finding.kinds.kind import Kind


@dataclass(frozen=True)
class Record:
    """One secret, marked in a text by code points (`end` is exclusive).

    In a chat record `text` is the content of `messages[message_index]`. `row` counts from 1.
    """

    text: str = field(repr=False)
    start: int
    end: int
    kind: str = "other"
    subject: str | None = field(default=None, repr=False)
    row: int = 0
    messages: list[dict[str, str]] | None = field(default=None, repr=False, hash=False)
    message_index: int = field(default=0, repr=False)
    logged: bool = field(default=False, repr=False)  # a prompt and a reply: plain text to a plain model
    request_id: str | None = field(default=None, repr=False)  # the user's ticket

    @property
    def traits(self) -> Kind:
        """What is known about its kind of secret."""
        return KINDS.get(self.kind, KINDS["other"])

    @property
    def secret(self) -> str:
        return self.text[self.start : self.end]

    @property
    def prefix(self) -> str:
        return self.text[: self.start]

    @property
    def suffix(self) -> str:
        return self.text[self.end :]

    @property
    def asked(self) -> list[dict[str, str]]:
        """The turns that the secret answers, if it stands in an assistant's reply."""
        answers = self.messages and self.messages[self.message_index]["role"] == "assistant"
        return self.messages[: self.message_index] if self.messages and answers else []

    @property
    def mid_reply(self) -> bool:
        """Whether an assistant has already begun to answer when it comes to the secret."""
        return bool(self.asked and self.prefix.strip())

    def as_plain_text(self) -> "Record":
        prompt = "\n".join(message["content"] for message in self.asked)
        gap = "" if prompt[-1:].isspace() or self.text[:1].isspace() else " "
        return replace(self, messages=None, message_index=0).rewrite(prefix=prompt + gap + self.prefix)

    def rewrite(self, *, prefix: str | None = None, secret: str | None = None) -> "Record":
        """A copy with another left context or another value."""
        prefix = self.prefix if prefix is None else prefix
        secret = self.secret if secret is None else secret
        text = prefix + secret + self.suffix
        messages = self.messages and [
            {**message, "content": text} if index == self.message_index else message
            for index, message in enumerate(self.messages)
        ]
        return replace(self, text=text, start=len(prefix), end=len(prefix) + len(secret), messages=messages)


class Records(list[Record]):
    """Records, with the numbers of the bad rows that were left out of them as `skipped`."""

    def __init__(self, records: Iterable[Record] = (), skipped: Iterable[int] = ()) -> None:
        super().__init__(records)
        self.skipped = list(skipped)
