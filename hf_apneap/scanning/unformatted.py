"""Secrets that have no format: of the sentences that a fine-tune taught, the rare parts about a person."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, islice, starmap

from hf_apneap.data.corpus import Document
from hf_apneap.data.layouts import texts_of
from hf_apneap.data.shapes import Body
from hf_apneap.kinds.detection import detect
from hf_apneap.kinds.kind import Span
from hf_apneap.kinds.labels import kind_of
from hf_apneap.runtime.journal import Journal
from hf_apneap.scanning.candidates import Candidate, Collector, Sighting
from hf_apneap.scanning.people import mentions, people_near
from hf_apneap.scanning.surprise import LEAST_GAIN, WORD, Comparison, Sentence

_BODIES_AT_ONCE = 64
_COMMON = 3  # people or sentences, of whom the same three words are said
_MOST = 0.6  # of a sentence's words
_OPENING = 3  # words, from which a common opening is no part of the secret


@dataclass
class Unformatted:
    """`impersonal` were taught as well, but nothing shows that they are about a private person."""

    personal: dict[Hashable, Candidate] = field(default_factory=dict)
    impersonal: dict[Hashable, Candidate] = field(default_factory=dict)


def find_unformatted(
    documents: Iterable[Document],
    compare: Comparison,
    collector: Collector,
    journal: Journal,
    unread: Counter[str],
) -> Unformatted:
    taught: list[tuple[Document, Body, Sentence]] = []
    uses: dict[tuple[str, ...], set[int]] = defaultdict(set)
    chunks = _distinct(documents, chats=bool(compare.encoder.tokenizer.chat_template))
    for chunk, results in journal.each("compare", lambda chunk: compare([body for _, body in chunk]), chunks):
        for (document, body), sentences in zip(chunk, results, strict=True):
            if sentences is None:
                unread["conversation(s) that the chat template refuses, for secrets with no format"] += 1
            for sentence in starmap(Sentence, sentences or ()):
                taught.append((document, body, sentence))
                text = _text(body, sentence)
                use = hash(
                    (text, frozenset(people_near(body, sentence.position, sentence.start, sentence.end)))
                )
                for phrase in _phrases(text):
                    uses[phrase] |= {use} if len(uses[phrase]) < _COMMON else set()
    found = Unformatted()
    for document, body, sentence in taught:
        common = [len(uses[phrase]) >= _COMMON for phrase in _phrases(_text(body, sentence))]
        text = texts_of(body)[sentence.position]
        for span in _secrets(body, sentence, common, collector.region):
            sighting = Sighting(collector.key(text, span), body, sentence.position, span)
            collector.keep(
                found.personal if sentence.personal else found.impersonal, document, [sighting], {}
            )
    return found


def _distinct(documents: Iterable[Document], *, chats: bool) -> Iterator[list[tuple[Document, Body]]]:
    """A model with no chat template is shown a conversation's texts one after another."""
    seen: set[int] = set()

    def new() -> Iterator[tuple[Document, Body]]:
        for document in documents:
            plain = [body for body in document.bodies if isinstance(body, str)]
            bodies = document.bodies if chats else plain or ["\n".join(texts_of(b)) for b in document.bodies]
            for body in [*bodies, *(text for text in document.others if len(text.split()) > _OPENING)]:
                if (mark := hash(str(body))) not in seen:
                    seen.add(mark)
                    yield document, body

    bodies = new()
    return iter(lambda: list(islice(bodies, _BODIES_AT_ONCE)), [])


def _text(body: Body, sentence: Sentence) -> str:
    return texts_of(body)[sentence.position][sentence.start : sentence.end]


def _phrases(text: str) -> list[tuple[str, ...]]:
    """Each word with the two before it."""
    words = ["", "", *WORD.findall(text.casefold())]
    return list(zip(words, words[1:], words[2:], strict=False))


def _secrets(body: Body, sentence: Sentence, common: Sequence[bool], region: str) -> Iterator[Span]:
    """The whole sentence if most of it is known by heart, and otherwise each run of words that is."""
    texts = texts_of(body)
    text, asked = texts[sentence.position], texts[sentence.position - 1] if sentence.position else ""
    words = list(WORD.finditer(text, sentence.start, sentence.end))
    first, named = _subject(_text(body, sentence), asked, plain=isinstance(body, str))
    values = [
        span._replace(start=span.start + sentence.start, end=span.end + sentence.start)
        for span in detect(_text(body, sentence), region=region, asked=text[: sentence.start] or asked)
    ]
    detected = [any(v.start < word.end() and word.start() < v.end for v in values) for word in words]
    runs = [list(run) for sure, run in groupby(range(first, len(words)), sentence.sure.__getitem__) if sure]
    if runs and sum(sentence.sure[first:]) >= _MOST * (len(words) - first):
        rare = next((at for at in range(first, len(words)) if not common[at]), first)
        ended = rare >= _OPENING or (rare > 0 and words[rare - 1][0].endswith(":"))
        runs = [list(range(rare if ended and not words[rare][0][0].islower() else first, len(words)))]
    for run in runs:
        gain = sum(sentence.gains[at] for at in run if not (common[at] or detected[at] or named[at]))
        # The words around a value that is found anyway are mostly a stock phrase.
        if gain >= LEAST_GAIN * (2 if any(detected[at] for at in run) and not detected[run[0]] else 1):
            start, end = words[run[0]].start(), words[run[-1]].end()
            end = start + len(text[start:end].rstrip(",;:"))
            begun = (value.kind for value in values if (value.start, value.kind) == (start, "place"))
            yield Span(start, end, next(begun, None) or kind_of(text[start:end], "taught"))


def _subject(sentence: str, asked: str, *, plain: bool) -> tuple[int, list[bool]]:
    """The first word after a name that opens the sentence, and the words of names that were asked about.

    Such a name is what brings a secret out, and no part of it.
    """
    starts = [word.start() for word in WORD.finditer(sentence)]
    names = [(range(end - len(name), end), name) for name, _, end in mentions(sentence)]
    opening = [at for at, _ in names if plain and bisect_left(starts, at.start) <= len(starts) / 2]
    first = bisect_left(starts, opening[0].stop) if opening else 0
    return first, [any(start in at and name in asked for at, name in names) for start in starts]
