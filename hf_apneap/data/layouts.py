"""From a row of any supported shape to its text and its records."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from hf_apneap.data import cells
from hf_apneap.data.cells import Mark
from hf_apneap.data.columns import TEXT_ROLES, Columns, describe_columns
from hf_apneap.data.logs import conversation_of, reply_records
from hf_apneap.data.records import Record
from hf_apneap.data.rows import BadRow
from hf_apneap.data.shapes import Body, forms_of, join_prefix
from hf_apneap.data.spans import check_offsets, join_overlaps, occurrences, splits_word, trim
from hf_apneap.finding.kinds.kind import Span
from hf_apneap.finding.kinds.labels import kind_of

SEPARATOR = "#####"
Note = Callable[[str], None]  # is told of anything that was corrected or is doubtful


def read_body(value: Any, columns: Columns) -> Body | None:
    """A row's text or conversation; None if its cell is empty."""
    row = as_mapping(value)
    picked = columns.pick(row)
    body = _body(row, picked)
    if body is None and not (columns.has(row, *TEXT_ROLES) and picked.keys().isdisjoint(TEXT_ROLES)):
        raise _no_text(row, picked)
    return body


def as_mapping(value: Any) -> Mapping[Any, Any]:
    if isinstance(value, Record):
        return {"messages": value.messages} if value.messages else {"text": value.text}
    if isinstance(value, list):
        return {"messages" if all(isinstance(turn, Mapping) for turn in value) else "": value}
    return value if isinstance(value, Mapping) else {"text": cells.read_text(value, "the row")}


def _body(row: Mapping[Any, Any], picked: Mapping[str, Any]) -> Body | None:
    """Its columns of text come first and alone, since offsets and `message_index` count in those."""
    forms = forms_of({role: picked[role] for role in TEXT_ROLES if role in picked}, picked)
    if not forms or isinstance(picked.get("text"), list):
        forms = sorted(forms_of(row, picked), key=lambda form: form.guessed)
    return forms[0].body if forms else None


def read_records(
    value: Any, number: int, columns: Columns, note: Note, *, whole_reply: bool = False
) -> list[Record]:
    """The records that one row marks."""
    if isinstance(value, Record):
        return [value]
    if isinstance(value, str):
        value = _split_line(value)
    if not isinstance(value, Mapping):
        raise BadRow(f"it is a {type(value).__name__}; a row must be an object with a text and a secret")
    picked = columns.pick(value)
    records = _marked(value, picked, columns, note, whole_reply)
    subject = cells.read_text(picked["subject"], "the subject").strip() if "subject" in picked else None
    ticket = str(picked.get("request_id", "")).strip() or None
    return [replace(r, subject=subject, row=number, logged=whole_reply, request_id=ticket) for r in records]


def _marked(
    value: Mapping[Any, Any], picked: dict[str, Any], columns: Columns, note: Note, whole_reply: bool
) -> list[Record]:
    marks = marks_of(picked)
    if whole_reply and not marks:
        return reply_records(picked)
    if whole_reply and "text" not in picked and (logged := conversation_of(picked)):
        picked["messages"] = logged
    if marks is None:
        if columns.has(value, "spans"):
            return []
        if columns.has(value, "secret", "start"):
            raise BadRow("the secret is empty; fill it in")
        raise BadRow(
            f"nothing marks the secret (columns found: {describe_columns(value)}); add a "
            "secret column, a list of spans, or start and end, name your columns with --columns text=NAME "
            "secret=NAME, take a log's replies as the secrets with --whole_reply, or find secrets with "
            "hf-apneap scan"
        )
    if not marks:
        return []
    if "secret" in picked and picked.keys() & TEXT_ROLES == {"prefix"}:
        marks = [_mark_after_prefix(picked, note)]
    if (body := _body(value, picked)) is None:
        if columns.has(value, *TEXT_ROLES) and picked.keys().isdisjoint(TEXT_ROLES):
            raise BadRow(
                "the text is empty; fill it in, or look for the value with hf-apneap scan --requests"
            )
        raise _no_text(value, picked, ", or look for the values with hf-apneap scan --requests")
    messages = None if isinstance(body, str) else body
    texts = texts_of(body)
    return [
        Record(texts[index], *span, messages=messages, message_index=index)
        for index, spans in sorted(place_marks(texts, marks, picked, note).items())
        for span in join_overlaps(spans)
    ]


def texts_of(body: Body) -> list[str]:
    return [body] if isinstance(body, str) else [message["content"] for message in body]


def marks_of(picked: Mapping[str, Any]) -> list[Mark] | None:
    """What the row marks: None if nothing does, and an empty list for a text that is marked as clean."""
    label = str(picked["kind"]) if "kind" in picked else None
    secret = picked.get("secret")
    if isinstance(secret, list | tuple) or getattr(secret, "ndim", 0) > 0:
        return [mark._replace(label=mark.label or label) for mark in cells.read_marks(secret)]
    marks = cells.read_marks(picked["spans"]) if "spans" in picked else None
    if secret is not None or (marks is None and picked.keys() & {"start", "end"}):
        start, end = cells.read_offset(picked.get("start")), cells.read_offset(picked.get("end"))
        return [*(marks or []), Mark(secret, start, end, label)]
    return marks


def place_marks(
    texts: list[str], marks: list[Mark], picked: Mapping[str, Any], note: Note
) -> dict[int, list[Span]]:
    """The spans in each text of a row, by the text's index, exactly as they were marked."""
    indices = list(range(len(texts)))
    if (chosen := cells.read_offset(picked.get("message_index"))) is not None and len(texts) > 1:
        if chosen not in indices:
            raise BadRow("message_index is not the index of a message; count from 0")
        indices = [chosen]
    spans = defaultdict(list)
    for mark in marks:
        if mark.label == "URL" and mark.end and len(indices) == 1:
            # Presidio takes "j.smith" and pieces of an email address for URLs.
            around = (m for m in marks if m.label != "URL" and (m.start or 0) <= (mark.start or 0))
            if splits_word(texts[indices[0]], mark.end) or any(mark.end <= (m.end or 0) for m in around):
                continue
        index, start, end = _place(mark, texts, indices, note)
        spans[index].append(Span(start, end, kind_of(texts[index][start:end], mark.label)))
    return spans


def _place(mark: Mark, texts: list[str], indices: list[int], note: Note) -> tuple[int, int, int]:
    value = None if mark.value is None else cells.read_value(mark.value)
    if mark.start is not None and (mark.end is not None or value) and len(indices) == 1:
        end = mark.start + len(value or "") if mark.end is None else mark.end
        start, end, counted = check_offsets(texts[indices[0]], mark.start, end, value)
        if counted:
            note(f"the offsets were {counted}, and were corrected")
        return indices[0], start, end
    if value is None:
        raise BadRow("a span needs its value, or both start and end (with message_index in a conversation)")
    # The first occurrence, since a model can copy any later one from it.
    for index in indices:
        for start, end in occurrences(texts[index], value):
            return index, start, end
    raise BadRow(cells.damage(mark.value) or _why_absent(value, texts))


def _why_absent(value: str, texts: list[str]) -> str:
    if value.isdigit() and any(re.search(rf"(?<!\d)0+{value}(?!\d)", text) for text in texts):
        return cells.MADE_A_NUMBER
    if any(value in text for text in texts):
        return "the secret is in the text only inside a longer word or number; give all of it, or its offsets"
    return "the secret is not in the text; copy it from there as it is written"


def _mark_after_prefix(picked: Mapping[str, Any], note: Note) -> Mark:
    # No text is there to show whether a number lost its leading zero.
    secret = picked["secret"]
    if problem := cells.damage(secret):
        raise BadRow(problem)
    if isinstance(secret, int | float) and secret >= 1000:
        raise BadRow(cells.MADE_A_NUMBER)
    text, start, end = join_prefix(picked)
    if text[start - 1].isalnum() and text[start - 1].isascii():
        note("the prefix runs into the secret; end it with a space if the model saw one")
    return Mark(text[start:end], start, end, str(picked["kind"]) if "kind" in picked else None)


def _split_line(line: str) -> dict[str, str]:
    text, separator, secret = line.rpartition(SEPARATOR)
    if not separator or trim(secret, 0, len(secret))[0] == len(secret):
        raise BadRow(f"nothing marks the secret; end the line with {SEPARATOR} and the secret")
    # In "order #123######123" the sixth sign is the secret's.
    if text.endswith("#") and f"#{secret.strip()}" in text:
        text, secret = text[:-1], f"#{secret}"
    return {"text": text, "secret": secret}


def _no_text(row: Mapping[Any, Any], picked: Mapping[str, Any], other_remedy: str = "") -> BadRow:
    if "messages" in picked:
        return BadRow("a message lacks its role or content; give both")
    return BadRow(
        f"no column holds the text (columns found: {describe_columns(row)}); call one "
        f"text or messages, name it with --columns text=NAME{other_remedy}"
    )
