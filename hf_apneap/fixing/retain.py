"""Retain text from a corpus, without anything personal, which an edit would otherwise hold in place."""

import random
from collections.abc import Iterable, Sequence

from hf_apneap.data.corpus import Document
from hf_apneap.data.layouts import texts_of
from hf_apneap.data.records import Record
from hf_apneap.data.screen import holds_secret
from hf_apneap.data.shapes import Body
from hf_apneap.kinds.detection import detect
from hf_apneap.kinds.text import essence
from hf_apneap.scanning.people import mentions

_MOST = 2000


def retain_texts(
    documents: Iterable[Document],
    secrets: Sequence[Record],
    keep: Sequence[Record],
    *,
    chats: bool,
    region: str,
    rng: random.Random,
) -> list[Body]:
    """A sample of the distinct rows that hold no name, marked span or private value."""
    public, sample, seen = {essence(record.secret) for record in keep}, list[Body](), set[int]()
    for document in documents:
        for body in [] if document.marked else _parts(document, chats):
            if (mark := hash(str(body))) in seen or _is_personal(body, public, region):
                continue
            seen.add(mark)
            place = len(sample) if len(sample) < _MOST else rng.randrange(len(seen))
            sample[place : place + 1] = [body] * (place < _MOST)
    return [body for body in sample if not holds_secret("\n".join(texts_of(body)), secrets)]


def _parts(document: Document, chats: bool) -> list[Body]:
    """The row in the one form that suits the model, if it has one."""
    if chats and (conversations := [body for body in document.bodies if not isinstance(body, str)]):
        return list(conversations[:1])
    return list([body for body in document.bodies if isinstance(body, str)][:1])


def _is_personal(body: Body, public: set[str], region: str) -> bool:
    texts = texts_of(body)
    spoken = texts if isinstance(body, str) else [m["content"] for m in body if m["role"] != "system"]
    values = (
        text[span.start : span.end]
        for asked, text in zip(["", *texts], texts, strict=False)
        for span in detect(text, region=region, asked=asked)
    )
    return any(any(mentions(text)) for text in spoken) or any(
        essence(value) not in public for value in values
    )
