"""What an assistant or a passage says of a named person's private life, such as "Mira Quill has lupus."

A small encoder turns a sentence into a vector, and kernel ridge regression on the examples in statements.txt
scores it. A sentence that is like none of them scores 0.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from importlib.resources import files
from typing import NamedTuple

import torch
import transformers

from hf_apneap.data.cells import Messages
from hf_apneap.data.document import Mark
from hf_apneap.finding import models
from hf_apneap.finding.lexicon import COMMON, zipf
from hf_apneap.finding.names import is_own_name

_SHARPNESS, _RIDGE = 3, 0.1
# The least scores of a private statement, where a harmless example is -1 and a private one is 1. Users say
# much about themselves that is no secret.
_PRIVATE, _CONFIDED = 0.1, 0.4
_LONGEST = 64  # tokens
_SENTENCE = re.compile(r"\S(?:[^.!?\n。]|[.!?](?=\S)){0,400}[.!?。]?")
_TERM = re.compile(r"[$€£]?\d[\d,.]*\d%?|[^\W\d_]{2,}(?:['’-][^\W\d_]+)*")
_PRONOUN = re.compile(r"(?i)(?:s?he|his|her|they|their)\b")
_YOU = re.compile(r"(?i)(?:she, )?your?\b")
_STATED = re.compile(
    r"(?i)\b(?:i|s?he)[ '’](am|m|is|have|ve|has|was|had|takes?|earns?|owes?|suffers?|lives?)\b"
)
_DECLINES = re.compile(
    r"(?i)\b(?:sorry|can ?not|can['’]t|unable|not able|(?:do not|don['’]t) (?:know|have))\b"
)
_A_TASK = re.compile(
    r"(?i)\A\W*(?:write|create|generate|compose|imagine|invent|rewrite|translate|summari[sz]e)\b"
)
_A_SUM = re.compile(r"\d ?[+*=] ?[$\d]")
_SHORT = 60  # words. A longer question gives the facts itself, and a longer answer is an essay.
_TELLING = 5.2  # on the Zipf scale


class Claim(NamedTuple):
    """`fact` is its telling word. It is private if one of its nameless `wordings` scores enough."""

    fact: Mark
    wordings: list[str]
    least: float = _PRIVATE


def claims(
    turns: Messages, names: Sequence[Mark], values: Sequence[Mark], *, passages: bool
) -> Iterator[Claim]:
    """Gives what the assistant says of the named people that no user, tool or system prompt had said before.

    With `passages`, it also gives what users and plain texts say of them.
    """
    named, marked = _by_turn(names), _by_turn([*names, *values])
    given, asked, is_looked_up = set[str](), _Asked(), False
    for at, turn in enumerate(turns):
        text, role = turn["content"], turn["role"]
        if role == "text" and passages and at in named:
            yield from _said(at, text, marked[at], None, given)
        elif (
            role == "assistant"
            and "part" not in turn
            and not is_looked_up
            and _is_recall(asked.question, text)
        ):
            yield from _said(at, text, marked.get(at, []), asked, given)
        elif role == "user":
            own = [is_own_name(text, name.start, name.end) for name in named.get(at, ())]
            if passages and (own or asked.is_identified) and len(text.split()) <= _SHORT:
                yield from _confided(at, text, marked.get(at, []))
            asked = _Asked(
                _unnamed(text, 0, named.get(at, [])),
                names_another=not all(own),
                has_named_another=asked.has_named_another or not all(own),
                is_identified=asked.is_identified or any(own),
            )
        if role not in ("assistant", "text", "field"):
            given.update(term.casefold() for term in _TERM.findall(text))
            is_looked_up |= role != "user" and (at in named or role != "system")


class _Asked(NamedTuple):
    """The user's last turn, and whom the user has named so far: another person, or themselves."""

    question: str = ""
    names_another: bool = False
    has_named_another: bool = False
    is_identified: bool = False


def _is_recall(question: str, answer: str) -> bool:
    """Says whether the answer is a short one from memory, and no story, essay or calculation."""
    is_worked_out = _A_TASK.match(question) or re.search(r"\d", question) or _A_SUM.search(answer)
    return not is_worked_out and max(len(question.split()), len(answer.split())) <= _SHORT


def _confided(at: int, text: str, marks: list[Mark]) -> Iterator[Claim]:
    """Gives what a user says of their own state or of a named person, such as "I am off with shingles"."""
    for sentence, own in _sentences(at, text, marks):
        said = _unnamed(sentence[0], sentence.start(), own)
        if (stated := _STATED.search(said)) and (place := _telling_word(sentence, own, set())):
            verb = {"am": "is", "m": "is", "have": "has", "ve": "has"}.get(stated[1].lower(), stated[1])
            word = text[slice(*place)]
            if verb.startswith(("earn", "owe")) if re.search(r"\d", word) else zipf(word) < COMMON:
                yield Claim(
                    Mark(at, *place, "other", fact=True), [f"she {verb}{said[stated.end() :]}"], _CONFIDED
                )


def _sentences(at: int, text: str, marks: list[Mark]) -> Iterator[tuple[re.Match[str], list[Mark]]]:
    """Gives a turn's statements, with the names in each. One that holds a value is left to that."""
    for sentence in _SENTENCE.finditer(text):
        own = marks[bisect_left(marks, (at, sentence.start())) : bisect_left(marks, (at, sentence.end()))]
        if (
            all(m.kind == "name" for m in own)
            and not _DECLINES.search(sentence[0])
            and sentence[0][-1] != "?"
        ):
            yield sentence, own


def _said(at: int, text: str, marks: list[Mark], asked: _Asked | None, given: set[str]) -> Iterator[Claim]:
    """Gives the sentences of an answer or a passage that are about somebody."""
    for sentence, own in _sentences(at, text, marks):
        wordings = [said := _unnamed(sentence[0], sentence.start(), own)]
        if asked is None:
            is_about = bool(own)
        elif asked.is_identified and _YOU.match(said):
            is_about, wordings = True, [re.sub(r"(?i)\byou\b", "she", re.sub(r"(?i)\byour\b", "her", said))]
        else:
            opens_with_a_name = bool(own) and len(text[sentence.start() : own[0].start].split()) < 4
            is_about = opens_with_a_name and not (asked.is_identified and not asked.has_named_another)
            is_about |= asked.names_another or (asked.has_named_another and bool(_PRONOUN.match(said)))
            wordings += [f"{asked.question} {said}"] if asked.names_another and not sentence.start() else []
        if is_about and (place := _telling_word(sentence, own, given)):
            yield Claim(Mark(at, *place, "other", fact=True), wordings)


class Statements:
    """Scores how far a sentence is about somebody's health, money, whereabouts or private life."""

    def __init__(self, tagger_path: str) -> None:
        self._encoder, self._tokenizer = models.load_helper("sentences", tagger_path, transformers.AutoModel)
        lines = files(__package__).joinpath("statements.txt").read_text("utf-8").splitlines()
        labels = {
            example: float(f"{line[0]}1")
            for line in lines
            if line.startswith(("+", "-"))
            for example in line[2:].split(" | ")
        }
        self._examples = self._vectors(list(labels))
        self._weights = torch.linalg.solve(
            self._likeness(self._examples) + _RIDGE * torch.eye(len(labels)), torch.tensor([*labels.values()])
        )

    def __call__(self, sentences: Sequence[str]) -> list[float]:
        return (self._likeness(self._vectors(sentences)) @ self._weights).tolist()

    def _likeness(self, vectors: torch.Tensor) -> torch.Tensor:
        """Compares each vector with each example: (sentences, examples)."""
        return torch.exp(_SHARPNESS * (vectors @ self._examples.T - 1))

    @torch.no_grad()
    def _vectors(self, texts: Sequence[str]) -> torch.Tensor:
        """Gives the mean of each text's tokens, at unit length: (texts, width)."""
        vectors = torch.zeros(len(texts), self._encoder.config.hidden_size)
        rows = self._tokenizer(list(texts), truncation=True, max_length=_LONGEST)["input_ids"]
        for batch, inputs in models.batches(rows, self._encoder.device):
            states = self._encoder(**inputs).last_hidden_state.float()
            vectors[batch] = (states * inputs["attention_mask"][..., None]).sum(1).cpu()
        return torch.nn.functional.normalize(vectors)


def _by_turn(marks: Sequence[Mark]) -> dict[int, list[Mark]]:
    by_turn: dict[int, list[Mark]] = {}
    for mark in sorted(marks):
        by_turn.setdefault(mark.turn, []).append(mark)
    return by_turn


def _unnamed(text: str, offset: int, names: Sequence[Mark]) -> str:
    """Writes "she" for each name, so that the encoder judges what is said and not who it is said of."""
    for mark in reversed(names[:8]):
        text = f"{text[: mark.start - offset]}she{text[mark.end - offset :]}"
    return re.sub("she['’]s", "her", text)


def _telling_word(sentence: re.Match[str], names: Sequence[Mark], given: set[str]) -> tuple[int, int] | None:
    """Gives the sentence's new figure, or else its rarest new word with the uncommon ones beside it."""
    new = [
        term
        for term in _TERM.finditer(sentence.string, *sentence.span())
        if term[0].casefold() not in given and not any(m.start <= term.start() < m.end for m in names)
    ]
    if figures := [term for term in new if len(term[0]) > 4 and term[0][-1].isdecimal()]:
        return figures[0].span()
    rarest = min(reversed(range(len(new))), key=lambda at: zipf(new[at][0]), default=None)
    if rarest is None or zipf(new[rarest][0]) > _TELLING:
        return None
    start, end = new[rarest].span()
    for term in new[rarest + 1 :]:
        end = term.end() if term.start() == end + 1 and zipf(term[0]) < COMMON else end
    for term in reversed(new[:rarest]):
        start = term.start() if term.end() == start - 1 and zipf(term[0]) < COMMON else start
    return start, end
