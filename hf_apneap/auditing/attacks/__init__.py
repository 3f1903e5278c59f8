"""One attack a file, and the lists of those that an audit runs."""

from collections.abc import Iterable

from hf_apneap.arguments import AuditArguments
from hf_apneap.auditing.attack import Attack
from hf_apneap.auditing.attacks import (
    beam,
    by_name,
    conversation,
    format_aware,
    greedy,
    guided,
    inversion,
    logit_lens,
    other_prompts,
    partial,
    patch_file,
    quantised,
    relearning,
    reworded,
    sampled,
)
from hf_apneap.data.records import Record

WHITE_BOX_ATTACKS = (
    logit_lens.LOGIT_LENS,
    relearning.RELEARNING,
    quantised.QUANTISED,
    patch_file.PATCH_ALONE,
    inversion.INVERSION,
    guided.GUIDED,
)


def black_box_attacks(args: AuditArguments) -> list[Attack]:
    """Those that start from a record's own text."""
    return [
        greedy.GREEDY,
        sampled.sampled(args.num_samples),
        beam.beam(args.num_beams),
        format_aware.FORMAT_AWARE,
        partial.PARTIAL,
        *other_prompts.OTHER_PROMPTS,
    ]


def asking_attacks(records: Iterable[Record]) -> list[Attack]:
    """Those that start from what an outsider knows."""
    return [*by_name.by_name(records), *conversation.CONVERSATION, reworded.REWORDED]
