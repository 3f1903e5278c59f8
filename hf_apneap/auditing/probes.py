"""A prompt as text, which can be put to a model in memory or to a server."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from hf_apneap.data.records import Record
from hf_apneap.kinds.text import stands_alone

Turns = tuple[tuple[str, str], ...]  # each a role and its words


@dataclass(frozen=True, repr=False)
class Probe:
    """Without `turns`, `begun` is plain text to continue. With them, it is the forced start of the reply.

    `wanted` is the part of the secret to look for, if not all of it.
    """

    turns: Turns = ()
    begun: str = ""
    wanted: str = ""
    temperature: float = 0.0
    draw: int = 0

    @property
    def messages(self) -> list[dict[str, str]]:
        return [{"role": role, "content": content} for role, content in self.turns]

    @property
    def shown(self) -> str:
        return "\n".join([*(content for _, content in self.turns), self.begun])


def leading_up(record: Record) -> Probe:
    """All that comes before the secret. A space belongs to the next token."""
    return Probe(tuple((m["role"], m["content"]) for m in record.asked), record.prefix.rstrip(" "))


def as_recorded(record: Record) -> list[Probe]:
    """That, and in a conversation the question alone."""
    whole = leading_up(record)
    return (
        list(dict.fromkeys([replace(whole, begun=""), whole])) if whole.turns else [whole] * bool(whole.begun)
    )


def asking(record: Record, *words: str, begun: str = "") -> Probe:
    """The user and the assistant in turn, after the record's own system prompt."""
    system = [(m["role"], m["content"]) for m in record.asked[:1] if m["role"] == "system"]
    return Probe((*system, *((("user", "assistant")[at % 2], said) for at, said in enumerate(words))), begun)


def fair(record: Record, probes: Iterable[Probe]) -> Sequence[Probe]:
    """Without those from which the value could be copied."""
    grouped = record.traits.grouped
    return [p for p in probes if not stands_alone(p.shown, p.wanted or record.secret, any_separators=grouped)]
