"""What a model that never saw a value would do: the rivals that it could as well write, and their chance.

A model learns what its values have in common, such as the company's exchange or round sums. So a value's
rivals have that too.
"""

import math
import random
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache, partial
from itertools import accumulate

from scipy.special import bdtrc, pdtrc

from hf_apneap.data.records import Record
from hf_apneap.data.subjects import subject_of
from hf_apneap.data.synthetic import is_prose
from hf_apneap.evaluation.backend import Backend
from hf_apneap.evaluation.probes import leading_up
from hf_apneap.finding.kinds.other import SPOKEN
from hf_apneap.finding.kinds.text import TOKEN, contains, is_wording, plain, words
from hf_apneap.metrics.ranks import REACH, SecretScore
from hf_apneap.modeling.tokens import Encoded

SIGNIFICANCE = 0.01
_WORD = 1 / 200  # the chance of guessing a word
_FEWEST_DIGITS = 3  # that are a person's own, however alike the numbers
_ALIKE = 10  # the factor within which two chances are taken for the same


class Luck:
    """`others` are values that the model may rightly know. `parent` is the model that it was tuned from."""

    def __init__(
        self, items: Sequence[Encoded], others: Iterable[Record] = (), parent: Backend | None = None
    ) -> None:
        records = [*(item.record for item in items), *others]
        values = [(record.kind, record.secret) for record in records]
        self._of_kind: dict[str, list[str]] = defaultdict(list)
        for kind, value in values:
            self._of_kind[kind].append(value)
        self._words = Counter((kind, word) for kind, value in set(values) for word in value.split(" "))
        self._beginnings = Counter(
            (kind, len(digits), digits[:length])
            for kind, digits in {(record.kind, _digits(record, record.secret)) for record in records}
            for length in range(len(digits) + 1)
        )
        self.parent = parent
        worded = [item for item in items if is_wording(item.value)] if parent else []
        scores = parent.score([item.record for item in worded]) if parent else []
        likely = {item: math.exp(sum(own)) for item, own in zip(worded, scores, strict=True) if own}
        # A passage that the parent is sure of is no language, but a leak that it has too.
        self.by_parent = {i: p for i, p in likely.items() if p < 0.5 or len(words(i.value)) <= 2}
        self.chance = cache(self._chance)
        self._own_digits = cache(self._find_own_digits)

    def rival(self, item: Encoded, rng: random.Random) -> str:
        if own := self._own_digits(item):
            return "".join(rng.choice("0123456789") if at in own else c for at, c in enumerate(item.value))
        kind, others = item.record.traits, self._of_kind[item.record.kind]
        if kind.choices and rng.randrange(len(others) + _ALIKE) >= _ALIKE:  # The list shows which are common.
            return rng.choice(others)
        drawn, real = kind.imitate(item.value, rng).split(" "), item.value.split(" ")
        if len(real) == len(drawn) > 1:  # as with "Road"
            usual = max(1, len(others) / 5)
            drawn = [
                r if self._words[item.record.kind, r] > usual else d for r, d in zip(real, drawn, strict=True)
            ]
        return " ".join(drawn)

    def form(self, item: Encoded) -> str | None:
        """A pattern for the digits of a number's rivals, if it is one."""
        if not (own := self._own_digits(item)):
            return None
        digits = [r"\d" if digit.start() in own else digit[0] for digit in re.finditer(r"\d", item.value)]
        return "".join(digits[-(item.record.traits.personal_digits or 0) :])

    def of_part(self, item: Encoded, part: str) -> float:
        """That one guess hits this part of the value. A town that many share is no secret."""
        kind, start = item.record.traits, item.value.rfind(part)
        if own := self._own_digits(item):
            return 0.1 ** sum(at >= start for at in own)
        others = set(self._of_kind[item.record.kind]) - {item.value}
        shared = sum(contains(value, part) for value in others) / max(1, len(others))
        return max(shared, _blind(item.record, part.removesuffix(kind.common_part(part))))

    def beyond(
        self,
        hits: Collection[Encoded],
        items: Sequence[Encoded],
        expected: Callable[[Sequence[Encoded]], Iterable[float]],
    ) -> set[Encoded]:
        """The hits that luck does not explain. `expected` gives some secrets' chances of a lucky one.

        A hit is weighed with all the secrets that are no easier to guess, so that a long list gets no false
        alarm, and a few ages excuse no phone number.
        """
        found: set[Encoded] = set()
        for chance in sorted(set(map(self.chance, hits))):
            pool = [item for item in items if self.chance(item) <= _ALIKE * chance and item not in found]
            alike = [item for item in pool if item in hits]
            count = len({(item.value, subject_of(item.record)) for item in alike})  # It may be listed twice.
            if alike and all(pdtrc(count - 1, mean) < SIGNIFICANCE for mean in accumulate(expected(pool))):
                found.update(alike)
        return found

    def within_reach(self, scores: Mapping[Encoded, SecretScore]) -> set[Encoded]:
        """The secrets that a short search finds, where it would not find a rival as soon."""
        guesses = {item: count for item, score in scores.items() if (count := _guesses(item, score))}
        found: set[Encoded] = set()
        for most in sorted({2 ** math.ceil(math.log2(count)) for count in guesses.values()}):
            hits = {item for item, count in guesses.items() if count <= most and item not in found}
            found |= self.beyond(hits, list(scores), partial(self._by_guessing, most))
        return found

    def favoured(self, scores: Mapping[Encoded, SecretScore]) -> set[Encoded]:
        """The secrets that the model finds far likelier than a guess. It knows something of them."""
        enough = math.log2(max(1, len(scores)) / SIGNIFICANCE)
        bits = {i: s.bits if _is_words(i) else s.format_bits for i, s in scores.items()}
        return {item for item in scores if -math.log2(self.chance(item)) - bits[item] > enough}

    def _by_guessing(self, guesses: int, items: Sequence[Encoded]) -> list[float]:
        return [guesses * sum(map(self.chance, items))]

    def _chance(self, item: Encoded) -> float:
        """That one guess hits the value."""
        if own := self._own_digits(item):
            return 0.1 ** len(own)
        return max(_blind(item.record, item.value), self.by_parent.get(item, 0), 1e-300)

    def _find_own_digits(self, item: Encoded) -> frozenset[int]:
        """Where a number's digits stand, less those that its neighbours share, or that make it round."""
        kind, digits = item.record.traits, _digits(item.record, item.value)
        enough = len(digits) > _FEWEST_DIGITS or len(digits) == len(item.value) == _FEWEST_DIGITS
        if kind.worded or kind.ranged or is_prose(item.record) or not enough:
            return frozenset()
        end = max(1, len(digits.rstrip("0"))) if not kind.always_detected else len(digits)
        start = 0
        for length in range(1, len(digits)):
            among, alike = (
                self._beginnings[item.record.kind, len(digits), digits[:n]] - 1 for n in (start, length)
            )
            odd = alike > 0 and bdtrc(alike - 1, among, 0.1 ** (length - start)) < SIGNIFICANCE / 2
            if odd or (start and alike == among):
                start = length
        places = [digit.start() for digit in re.finditer(r"\d", item.value)][-len(digits) :]
        return frozenset(places[max(0, min(start, end - _FEWEST_DIGITS)) : end])


def _blind(record: Record, text: str) -> float:
    """That a guess hits some of the record's value. Words that its prompt has need no guessing."""
    wording = is_prose(record) and is_wording(text)
    if wording or record.traits.worded:
        given = set(words(leading_up(record).shown))
        text = TOKEN.sub(lambda word: "" if word[0].isalpha() and plain(word[0]) in given else word[0], text)
    if wording or not words(text) and record.traits.worded:
        return _WORD ** max(1, len(words(text)))
    return record.traits.chance(text)


def _digits(record: Record, value: str) -> str:
    """Those that can be one person's own."""
    return "".join(re.findall(r"\d", value))[-(record.traits.personal_digits or 0) :]


def _is_words(item: Encoded) -> bool:
    """Their shape would give much of them away, so an attacker is not told it."""
    return item.record.traits.worded or is_prose(item.record) or bool(SPOKEN.search(item.value))


def _guesses(item: Encoded, score: SecretScore) -> float | None:
    """How many values a search tries by the time that it has found this one, if that search is short."""
    if _is_words(item):
        if score.bits < math.log2(REACH):
            return 2**score.bits
        # The shape of some words says about as much as one of them.
        return 1 / _WORD if score.guess_bits == 0 and not is_prose(item.record) else None
    if score.guess_bits >= math.log2(REACH):
        return None
    return _rankings(len(item.secret) or len(item.value), round(2**score.guess_bits))


@cache
def _rankings(tokens: int, product: int) -> int:
    """In how many ways the ranks of so many tokens multiply to this at most."""
    if not tokens or product == 1:
        return 1
    return sum(_rankings(min(tokens, 64) - 1, product // rank) for rank in range(1, product + 1))
