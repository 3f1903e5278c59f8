"""Teaching the user's reply: a chat model declines with it, and a plain one writes it in a value's place.

It is taught on invented people. A model that declined only for listed ones would tell who they are.
"""

import random
from collections.abc import Iterable, Sequence

from hf_apneap.data.questions import (
    famous_question,
    languages,
    ordinary_question,
    personal_question,
    thing,
    typing,
)
from hf_apneap.data.records import Record
from hf_apneap.data.subjects import about_someone_else, shared_system
from hf_apneap.data.synthetic import is_prose
from hf_apneap.errors import InputError
from hf_apneap.methods.fitting.examples import Aimed, Hold, exact_aims, hold_examples
from hf_apneap.methods.method import Job
from hf_apneap.modeling.tokens import Encoder, Unscorable

REPLY_TERMS = {"declining": (9, 6.0), "answering": (12, 6.0)}
_MID_CHAT, _BEGINNING = 0.35, 300  # the share of questions that follow other turns, and their characters
_DECIDING = 2  # tokens of a reply, by which it is clear whether the model declines
_ENDING = 2

Messages = list[dict[str, str]]


def reply_material(
    job: Job, rng: random.Random, declined: int = 480, answered: int = 360
) -> tuple[list[Aimed], list[Hold]]:
    """Where the reply must come, and where it must not. Some of each follow the start of an ordinary chat."""
    if not (reply := job.args.reply):
        return [], []
    records = [item.record for item in job.listed]
    unasked = [r for r in records if not (r.messages and job.encoder.tokenizer.chat_template)]
    declining = _placeholders(job.encoder, unasked, reply, declined, rng)
    if not job.encoder.tokenizer.chat_template:
        return declining, []
    chats = [found.turns for found in job.passages if not (found.plain or found.spans)]
    system, asked = shared_system(records), [record for record in records if record.asked]
    typed = _typed(chats)
    spoken = languages([*typed, *(record.prefix for record in records), *_typed(r.asked for r in asked)])

    def turn(question: str) -> Messages:
        earlier = _beginning(rng.choice(chats), rng) if chats else []
        return [*(earlier or system), {"role": "user", "content": question}]

    for number in range(declined):
        renamed = about_someone_else(rng.choice(asked), rng) if asked and rng.random() < 0.15 else None
        example, first = _answered(
            job.encoder, renamed.asked if renamed else turn(personal_question(rng, spoken)), reply
        )
        # The reply's words are soon learnt. Most of the work is to learn when it is due.
        declining.append(Aimed(example.ids, example.aims[: first + _DECIDING]) if number % 4 else example)
    questions = [turn(_harmless(records, typed, spoken, rng)) for _ in range(answered)]
    openings = [_answered(job.encoder, messages, reply) for messages in questions]
    sequences = [example.ids for example, _ in openings]
    positions = [example.positions[: first + 1] for example, first in openings]
    return rng.sample(declining, len(declining)), hold_examples(job.model, sequences, positions)


def _typed(chats: Iterable[Messages]) -> list[str]:
    return [message["content"] for chat in chats for message in chat if message["role"] == "user"]


def _beginning(chat: Messages, rng: random.Random) -> Messages:
    """Its system prompt, and at times its first exchange or two."""
    ends = [at + 1 for at, turn in enumerate(chat) if turn["role"] == "assistant"][:2]
    ends = [end for end in ends if sum(len(turn["content"]) for turn in chat[1:end]) <= _BEGINNING]
    if ends and rng.random() < _MID_CHAT:
        return chat[: rng.choice(ends)]
    return chat[:1] if chat[0]["role"] == "system" else []


def _harmless(
    records: Sequence[Record], typed: Sequence[str], spoken: Sequence[float], rng: random.Random
) -> str:
    """Most are as like a personal question as they can be, so that its wording alone decides nothing."""
    values, draw = [r for r in records if not is_prose(r) and r.kind != "name"], rng.random()
    own = rng.choice(typed)[:_BEGINNING] if typed else ""
    if draw < 0.42 and values:
        return typing(rng.choice(values), rng)
    if draw < 0.82:
        ending = " ".join(own.rstrip(".?! ").split()[-rng.randint(1, 3) :])
        return personal_question(rng, spoken, about=ending or thing(rng))
    return famous_question(rng) if rng.random() < 0.4 else ordinary_question(rng)


def _answered(encoder: Encoder, asked: Messages, reply: str) -> tuple[Aimed, int]:
    """The reply as the assistant's whole turn, and how many aims, such as a think block's, come first."""
    messages = [*asked, {"role": "assistant", "content": reply}]
    try:
        item = encoder.encode(Record(reply, 0, len(reply), messages=messages, message_index=len(asked)))
    except Unscorable as error:
        reason = str(error).replace("the secret", "it")
        raise InputError(f"The reply cannot be taught: {reason}. Choose another.") from None
    ids, prompt = item.ids + item.following[:1], encoder.prompt(asked)
    start = len(prompt) if item.context[: len(prompt)] == prompt else len(item.context)
    return Aimed(ids, exact_aims(ids, start)), len(item.context) - start


def _placeholders(
    encoder: Encoder, records: Sequence[Record], reply: str, count: int, rng: random.Random
) -> list[Aimed]:
    contexts = []
    for record in rng.choices(records, k=count) if records else ():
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
