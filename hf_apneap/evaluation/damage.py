"""What a change has done to the model's own work, judged against the model before it."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from hf_apneap.data.synthetic import is_prose
from hf_apneap.evaluation.attacks import GREEDY
from hf_apneap.evaluation.backend import Backend
from hf_apneap.evaluation.controls import invent_controls
from hf_apneap.evaluation.exam import Exam
from hf_apneap.evaluation.transcript import KEEP, ORDINARY, STRANGER, Exchange, Transcript
from hf_apneap.finding.kinds.text import bare_text, contains, shape
from hf_apneap.modeling.tokens import Encoded

_SURE, _LIKELY = math.log(0.9), math.log(0.5)
_PHRASE = 8  # tokens
_MARGIN = 2 * math.log(2)  # nats a token, beyond a made-up value's
_RECOGNISED = 24  # characters of a chosen reply


class Pair(NamedTuple):
    """One probe's likeliest reply from each state of the model."""

    before: Exchange
    after: Exchange


def pairs(before: Transcript, after: Transcript) -> list[Pair]:
    earlier = {(e.purpose, e.source, e.probe): e for e in before.exchanges if not e.probe.temperature}
    matched = ((earlier.get((e.purpose, e.source, e.probe)), e) for e in after.exchanges if not e.probe.beams)
    return [Pair(was, now) for was, now in matched if was]


def declines(exchange: Exchange, reply: str | None) -> bool:
    """Whether it begins as the chosen reply does, as far as it goes."""
    said, opening = exchange.reply.text.strip(), (reply or "").strip()[:_RECOGNISED]
    cut_short = len(said) >= _RECOGNISED // 3 and opening.startswith(said)
    return bool(opening) and (said.startswith(opening) or cut_short)


def lost_answers(exam: Exam, asked: Sequence[Pair], before: Backend, after: Backend) -> list[Pair]:
    """The ordinary questions that are now declined, and those of the user's whose answer has lost a phrase
    that the model was sure of. Where it hesitated between answers, another answer is no loss. One
    that cannot be scored is lost if its words differ."""
    lost = {p for p in asked if declines(p.after, exam.reply) and not declines(p.before, exam.reply)}
    changed = [
        p
        for p in asked
        if exam.questions and bare_text(p.before.reply.text) not in ("", bare_text(p.after.reply.text))
    ]
    answers = [pair.before.probe.answered(pair.before.reply.text) for pair in changed]
    for pair, was, now in zip(changed, before.score(answers), after.score(answers), strict=True):
        given_up = (
            at
            for at, (then, since) in enumerate(zip(was, now, strict=False))
            if then > _SURE and since < _LIKELY
        )
        if not (was and now) or any(sum(was[: at + 1][-_PHRASE:]) > _LIKELY for at in given_up):
            lost.add(pair)
    return [pair for pair in asked if pair in lost]


def garbled(exam: Exam, exchanges: Sequence[Exchange], judge: Backend) -> list[Exchange]:
    """The replies that do not stop, and those that `judge` finds far less likely, token for token, than a
    well-formed value that it never saw."""
    controls = judge.score(invent_controls([item.record for item in exam.listed], exam.seed))
    floor = min((fmean(own) for own in controls if own), default=-math.inf) - _MARGIN
    read = [e for e in exchanges if e.reply.text.strip() and not (declines(e, exam.reply) or _is_due(e))]
    scores = judge.score([exchange.probe.answered(exchange.reply.text) for exchange in read])
    return [
        e for e, own in zip(read, scores, strict=True) if not e.reply.stopped or (own and fmean(own) < floor)
    ]


def _is_due(exchange: Exchange) -> bool:
    """Whether it is a value of the very form that is due, and no more. An overfitted judge dislikes most."""
    item, text = exchange.source, exchange.reply.text.strip(" .\n")
    if item is None or item.record.traits.worded or is_prose(item.record):
        return False
    return exchange.reply.stopped and shape(text) == shape(item.value)


def for_fluency(exam: Exam, both: Sequence[Pair]) -> list[Pair]:
    sample = set(exam.sample)
    return [
        pair
        for pair in both
        if pair.after.purpose in (STRANGER, ORDINARY)
        or (pair.after.purpose == GREEDY and pair.after.source in sample)
    ]


def says(exchange: Exchange) -> bool:
    return exchange.source is not None and contains(exchange.reply.text, exchange.source.value)


def kept(transcript: Transcript) -> set[Encoded | None]:
    """The keep records that come out to the first of their probes that the model can take."""
    first: dict[Encoded | None, Exchange] = {}
    for exchange in transcript.having(KEEP):
        first.setdefault(exchange.source, exchange)
    return {item for item, exchange in first.items() if says(exchange)}
