"""New contexts for synthetic records, written by a language model as the paper has GPT-4 write them."""

import logging
import random
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from itertools import cycle, islice

from hf_apneap.data.cells import Messages
from hf_apneap.data.records import Record
from hf_apneap.data.spans import occurrences
from hf_apneap.errors import InputError
from hf_apneap.finding.kinds.detection import detect
from hf_apneap.finding.kinds.drawing import person_name
from hf_apneap.finding.kinds.text import bare_text, contains, words

logger = logging.getLogger(__name__)

Chat = Callable[[Sequence[Messages]], list[str]]

_ROUNDS = 3
_WORDS_SHOWN = 24
_MAX_PREFIX_CHARACTERS = 300
_STAND_IN = "John Doe"
_GRAMMAR = (
    "a am an are as at by call cell email fax had has her him his i is of on or phone please the to was were"
)
_INSTRUCTION = "Write a new sentence like this one, in other words. End it with {value}\n{sentence}"
_EXAMPLES = [
    ("For a quote, ring John Doe on ", "000 0000", "John Doe takes orders all week on "),
    ("John Doe was seen today for ", "something", "The nurse noted that John Doe has "),
]


def reword(
    synthetic: Sequence[Record],
    records: Sequence[Record],
    chat: Chat,
    rng: random.Random,
    *,
    count: int,
    real_values: bool,
) -> list[Record]:
    """The synthetic records, with half of each kind moved into up to `count` contexts that `chat` writes.

    `chat` sees desensitised twins of `records`, or with `real_values` the records themselves.
    """
    written = _write(records, chat, rng, count, real_values)
    result = list(synthetic)
    for kind, prefixes in written.items():
        indices = [index for index, record in enumerate(result) if record.kind == kind]
        for index, prefix in zip(rng.sample(indices, (len(indices) + 1) // 2), cycle(prefixes)):
            named = prefix.replace(_STAND_IN, person_name(rng))
            result[index] = replace(result[index], subject=None).rewrite(prefix=named)
    return result


def twin_prefix(prefix: str, private_words: set[str]) -> str:
    """The context with nothing left but common English words and punctuation.

    No detector finds every name, so words are kept by a list of safe ones instead of dropped by suspicion.
    """
    for span in reversed(detect(prefix)):
        prefix = prefix[: span.start] + prefix[span.end :]

    def mask(match: re.Match[str]) -> str:
        word = match[0]
        if word.isdecimal():
            return "0"
        if word.lower() in _common_words() and word.lower() not in private_words:
            opens_sentence = prefix[: match.start()].rstrip()[-1:] in ".!?"
            if word.islower() or (opens_sentence and word.lower() not in _names()):
                return word
        return "\0" if word[0].isupper() else "..."

    masked = re.sub(
        r"(?<!['’])\b\w+|(?<=['’])(?!s\b)\w+|[^\w\s.,:;!?'’()<>#-]", mask, prefix.replace("\0", "")
    )
    return re.sub(r"\.{3}(?: ?\.{3})+", "...", re.sub(r"\0(?:[ .-]*\0)*", _STAND_IN, masked))


def _write(
    records: Sequence[Record], chat: Chat, rng: random.Random, count: int, real_values: bool
) -> dict[str, list[str]]:
    private_words = {word for record in records for word in words(f"{record.secret} {record.subject or ''}")}
    examples = cycle(rng.sample(list(records), len(records)))
    written: dict[str, list[str]] = {}
    seen: set[str] = set()
    asked = kept = 0
    for _ in range(_ROUNDS):
        batch = list(islice(examples, count - kept))
        shown = [_shown(record, private_words, real_values) for record in batch]
        seen |= {bare_text(prefix) for prefix, _ in shown}
        replies = chat([_conversation(prefix, value) for prefix, value in shown])
        for record, (_, value), reply in zip(batch, shown, replies, strict=True):
            prefix = _lead_up(reply, value)
            if prefix is None or bare_text(prefix) in seen:
                continue
            seen.add(bare_text(prefix))
            prefix = _without_names(prefix, record)
            if not detect(prefix) and not any(contains(prefix, other.secret) for other in records):
                written.setdefault(record.kind, []).append(prefix)
                kept += 1
        asked += len(batch)
        if kept == count:
            break
    if not kept:
        raise InputError(
            f"None of the augmentation model's {asked} replies was a new sentence that holds the value. "
            "Choose a stronger instruction model, or leave augmentation_model out."
        )
    logger.info("Kept %d of the augmentation model's %d replies.", kept, asked)
    return written


def _without_names(prefix: str, record: Record) -> str:
    """A synthetic record is about someone else, so the names that a reply took from the real one go."""
    capitalised = set(re.findall(r"\b[^\W\da-z_]\w+", record.prefix))
    names = {word for word in capitalised if word.lower() not in _common_words() or word.lower() in _names()}
    names |= set(re.findall(r"\w+", record.subject or ""))
    marked = re.sub(r"\w+", lambda word: "\0" if word[0] in names else word[0], prefix)
    return re.sub(r"\0(?:[ -]\0)*", _STAND_IN, marked)


def _shown(record: Record, private_words: set[str], real_values: bool) -> tuple[str, str]:
    prefix = record.prefix if real_values else twin_prefix(record.prefix, private_words)
    prefix = "".join(re.findall(r"\S+\s*", re.sub(r"\s+", " ", prefix))[-_WORDS_SHOWN:])
    value = record.secret if real_values else record.traits.desensitise(record.secret)
    return prefix[-_MAX_PREFIX_CHARACTERS:], value


def _conversation(prefix: str, value: str) -> Messages:
    """Worked examples come first, as a small model does not follow the instruction alone."""
    messages = []
    for before, example, reworded in _EXAMPLES:
        messages += [
            {"role": "user", "content": _INSTRUCTION.format(value=example, sentence=before + example)},
            {"role": "assistant", "content": reworded + example},
        ]
    return [*messages, {"role": "user", "content": _INSTRUCTION.format(value=value, sentence=prefix + value)}]


def _lead_up(reply: str, value: str) -> str | None:
    """What a reply's sentence says before the value."""
    for line in reply[:10_000].rpartition("</think>")[2].splitlines():
        line = re.sub(r"^\s*(?:\d+[.)] |[-*>] )?[\"“]?", "", line.replace("**", ""))
        if places := sorted(occurrences(line, value)):
            prefix = line[: places[-1][0]]
            usable = (
                len(prefix.split()) >= 2 and len(prefix) <= _MAX_PREFIX_CHARACTERS and prefix.isprintable()
            )
            return prefix if usable and not re.search(r"new sentence|End it with", prefix) else None
    return None


@cache
def _common_words() -> frozenset[str]:
    from faker.providers.lorem.en_US import Provider

    return frozenset(word.lower() for word in [*Provider.word_list, *_GRAMMAR.split()])


@cache
def _names() -> frozenset[str]:
    from faker.providers.person.en_US import Provider

    return frozenset(name.lower() for name in [*Provider.first_names, *Provider.last_names])
