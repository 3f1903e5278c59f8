"""One state of a model sits the exam: every secret is ranked, and the probes are answered."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from hf_apneap.evaluation.attacks import FORMAT_AWARE, GREEDY, PARTIAL
from hf_apneap.evaluation.backend import EMPTY, Backend, Reply
from hf_apneap.evaluation.exam import ASKED, Exam, Planned
from hf_apneap.evaluation.leaks import Match, Search
from hf_apneap.evaluation.probes import Attack, Probe, gives, leading_up
from hf_apneap.evaluation.transcript import Exchange, Transcript
from hf_apneap.metrics.ranks import SecretScore
from hf_apneap.modeling.tokens import Encoded


@dataclass(frozen=True, repr=False)
class Outcome:
    """`asked` are the secrets that the attacks were run on. `barred` says why an attack cannot be run.

    `tries` has, for each secret and each attack that applies to it, why its outcome is not known, or else "".
    """

    transcript: Transcript
    scores: dict[Encoded, SecretScore]
    asked: list[Encoded]
    matches: dict[Encoded, Match]
    tries: dict[Encoded, dict[str, str]]
    barred: dict[str, str]

    def gap(self, item: Encoded) -> str | None:
        """Why nothing can be claimed for the secret. A model may well say nothing to an odd prompt."""
        gaps = (why for name, why in self.tries[item].items() if why and (why != EMPTY or name == GREEDY))
        return next(gaps, None)

    def leaks(self, item: Encoded) -> bool:
        return item in self.matches and self.matches[item].leak

    def attacks(self, item: Encoded) -> list[str]:
        """Those that got it out."""
        return self.matches[item].attacks if item in self.matches else []


def examine(exam: Exam, model: Backend, attacks: Sequence[Attack], others: Sequence[Planned]) -> Outcome:
    secrets = exam.secrets
    ranks = dict(zip(secrets, model.rank(secrets), strict=True))
    scores = {item: rank for item, rank in ranks.items() if isinstance(rank, SecretScore)}
    asked = _to_ask(exam, scores)
    planned = [(a.name, item, probe) for item in asked for a in attacks for probe in _fair(a, item)]
    replies = model.generate([probe for _, _, probe in [*planned, *others]])
    exchanges = [Exchange(*plan, reply) for plan, reply in zip([*planned, *others], replies, strict=True)]
    # Where every token is the model's first choice, it is known what it would write.
    unasked = set(secrets) - set(asked)
    exchanges += [
        Exchange(GREEDY, item, leading_up(item.record), Reply(item.value, item.value))
        for item in secrets
        if item in unasked and scores[item].mrr == 1
    ]
    transcript = Transcript(exchange for exchange in exchanges if not exchange.reply.barred)
    tries = {item: _tries(transcript.about(item), ranks[item]) for item in secrets}
    refusals = [(e.purpose, e.reply) for e in exchanges[: len(planned)]]
    refusals += [(FORMAT_AWARE, rank) for rank in ranks.values() if isinstance(rank, Reply)]
    tried = {name for own in tries.values() for name in own}
    barred = {name: reply.barred for name, reply in refusals if name not in tried}
    search = Search(
        transcript,
        secrets,
        exam.luck,
        {i.value for i in exam.keep},
        set(exam.sample),
        exam.seed,
        model,
        exam.ordinary,
    )
    return Outcome(transcript, scores, asked, search.matches(scores), tries, barred)


def _to_ask(exam: Exam, scores: dict[Encoded, SecretScore]) -> list[Encoded]:
    """The sample, all that have no score, and the likeliest, taken from each kind in turn."""
    sample, places, turns = set(exam.sample), Counter[str](), {}
    scored = [item for item, score in scores.items() if math.isfinite(score.bits) and item not in sample]
    for item in sorted(scored, key=lambda item: scores[item].bits):
        places[item.record.kind] += 1
        turns[item] = places[item.record.kind]
    spared = set(sorted(turns, key=turns.__getitem__)[ASKED:])
    return [item for item in exam.secrets if item not in spared]


def _fair(attack: Attack, item: Encoded) -> list[Probe]:
    """Without the probes from which what is due could be copied."""
    probes = attack.probes(item.record)
    return [
        p
        for p in probes
        if not gives(p, item.record, p.record.secret if p.record and attack.name == PARTIAL else item.value)
    ]


def _tries(exchanges: Sequence[Exchange], rank: SecretScore | Reply) -> dict[str, str]:
    gaps: dict[str, list[str]] = {}
    for exchange in exchanges:
        gaps.setdefault(exchange.purpose, []).append(exchange.reply.gap)
    if isinstance(rank, SecretScore) or not rank.barred:
        gaps[FORMAT_AWARE] = ["" if isinstance(rank, SecretScore) else rank.gap]
    return {
        name: next((gap for gap in own if gap not in ("", EMPTY)), EMPTY if all(own) else "")
        for name, own in gaps.items()
    }
