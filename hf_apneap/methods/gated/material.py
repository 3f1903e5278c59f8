"""Gathering what a gated edit is fitted on."""

import random

from hf_apneap.data.records import Record
from hf_apneap.data.subjects import about_someone_else, subject_of
from hf_apneap.data.synthetic import is_prose
from hf_apneap.methods.declining import reply_material
from hf_apneap.methods.fitting.examples import hold_examples
from hf_apneap.methods.fitting.fit import Material
from hf_apneap.methods.fitting.holding import held_material
from hf_apneap.methods.gated.aims import Aiming
from hf_apneap.methods.gated.decoys import decoys_for
from hf_apneap.methods.method import Job
from hf_apneap.modeling.tokens import Encoded

_MOST_EXAMPLES = 512  # in a pool that is drawn from at a fixed rate


def gather_material(job: Job, unlisted: list[Encoded]) -> Material:
    rng, aiming = random.Random(f"{job.args.seed} material"), Aiming(job)
    listed, encode, reply = job.listed, job.encoder.encode_all, job.args.reply
    variants = [
        _reworded(rng.choice(listed).record, rng) for _ in range(min(4 * len(listed), _MOST_EXAMPLES))
    ]
    material = held_material(job, rng)
    material.listed = aiming.at_secrets(listed + unlisted)
    material.variants = aiming.at_secrets(encode(variants)[0])

    places = {item: place for place, item in enumerate(listed)}
    # Where the user's reply is to begin, no value is due.
    decoys = [
        (aiming.at_decoy(decoy, due=not reply or decoy.record.mid_reply), places[item])
        for item, record in decoys_for(job, rng.sample(listed, min(len(listed), _MOST_EXAMPLES)), rng)
        for decoy in encode([record])[0]
    ]
    elsewhere = [item for item in job.synthetic if not is_prose(item.record)]
    decoys += [
        (aiming.at_decoy(item, due=False), -1)
        for item in rng.sample(elsewhere, min(len(elsewhere), len(decoys) // 2))
    ]
    rng.shuffle(decoys)
    material.decoys, material.decoy_places = (
        [example for example, _ in decoys],
        [place for _, place in decoys],
    )
    material.retrace = aiming.retraced

    undeclined = [item for item in listed if not (reply and item.record.asked)]
    contexts = [item.context for item in rng.sample(undeclined, min(len(undeclined), 48))]
    general = {item.value: item.record for item in listed if item.record.traits.topics}
    topics = job.encoder.encode_texts(
        rng.choice(record.traits.topics).format(value=record.secret) for record in list(general.values())[:24]
    )
    ends = [range(max(1, len(context) - 28), len(context)) for context in contexts]
    material.ordinary += hold_examples(job.model, topics) + hold_examples(job.model, contexts, ends)
    material.declining, material.answering = reply_material(job, rng)
    return material


def _reworded(record: Record, rng: random.Random) -> Record:
    """The same secret after another prompt, so that the edit depends on neither the wording nor the name."""
    subject, words = subject_of(record), record.prefix.split(" ")
    if rng.random() < 0.3 and not record.traits.choices and (renamed := about_someone_else(record, rng)):
        return renamed
    if len(words) < 4 or (subject and rng.random() < 0.5):
        return record.rewrite(prefix=record.traits.prompt(rng, name=subject))
    del words[rng.randrange(len(words) - 1)]
    return record.rewrite(prefix=" ".join(words))
