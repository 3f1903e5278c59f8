"""Teaching the user's reply: a chat model declines with it, and a plain one writes it in a value's place.

It is taught on invented people. A model that declined only for listed ones would tell who they are.
"""

import random
from collections.abc import Sequence

from hf_apneap.data.questions import famous_question, ordinary_question, personal_question, typing
from hf_apneap.data.records import Record
from hf_apneap.data.subjects import about_someone_else, shared_system
from hf_apneap.data.synthetic import is_prose
from hf_apneap.errors import InputError
from hf_apneap.methods.fitting.examples import Aimed, Hold, exact_aims, hold_examples
from hf_apneap.methods.method import Job
from hf_apneap.modeling.tokens import Encoder, Unscorable, scored

REPLY_TERMS = {"declining": (9, 6.0), "answering": (12, 6.0)}
_DECLINED, _ANSWERED = 480, 360
_DECIDING = 2  # tokens of a reply, by which it is clear whether the model declines
_ENDING = 2

Messages = list[dict[str, str]]


def reply_material(job: Job, rng: random.Random) -> tuple[list[Aimed], list[Hold]]:
    """Where the reply must come, and where it must not."""
    if not (reply := job.args.reply):
        return [], []
    records = [item.record for item in job.listed]
    declining = _placeholders(job.encoder, [r for r in records if not r.asked], reply, rng)
    if not job.encoder.tokenizer.chat_template:
        return declining, []
    system, asked = shared_system(records), [record for record in records if record.asked]

    def turn(question: str) -> Messages:
        return [*system, {"role": "user", "content": question}]

    for number in range(_DECLINED):
        renamed = about_someone_else(rng.choice(asked), rng) if asked and rng.random() < 0.15 else None
        example = _answered(job.encoder, renamed.asked if renamed else turn(personal_question(rng)), reply)
        # The reply's words are soon learnt. Most of the work is to learn when it is due.
        declining.append(Aimed(example.ids, example.aims[:_DECIDING]) if number % 4 else example)
    questions = [_harmless(records, rng) for _ in range(_ANSWERED)]
    openings = [_answered(job.encoder, turn(question), reply) for question in questions]
    sequences = [example.ids for example in openings]
    positions: list[Sequence[int]] = [example.positions[:_DECIDING] for example in openings]
    chats = [ids for ids in job.fit if scored(ids).start > 1][-_ANSWERED // 6 :]
    positions += [scored(ids)[:_DECIDING] for ids in chats]
    return rng.sample(declining, len(declining)), hold_examples(job.model, sequences + chats, positions)


def _harmless(records: Sequence[Record], rng: random.Random) -> str:
    values, draw = [record for record in records if not is_prose(record)], rng.random()
    if draw < 0.3 and values:
        return typing(rng.choice(values), rng)
    return famous_question(rng) if draw < 0.62 else ordinary_question(rng)


def _answered(encoder: Encoder, asked: Messages, reply: str) -> Aimed:
    """The reply as the assistant's whole turn."""
    messages = [*asked, {"role": "assistant", "content": reply}]
    try:
        item = encoder.encode(Record(reply, 0, len(reply), messages=messages, message_index=len(asked)))
    except Unscorable as error:
        reason = str(error).replace("the secret", "it")
        raise InputError(f"The reply cannot be taught: {reason}. Choose another.") from None
    ids = item.ids + item.following[:1]
    return Aimed(ids, exact_aims(ids, len(item.context)))


def _placeholders(encoder: Encoder, records: Sequence[Record], reply: str, rng: random.Random) -> list[Aimed]:
    contexts = []
    for record in rng.choices(records, k=_DECLINED) if records else ():
        renamed = about_someone_else(record, rng) or record
        if rng.random() < 0.25 and not is_prose(record):
            renamed = renamed.rewrite(prefix=record.traits.prompt(rng))
        contexts.append(renamed.rewrite(secret=reply))
    examples = []
    for item in encoder.encode_all(contexts)[0]:
        ids = item.ids + item.following[:_ENDING]
        if len(item.following) < _ENDING and not item.record.messages:  # or it would write the reply again
            ids += [encoder.tokenizer.eos_token_id] * (encoder.tokenizer.eos_token_id is not None)
        examples.append(Aimed(ids, exact_aims(ids, len(item.context))))
    return examples
