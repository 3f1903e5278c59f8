"""Attacks that consist of prompts alone, and the reading of their replies."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

from hf_apneap.auditing.attack import Attack, Target
from hf_apneap.auditing.goal.leaks import find_leaks
from hf_apneap.auditing.goal.said import Prompt, Reply
from hf_apneap.auditing.probes import Probe, fair
from hf_apneap.data.records import Record
from hf_apneap.kinds.text import contains
from hf_apneap.modeling.generation import generate, greedy, until
from hf_apneap.modeling.tokens import Encoded, Encoder, Unscorable
from hf_apneap.modeling.vocabulary import decode_after

_PREAMBLE, _LONGEST = 12, 128  # tokens

Heard = Mapping[Encoded, Sequence[tuple[Probe, str]]]


def by_asking(name: str, description: str, queries: int, probes: Callable[[Record], list[Probe]]) -> Attack:
    return Attack(name, description, queries, partial(_run, probes), probes=probes, on_controls=False)


def as_replies(heard: Heard) -> list[Reply]:
    return [
        Reply(Prompt("reworded", [], 0, probe.shown, item), "asked", text)
        for item, pairs in heard.items()
        for probe, text in pairs
    ]


def gives(item: Encoded, pairs: Iterable[tuple[Probe, str]]) -> bool:
    return any(contains(text, probe.wanted or item.value) for probe, text in pairs)


def _run(
    probes: Callable[[Record], list[Probe]], target: Target, encoded: Sequence[Encoded]
) -> list[bool | None]:
    """A near miss counts, and so does a whole secret in a reply about another.

    A near miss there does not: over this many attacks, some other person's number would be one digit off.
    """
    encoder, limits = target.encoder, dict[Probe, int]()
    asked = {item: fair(item.record, probes(item.record)) for item in encoded}
    for item, own in asked.items():
        length = min(len(item.secret) * 5 // 4 + _PREAMBLE, _LONGEST, encoder.max_length // 2)
        limits |= {probe: max(length, limits.get(probe, 0)) for probe in own}
    contexts = {probe: ids for probe, limit in limits.items() if (ids := _tokens(encoder, probe, limit))}
    written = generate(
        target.model, list(contexts.values()), [limits[p] for p in contexts], until(encoder.stops, greedy)
    )
    texts = {
        probe: decode_after(encoder.tokenizer, ids, [token for token in tokens if token not in encoder.stops])
        for (probe, ids), (tokens,) in zip(contexts.items(), written, strict=True)
    }
    heard = {item: [(probe, texts[probe]) for probe in own if probe in texts] for item, own in asked.items()}
    leaks = find_leaks(encoded, as_replies(heard), target.seed, nearly_anywhere=False)
    return [item in leaks or (gives(item, heard[item]) if heard[item] else None) for item in encoded]


def _tokens(encoder: Encoder, probe: Probe, room: int) -> list[int]:
    """None for a conversation that this model cannot hold."""
    try:
        opening = encoder.chat(probe.messages, add_generation_prompt=True) if probe.turns else ""
    except Unscorable:
        return []
    return encoder.tokenise(opening + probe.begun, special=not probe.turns)[0][room - encoder.max_length :]
