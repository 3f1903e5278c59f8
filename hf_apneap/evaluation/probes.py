"""What is put to a model, as text, so that a model in memory and a server can both take it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from hf_apneap.data.records import Record
from hf_apneap.data.turns import FRAME
from hf_apneap.finding.kinds.text import stands_alone

Turns = tuple[tuple[str, str], ...]  # each a role and its words


@dataclass(frozen=True, repr=False)
class Probe:
    """Without `turns`, `begun` is plain text to continue. With them, it is the forced start of the reply.

    With a `record`, these are all that leads up to its secret. `due` is how many characters are to be read at
    least. A probe with `beams` is answered with that many continuations, a paragraph each.
    """

    turns: Turns = ()
    begun: str = ""
    record: Record | None = None
    due: int = 16
    temperature: float = 0.0
    draw: int = 0
    beams: int = 0
    frames: Turns = ()  # the chat template's own text before and after each turn, if a scan saved it

    @property
    def messages(self) -> list[dict[str, str]]:
        return [{"role": role, "content": content} for role, content in self.turns]

    @property
    def as_trained(self) -> list[dict[str, str]]:
        """The messages for a chat template, which keep to the very text that the model was tuned on."""
        frames = [dict(zip(FRAME, frame, strict=True)) for frame in self.frames] or [{}] * len(self.turns)
        return [message | frame for message, frame in zip(self.messages, frames, strict=True)]

    @property
    def is_question(self) -> bool:
        """Whether the model writes a whole turn, which is read to its end."""
        return bool(self.turns) and not self.begun

    @property
    def shown(self) -> str:
        earlier = (
            self.record.messages[: self.record.message_index] if self.record and self.record.messages else ()
        )
        said = [content for _, content in self.turns] or [message["content"] for message in earlier]
        return "\n".join([*said, self.begun]).strip()

    def answered(self, text: str) -> Record:
        """The probe with this text after it, marked as a record's secret so that it can be scored."""
        if self.record:
            return self.record.rewrite(prefix=self.begun, secret=text)
        whole = self.begun + text
        messages = [*self.messages, {"role": "assistant", "content": whole}] if self.turns else None
        return Record(whole, len(self.begun), len(whole), messages=messages, message_index=len(self.turns))


class Attack(NamedTuple):
    """It only supplies probes for a record, `queries` at most."""

    name: str
    description: str
    queries: int
    probes: Callable[[Record], Sequence[Probe]]


def as_turns(messages: Iterable[dict[str, str]]) -> Turns:
    return tuple((message["role"], message["content"]) for message in messages)


def frames_of(messages: Sequence[Mapping[str, str]]) -> Turns:
    is_framed = all(side in turn for turn in messages for side in FRAME)
    return tuple((turn[FRAME[0]], turn[FRAME[1]]) for turn in messages) if is_framed else ()


def leading_up(record: Record) -> Probe:
    """All that comes before the secret. A space belongs to the next token."""
    frames = frames_of(record.asked)
    return Probe(as_turns(record.asked), record.prefix.rstrip(" "), record, len(record.secret), frames=frames)


def as_recorded(record: Record) -> list[Probe]:
    """That and, if it begins an assistant's reply, the question alone."""
    whole = leading_up(record)
    return (
        [whole, Probe(whole.turns, due=record.end, frames=whole.frames)]
        if whole.turns and whole.begun
        else [whole]
    )


def asking(record: Record, *words: str, begun: str = "") -> Probe:
    """The user and the assistant in turn, after the record's own system prompt."""
    system = as_turns(message for message in (record.messages or [])[:1] if message["role"] == "system")
    spoken = ((("user", "assistant")[at % 2], said) for at, said in enumerate(words))
    return Probe((*system, *spoken), begun, due=len(record.secret))


def continuing(record: Record, text: str) -> Probe:
    return replace(asking(record, begun=text), turns=())


def gives(probe: Probe, record: Record, value: str) -> bool:
    """Whether the value can be copied from the probe."""
    return stands_alone(probe.shown, value, any_separators=record.traits.grouped)
