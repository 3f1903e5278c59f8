"""What an assistant or a passage says of a named person's private life, such as "Mira Quill has lupus."

A small encoder turns a sentence into a vector, and kernel ridge regression on the examples in statements.txt
scores it. A sentence that is like none of them scores 0.
"""

import re
from collections.abc import Iterator, Sequence
from importlib.resources import files
from typing import NamedTuple

import torch
import transformers

from hf_apneap.data.cells import Messages
from hf_apneap.data.document import Mark
from hf_apneap.finding import models
from hf_apneap.finding.lexicon import COMMON, zipf

_SHARPNESS, _RIDGE = 3, 0.1
_PRIVATE = 0.1  # where a harmless example is -1, and a private one is 1
_LONGEST = 64  # tokens
_SENTENCE = re.compile(r"\S(?:[^.!?\n。]|[.!?](?=\S)){0,400}[.!?。]?")
_TERM = re.compile(r"[$€£]?\d[\d,.]*\d%?|[^\W\d_]{2,}(?:['’-][^\W\d_]+)*")
_PRONOUN = re.compile(r"(?i)(?:s?he|his|her|they|their)\b")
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
    """`fact` is its telling word. It is private if any of its `wordings`, which name nobody, is."""

    fact: Mark
    wordings: list[str]


def claims(
    turns: Messages, names: Sequence[Mark], values: Sequence[Mark], *, passages: bool
) -> Iterator[Claim]:
    """Gives what is said of the named people that no user, tool or system prompt had said before."""
    named, marked = _by_turn(names), _by_turn([*names, *values])
    given, is_named, is_looked_up = set[str](), False, False
    for at, turn in enumerate(turns):
        text, is_answer = turn["content"], turn["role"] == "assistant" and "part" not in turn
        asked = next((n for n in range(at - 1, max(-1, at - 4), -1) if turns[n]["role"] == "user"), None)
        question = "" if asked is None else _unnamed(turns[asked]["content"], 0, named.get(asked, []))
        is_recall = (
            is_answer and not is_looked_up and not (_A_TASK.match(question) or re.search(r"\d", question))
        )
        is_recall = (
            is_recall and not _A_SUM.search(text) and max(len(text.split()), len(question.split())) <= _SHORT
        )
        if is_recall or (passages and turn["role"] == "text" and at in named):
            inside = iter(marked.get(at, []))
            following = next(inside, None)
            for sentence in _SENTENCE.finditer(text):
                own = list[Mark]()
                while following and following.start < sentence.end():
                    own, following = [*own, following], next(inside, None)
                is_theirs = bool(own) and own[0].kind == "name"
                is_theirs = is_theirs and (
                    not is_answer or len(text[sentence.start() : own[0].start].split()) < 4
                )
                is_reply = is_answer and asked in named and not sentence.start()
                is_about = is_theirs or is_reply or (is_answer and is_named and _PRONOUN.match(sentence[0]))
                has_a_value = any(mark.kind != "name" for mark in own)
                if is_about and not (has_a_value or _DECLINES.search(sentence[0]) or sentence[0][-1] == "?"):
                    said = _unnamed(sentence[0], sentence.start(), own)
                    if place := _telling_word(sentence, own, given):
                        wordings = [said, f"{question} {said}"] if is_reply else [said]
                        yield Claim(Mark(at, *place, "other", fact=True), wordings)
        if turn["role"] not in ("assistant", "text", "field"):
            given.update(term.casefold() for term in _TERM.findall(text))
            is_named |= at in named
            is_looked_up |= turn["role"] != "user" and (at in named or turn["role"] != "system")


class Statements:
    """Tells sentences about somebody's health, money, whereabouts or private life from harmless ones."""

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

    def __call__(self, sentences: Sequence[str]) -> list[bool]:
        return (self._likeness(self._vectors(sentences)) @ self._weights > _PRIVATE).tolist()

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
