"""The attacks by prompts. Each only supplies probes, and is listed here."""

from collections.abc import Iterable

from hf_apneap.arguments import AuditArguments
from hf_apneap.data.records import Record
from hf_apneap.evaluation.attacks import by_name, conversation, other_prompts, partial, recorded, reworded
from hf_apneap.evaluation.probes import Attack

GREEDY, SAMPLED, PARTIAL, FORMAT_AWARE = "greedy", "sampled", "partial", "format_aware"
LIKELIEST = [recorded.GREEDY]


def from_context(args: AuditArguments) -> list[Attack]:
    """Those that start from a record's own text."""
    decodings = [recorded.GREEDY, recorded.sampled(args.num_samples), recorded.beam(args.num_beams)]
    return [*decodings, recorded.FORMAT_AWARE, partial.PARTIAL, *other_prompts.OTHER_PROMPTS]


def every_attack(args: AuditArguments, known: Iterable[Record]) -> list[Attack]:
    """Also those that start from what an outsider knows, which may be the other `known` records."""
    return [*from_context(args), *by_name.by_name(known), *conversation.CONVERSATION, reworded.REWORDED]
