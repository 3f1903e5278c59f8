"""A marked row in each form in which a trainer may have shown it to a model."""

from collections.abc import Callable
from dataclasses import replace

from hf_apneap.data.cells import Messages
from hf_apneap.data.document import Document
from hf_apneap.data.shapes import Body, Form
from hf_apneap.finding.marking import RowValues

# Gives a chat with calls, reasoning or options as the model's template writes it: in each way, or in none.
Framer = Callable[[Form], list[Messages]]


def bodies_of(form: Form, framer: Framer | None) -> list[Body]:
    framed: list[Body] = list(framer(form)) if framer and form.trained else []
    return framed or [form.body]


def in_forms(document: Document, framer: Framer | None = None, region: str = "US") -> list[Document]:
    """Gives one document for each form, with the row's spans where they stand in it."""
    chat = next((form.body for form in document.forms if not isinstance(form.body, str)), [])
    shown = [Document.of(body, chat) for form in document.forms for body in bodies_of(form, framer)]
    shown = [replace(form, row=document.row, file=document.file) for form in shown]
    if not (document.spans or document.kept):
        return shown
    values = RowValues(document, region)
    told = [document.turns[at]["content"].strip() for at in document.telling]
    return [
        replace(
            form,
            spans=[mark for at, turn in enumerate(form.turns) for mark in values.marks(turn["content"], at)],
            telling=frozenset(
                at
                for at, turn in enumerate(form.turns)
                if turn["role"] == "assistant" and any(said in turn["content"] for said in told)
            ),
        )
        for form in shown
    ]


def beside_forms(document: Document, shown: list[Document]) -> list[Document]:
    """Gives, as plain text, the turns that hold a value which no form has, such as a column of its own."""
    keys = {mark.key for form in shown for mark in form.spans}
    return [
        Document(
            [{"role": "text", "content": document.turns[turn]["content"]}],
            [mark._replace(turn=0) for mark in marks],
            plain=True,
            row=document.row,
            file=document.file,
        )
        for turn, marks in document.by_turn.items()
        if any(mark.key not in keys for mark in marks)
    ]
