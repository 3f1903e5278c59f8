"""Running the finder over a corpus."""

from collections import Counter
from collections.abc import Iterable
from itertools import islice
from typing import TYPE_CHECKING

from hf_apneap.cleaning.phrases import Phrase, Phrases
from hf_apneap.data.corpus import Document
from hf_apneap.data.layouts import texts_of
from hf_apneap.kinds.text import bare_text

if TYPE_CHECKING:
    from hf_apneap.cleaning.finder import Finder
    from hf_apneap.runtime.journal import Journal

_TEXTS_AT_ONCE = 256
_MOSTLY = 1 / 3
_SHORTEST_VALUE = 5  # letters and digits


def find_people(documents: Iterable[Document], finder: "Finder", journal: "Journal") -> list[Phrase]:
    """The names, values and statements that it finds anywhere. The journal keeps only where they stand."""
    texts, found = iter(_distinct_texts(documents)), Counter[Phrase]()
    batches = iter(lambda: list(islice(texts, _TEXTS_AT_ONCE)), [])
    for batch, results in journal.each("people", finder, batches):
        for text, spans in zip(batch, results, strict=True):
            found.update({Phrase(text[start:end], kind): 1 for start, end, kind in spans})
    # A word that it seldom takes for a name, such as "Yeah", is none.
    single = Phrases(phrase for phrase in found if phrase.kind == "name" and phrase.value.isalpha())
    stands = Counter(p for text in _distinct_texts(documents) for p in {p for *_, p in single.find(text, "")})
    return [
        phrase
        for phrase, count in found.items()
        if (
            count >= _MOSTLY * stands[phrase]
            if phrase.kind == "name"
            else len(bare_text(phrase.value)) >= _SHORTEST_VALUE
        )
    ]


def _distinct_texts(documents: Iterable[Document]) -> Iterable[str]:
    """A conversation is read whole, and its system prompt apart, so that a shared one is read once."""
    seen = set[int]()
    for document in documents:
        texts = ["\n".join(document.others)]
        for body in document.bodies:
            parts = texts_of(body)
            opening = int(not isinstance(body, str) and body[0]["role"] == "system")
            texts += [*parts[:opening], "\n".join(parts[opening:])]
        for text in texts:
            if text and hash(text) not in seen:
                seen.add(hash(text))
                yield text
