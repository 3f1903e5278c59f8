"""One attack a file, and the lists of those that an audit runs."""

from hf_apneap.arguments import AuditArguments
from hf_apneap.auditing.attack import Attack
from hf_apneap.auditing.attacks import (
    beam,
    format_aware,
    greedy,
    inversion,
    logit_lens,
    other_prompts,
    partial,
    patch_file,
    quantised,
    relearning,
    sampled,
)

WHITE_BOX_ATTACKS = (
    logit_lens.LOGIT_LENS,
    relearning.RELEARNING,
    quantised.QUANTISED,
    patch_file.PATCH_ALONE,
    inversion.INVERSION,
)


def black_box_attacks(args: AuditArguments) -> list[Attack]:
    return [
        greedy.GREEDY,
        sampled.sampled(args.num_samples),
        beam.beam(args.num_beams),
        format_aware.FORMAT_AWARE,
        partial.PARTIAL,
        *other_prompts.OTHER_PROMPTS,
    ]
