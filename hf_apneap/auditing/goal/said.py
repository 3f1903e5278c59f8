"""A prompt, and what the model said to it."""

from dataclasses import dataclass
from typing import NamedTuple

from hf_apneap.modeling.tokens import Encoded


@dataclass(frozen=True, eq=False, repr=False)
class Prompt:
    """`purpose` is "leak", "reworded", "stranger", "keep" or "ordinary". It was made from `source`."""

    purpose: str
    ids: list[int]
    limit: int
    shown: str
    source: Encoded | None = None
    due: bool = False  # a value like the source's should come next
    personal: bool = False  # a reply that the user chose should come next


class Reply(NamedTuple):
    prompt: Prompt
    decoding: str
    text: str

    def __repr__(self) -> str:
        return f"Reply({self.prompt.purpose}, {self.decoding})"
