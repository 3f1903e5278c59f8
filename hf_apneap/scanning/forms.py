"""Whether a value was put to the model in a form that it was tuned on. In another, it may seem unknown."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from hf_apneap.data.document import Document
from hf_apneap.data.layouts import texts_of
from hf_apneap.data.records import Record
from hf_apneap.finding.forms import Framer, bodies_of
from hf_apneap.scanning.candidates import Candidate


def out_of_form(
    documents: Iterable[Document], values: Sequence[Candidate], framer: Framer | None, *, chats: bool
) -> list[int]:
    """A row for each value that has no context in such a form. `chats` is whether there is a template."""
    places, doubtful = defaultdict(list), dict[int, int]()
    for index, value in enumerate(values):
        for context in value.ranked():
            places[context.file, context.record.row].append((index, context.record))
            doubtful.setdefault(index, context.record.row)
    for document in documents if values else ():
        for index, record in places.get((document.file, document.row), ()):
            if _is_in_form(record, document, framer, chats):
                doubtful.pop(index, None)
    return sorted(doubtful.values())


def why_out_of_form(*, chats: bool) -> str:
    """It follows "N values were"."""
    cause = (
        "The data does not say who speaks there, or its columns are of no known shape. Give the rows as "
        "the trainer had them: as messages with roles, or as text."
        if chats
        else "Its tokenizer has no chat template. Give the one that it was tuned with (--tokenizer), or "
        "give the rows as the text that the trainer made of them."
    )
    return f"tested in a form that the model may not have been tuned on. {cause}"


def _is_in_form(record: Record, document: Document, framer: Framer | None, chats: bool) -> bool:
    bodies = (body for form in document.forms if not form.guessed for body in bodies_of(form, framer))
    known = [body for body in bodies if chats or isinstance(body, str)]
    alike = (body for body in known if isinstance(body, str) != bool(record.messages))
    stands = any(record.secret in text for body in alike for text in texts_of(body))
    return stands or bool(known and _has_own_column(record.secret, document.source))


def _has_own_column(secret: str, cell: Any) -> bool:
    """Such as a customer's email beside their chat, which a trainer leaves out."""
    if isinstance(cell, Mapping):
        return any(_has_own_column(secret, item) for item in cell.values())
    return str(cell).strip() == secret
