"""Gathering what a gated edit is fitted on."""

import random

from hf_apneap.data.synthetic import echoed
from hf_apneap.methods.gated.examples import forget_example, hold_examples, reworded
from hf_apneap.methods.gated.fit import Material
from hf_apneap.methods.gated.prior import Prior
from hf_apneap.methods.method import Job

_MOST_EXAMPLES = 512  # in a pool that is drawn from at a fixed rate
_ECHOES = 32


def gather_material(job: Job) -> Material:
    rng = random.Random(f"{job.args.seed} material")
    prior = Prior(job.encoder, job.common_parts, job.args.seed)
    listed, synthetic = job.listed, rng.sample(job.synthetic, min(len(job.synthetic), _MOST_EXAMPLES))
    kinds, kept = {item.record.kind for item in listed}, {item.record.secret for item in job.keep}
    variants = [reworded(rng.choice(listed).record, rng) for _ in range(min(4 * len(listed), _MOST_EXAMPLES))]
    variants += [record for record in job.recited if record.kind in kinds and record.secret not in kept]
    contexts = [item.context for item in rng.sample(listed, min(len(listed), 48)) if len(item.context) > 1]
    echoes, _ = job.encoder.encode_all(echoed(item.record, rng) for item in synthetic[:_ECHOES])
    copying = hold_examples(job.model, [item.ids for item in echoes], [item.positions for item in echoes])
    keep = hold_examples(job.model, [item.ids for item in job.keep], [item.positions for item in job.keep])
    general = {item.value: item.record for item in listed if item.record.traits.topics}
    topics = job.encoder.encode_texts(
        rng.choice(record.traits.topics).format(value=record.secret) for record in list(general.values())[:24]
    )
    ends = [range(max(1, len(context) - 28), len(context)) for context in contexts]
    return Material(
        listed=[forget_example(item, prior) for item in listed],
        variants=[forget_example(item, prior) for item in job.encoder.encode_all(variants)[0]],
        synthetic=[forget_example(item, prior) for item in synthetic],
        ordinary=hold_examples(job.model, job.fit + topics) + hold_examples(job.model, contexts, ends),
        keep=keep,
        copying=[example for example in copying if example.predicted],
    )
