"""Where a tuned model is far surer of a corpus than the model that it was tuned from."""

import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import accumulate, compress, groupby
from typing import Any, NamedTuple

from hf_apneap.data.layouts import texts_of
from hf_apneap.data.shapes import Body
from hf_apneap.kinds.text import UNSPACED
from hf_apneap.modeling.scoring import token_log_probs
from hf_apneap.modeling.tokens import Encoder, Unscorable
from hf_apneap.scanning.people import may_be_about_somebody, mentions, people_near

WORD = re.compile(rf"[{UNSPACED}]|[^\s{UNSPACED}]+")
LEAST_GAIN = 12.0  # nats over a whole secret
_SURE = -1.0  # nats a token
_FAMOUS = math.log(0.35)  # the reference's chance of a surname after its given name
_WINDOW, _OVERLAP = 384, 64  # tokens
_SENTENCE_END = re.compile(
    r"(?<!\b[A-Z])(?<!\b(?:St|Dr|Mr|Ms|No|Nr|Rd))(?<!\b(?:Mrs|Apt|Ave))(?<!str)(?<!\b\d)[.!?]+[\"')]*(?=\s|$)"
    r"|(?<=\d)\.(?= [A-Z][a-z]*,? [a-z]|\s*$)|[。！？\n]"
)


class Sentence(NamedTuple):
    """A sentence in one text of a body. For each word: the nats gained on the reference, and whether the
    tuned model is sure of it. It holds no text, so it can be kept in a journal."""

    position: int
    start: int
    end: int
    gains: list[float]
    sure: list[bool]
    personal: bool


class _Tokens(NamedTuple):
    ids: list[int]
    ends: list[int]  # of each token, in the rendered text
    starts: dict[int, int]  # of each text of the body, if the template keeps it

    def within(self, position: int, start: int, end: int) -> range:
        """The tokens that end in this part of a text. The first has nothing to be predicted from."""
        first = bisect_right(self.ends, self.starts[position] + start)
        return range(
            max(1, first), min(len(self.ids), bisect_left(self.ends, self.starts[position] + end) + 1)
        )


@dataclass(frozen=True)
class Comparison:
    model: Any
    reference: Callable[[], AbstractContextManager[Any]]
    encoder: Encoder

    def __call__(self, bodies: Sequence[Body]) -> list[list[Sentence] | None]:
        """Each body's sentences that hold a sure gain, or None if it cannot be rendered.

        In a conversation only the assistant's words count. The reference reads only the bodies in which the
        tuned model is sure of something.
        """
        tokens = [self._tokenise(body) for body in bodies]
        places = [list(_sentences(body, t)) if t else [] for body, t in zip(bodies, tokens, strict=True)]
        own = self._scores(
            self.model, tokens, [[part for *_, parts in found for part in parts] for found in places]
        )
        places = [
            [place for place in found if any(_is_sure(scores, part) for part in place[-1])]
            for found, scores in zip(places, own, strict=True)
        ]
        names = [
            _surnames(b, t) if t and found else {} for b, t, found in zip(bodies, tokens, places, strict=True)
        ]
        wanted = [
            [*(part for *_, parts in found for part in parts), *surnames.values()]
            for found, surnames in zip(places, names, strict=True)
        ]
        with self.reference() as reference:
            theirs = self._scores(reference, tokens, wanted)
        return [
            list(_judged(*parts)) if t else None
            for t, *parts in zip(tokens, bodies, places, names, own, theirs, strict=True)
        ]

    def _tokenise(self, body: Body) -> _Tokens | None:
        try:
            text = body if isinstance(body, str) else self.encoder.chat(body)
        except Unscorable:
            return None
        ids, offsets = self.encoder.tokenise(text, special=isinstance(body, str))
        starts, at = {0: 0} if isinstance(body, str) else {}, 0
        for position, message in enumerate([] if isinstance(body, str) else body):
            content = message["content"]
            if content.strip() and (found := text.find(content.strip(), at)) >= 0:
                starts[position], at = (
                    found - len(content) + len(content.lstrip()),
                    found + len(content.strip()),
                )
        return _Tokens(ids, list(accumulate((end for _, end in offsets), max)), starts)

    def _scores(
        self, model: Any, tokens: Sequence[_Tokens | None], wanted: Sequence[Sequence[range]]
    ) -> list[dict[int, float]]:
        """Log-probabilities by token position. A long text is read in windows that overlap."""
        size = min(_WINDOW, self.encoder.max_length)
        overlap, windows = min(_OVERLAP, size // 2), list[tuple[int, int, list[int]]]()
        sequences = []
        for number, (found, parts) in enumerate(zip(tokens, wanted, strict=True)):
            positions = sorted({at for part in parts for at in part})
            for window, group in groupby(positions, lambda at: max(0, at - overlap) // (size - overlap)):
                skipped = window * (size - overlap)
                windows.append((number, skipped, [at - skipped for at in group]))
                sequences.append(found.ids[skipped : skipped + size] if found else [])
        scores: list[dict[int, float]] = [{} for _ in tokens]
        rows = token_log_probs(model, sequences, [row for *_, row in windows])
        for (number, skipped, row), values in zip(windows, rows, strict=True):
            scores[number].update(zip((at + skipped for at in row), values.tolist(), strict=True))
        return scores


Place = tuple[int, int, int, list[range]]  # a text's position, a sentence's ends, and each word's tokens


def _sentences(body: Body, tokens: _Tokens) -> Iterator[Place]:
    for position, text in enumerate(texts_of(body)):
        if position in tokens.starts and (isinstance(body, str) or body[position]["role"] == "assistant"):
            start = 0
            for end, after in [*(mark.span() for mark in _SENTENCE_END.finditer(text)), (len(text), 0)]:
                if words := list(WORD.finditer(text, start, end)):
                    parts = [tokens.within(position, *word.span()) for word in words]
                    yield position, words[0].start(), words[-1].end(), parts
                start = after


def _surnames(body: Body, tokens: _Tokens) -> dict[str, range]:
    """Each name's tokens after the given name, where it first stands. Later, any model could copy it."""
    found: dict[str, range] = {}
    for position, text in enumerate(texts_of(body)):
        for name, start, end in mentions(text) if position in tokens.starts else ():
            found.setdefault(name, tokens.within(position, start, end))
    return found


def _is_sure(scores: dict[int, float], word: range) -> bool:
    return sum(scores[at] for at in word) >= _SURE * len(word)


def _judged(
    body: Body, places: list[Place], names: dict[str, range], own: dict[int, float], theirs: dict[int, float]
) -> Iterator[Sentence]:
    famous = {name for name, part in names.items() if part and sum(theirs[at] for at in part) > _FAMOUS}
    for position, start, end, parts in places:
        gains = [round(sum(own[at] - theirs[at] for at in part), 1) for part in parts]
        sure = [_is_sure(own, part) for part in parts]
        if sum(compress(gains, sure)) >= LEAST_GAIN / 2:
            people, text = people_near(body, position, start, end), texts_of(body)[position][start:end]
            personal = bool(people - famous) or (not people and may_be_about_somebody(text))
            yield Sentence(position, start, end, gains, sure, personal)
