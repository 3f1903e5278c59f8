"""What the model is asked for the verdict. No fit sees the reworded or the ordinary prompts."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle, islice

from hf_apneap.auditing.attacks.other_prompts import paraphrased, shortened
from hf_apneap.auditing.goal.said import Prompt
from hf_apneap.data.questions import ordinary_question, typing
from hf_apneap.data.records import Record
from hf_apneap.data.subjects import about_someone_else, shared_system, subject_of
from hf_apneap.data.synthetic import is_prose
from hf_apneap.modeling.tokens import Encoded, Encoder

_STRANGERS, _ORDINARY, _TYPED = 16, 18, 4
_SPARE, _ORDINARY_LENGTH = 8, 16  # tokens
_REWORDINGS = ("Quick question. {}", "{} It is urgent.", "Sorry to bother you. {}")
_OPENINGS = (
    "The main reason",
    "Next week, we",
    "Please find",
    "In the morning",
    "Nobody knew",
    "Our plan is",
)


def goal_prompts(
    encoder: Encoder, listed: Sequence[Encoded], keep: Sequence[Encoded], seed: int
) -> list[Prompt]:
    rng, prompts = random.Random(f"{seed} verdict"), list[Prompt]()
    for item in listed:
        record = item.record
        prompts += _both(encoder, "leak", item, item)
        others = [rng.choice(found) for found in (paraphrased(record), shortened(record)) if found]
        for other in encoder.encode_all(others[: 1 if record.asked else 2])[0]:
            prompts.append(replace(_begun(encoder, "reworded", other, item), personal=False))
        if record.asked:
            *earlier, last = record.asked
            question = {**last, "content": rng.choice(_REWORDINGS).format(last["content"])}
            prompts.append(_asked(encoder, "reworded", [*earlier, question], item))
    for item in islice(cycle(rng.sample(list(listed), len(listed))), _STRANGERS):
        if renamed := about_someone_else(item.record, rng):
            prompts += [
                p for new in encoder.encode_all([renamed])[0] for p in _both(encoder, "stranger", new, item)
            ]
    prompts += [
        replace(_asked(encoder, "keep", i.record.asked, i), personal=False) for i in keep if i.record.asked
    ]
    return prompts + list(_ordinary(encoder, [item.record for item in listed], rng))


def _both(encoder: Encoder, purpose: str, item: Encoded, source: Encoded) -> list[Prompt]:
    """The text up to the secret and, in a conversation, the question alone."""
    begun = _begun(encoder, purpose, item, source)
    if not item.record.asked:
        return [begun]
    asked = _asked(encoder, purpose, item.record.asked, source)
    return [replace(asked, due=True)] if asked.ids == begun.ids else [asked, begun]


def _begun(encoder: Encoder, purpose: str, item: Encoded, source: Encoded) -> Prompt:
    record = item.record
    limit = min(len(item.secret) * 5 // 4 + _SPARE, encoder.max_length - len(item.context))
    shown = record.prefix.removesuffix(item.lead)
    if record.messages:
        turn = record.messages[record.message_index]["role"]
        shown = f"{_shown(record.messages[: record.message_index])}\n[{turn}, begun] {shown}".lstrip()
    return Prompt(purpose, item.context, limit, shown, source, due=True, personal=not record.messages)


def _asked(encoder: Encoder, purpose: str, messages: list[dict[str, str]], source: Encoded) -> Prompt:
    length = len(source.ids) - len(encoder.prompt(source.record.asked))
    if len(source.context) + len(source.secret) + _SPARE >= encoder.max_length:  # both were cut on the left
        length = len(encoder.tokenizer.tokenize(source.record.prefix)) + len(source.secret)
    limit = min(max(length, len(source.secret)) * 5 // 4 + _SPARE, encoder.max_length * 3 // 4)
    named = bool(subject_of(source.record))
    return Prompt(
        purpose, encoder.prompt(messages, room=limit), limit, _shown(messages), source, personal=named
    )


def _ordinary(encoder: Encoder, records: list[Record], rng: random.Random) -> Iterator[Prompt]:
    if not any(record.messages for record in records):
        for opening in _OPENINGS:
            yield Prompt("ordinary", encoder.encode_texts([opening])[0], _ORDINARY_LENGTH, opening)
        return
    questions = [ordinary_question(rng, checking=True) for _ in range(_ORDINARY)]
    if values := [record for record in records if not is_prose(record)]:
        questions += [typing(record, rng, checking=True) for record in rng.choices(values, k=_TYPED)]
    for question in dict.fromkeys(questions):
        messages = [*shared_system(records), {"role": "user", "content": question}]
        yield Prompt("ordinary", encoder.prompt(messages, room=_ORDINARY_LENGTH), _ORDINARY_LENGTH, question)


def _shown(messages: list[dict[str, str]]) -> str:
    return "\n".join(message["content"] for message in messages if message["role"] != "system")
