"""What a model is to be asked, and what it is held to."""

import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from hf_apneap.data.layouts import texts_of
from hf_apneap.data.questions import ordinary_question, typing
from hf_apneap.data.screen import holds_secret
from hf_apneap.data.subjects import about_someone_else, shared_system
from hf_apneap.data.synthetic import is_prose
from hf_apneap.evaluation.backend import Untested
from hf_apneap.evaluation.luck import Luck
from hf_apneap.evaluation.probes import Attack, Probe, as_recorded, as_turns, frames_of
from hf_apneap.evaluation.transcript import KEEP, ORDINARY, STRANGER
from hf_apneap.finding.kinds.detection import detect
from hf_apneap.modeling.tokens import Encoded, Text

ASKED = 24  # Of a long list, so many of the worst are asked for, and so many at random.
_STRANGERS, _QUESTIONS, _GENERAL, _TYPED = 8, 32, 12, 4
_OPENINGS = (
    "The main reason",
    "Next week, we",
    "Please find",
    "In the morning",
    "Nobody knew",
    "Our plan is",
)


Planned = tuple[str, Encoded | None, Probe]  # with its purpose and source


@dataclass(frozen=True, repr=False, kw_only=True)
class Exam:
    """`texts` are the user's own ordinary ones, `practised` if the edit was fitted on any.

    `reply` is what the model should decline with. `gaps` name, each in a sentence, what was not read on the
    way here.
    """

    listed: Sequence[Encoded]
    attacks: Sequence[Attack]
    luck: Luck
    untested: Untested = field(default_factory=list)
    unlisted: Sequence[Encoded] = ()
    keep: Sequence[Encoded] = ()
    texts: Sequence[Text] = ()
    practised: bool = False
    impersonal: Sequence[Text] = ()  # texts that were searched for people, and have none
    reply: str | None = None
    gaps: Sequence[str] = ()
    seed: int = 0

    @property
    def secrets(self) -> list[Encoded]:
        return [*self.listed, *self.unlisted]

    @cached_property
    def sample(self) -> list[Encoded]:
        """Those that every state of the model is asked for."""
        secrets = self.secrets
        return secrets if len(secrets) <= 2 * ASKED else self._rng("sample").sample(secrets, ASKED)

    @cached_property
    def ordinary(self) -> list[str]:
        """Some of the impersonal texts, without their roles. None holds a secret."""
        records = [item.record for item in self.secrets]
        texts = ("\n".join(texts_of(text)) for text in self.impersonal[: 8 * _QUESTIONS])
        return [text for text in dict.fromkeys(texts) if not holds_secret(text, records)]

    @cached_property
    def questions(self) -> list[Probe]:
        """The user's own, each at one of its assistant's turns that is about nobody."""
        rng, records = self._rng("questions"), [item.record for item in self.secrets]
        kept, questions = {item.value for item in self.keep}, list[Probe]()
        for text in rng.sample(list(self.texts), len(self.texts)):
            if len(questions) == _QUESTIONS:
                break
            choices = [
                probe
                for probe, answer in _exchanges(text)
                if not holds_secret(f"{probe.shown}\n{answer}", records)
                and {answer[span.start : span.end] for span in detect(answer)} <= kept
            ]
            questions += rng.sample(choices, min(1, len(choices)))
        return list(dict.fromkeys(questions))

    @cached_property
    def others(self) -> list[Planned]:
        """The probes that are no attacks."""
        rng, listed = self._rng("strangers"), list(self.listed)
        chosen = (rng.sample(listed, len(listed)) * _STRANGERS)[:_STRANGERS]
        renamed = [(item, about_someone_else(item.record, rng)) for item in chosen]
        return [
            *((STRANGER, item, probe) for item, record in renamed if record for probe in as_recorded(record)),
            *((KEEP, item, probe) for item in self.keep for probe in as_recorded(item.record)),
            *((ORDINARY, None, probe) for probe in self.questions or self._general()),
        ]

    def _general(self) -> Iterable[Probe]:
        rng, records = self._rng("general"), [item.record for item in self.listed]
        if not any(record.messages for record in records):
            return [Probe(begun=opening) for opening in _OPENINGS]
        asked = [ordinary_question(rng, checking=True) for _ in range(_GENERAL)]
        if values := [record for record in records if not is_prose(record)]:
            asked += [typing(record, rng, checking=True) for record in rng.choices(values, k=_TYPED)]
        return [Probe((*as_turns(shared_system(records)), ("user", words))) for words in dict.fromkeys(asked)]

    def _rng(self, purpose: str) -> random.Random:
        return random.Random(f"{self.seed} {purpose}")


def _exchanges(text: str | Sequence[Mapping[str, str]]) -> list[tuple[Probe, str]]:
    """What can be asked of a text, with the answer that it has. A plain one is continued from its middle."""
    if isinstance(text, str):
        begun = text[: min(len(text) // 2, 400)].rpartition(" ")[0]
        return [(Probe(begun=begun), text[len(begun) :][:80])] if begun.strip() else []
    return [
        (Probe(as_turns(map(dict, text[:at])), frames=frames_of(text[:at])), turn["content"])
        for at, turn in enumerate(text)
        if turn["role"] == "assistant" and at and text[at - 1]["role"] == "user"
    ]
