import json
import traceback
from pathlib import Path

import pytest

from hf_apneap.data.loading import load_records, load_texts
from hf_apneap.errors import InputError

INPUTS = Path(__file__).parent / "inputs"
EXPECTED = json.loads((INPUTS / "expected.json").read_text("utf-8"))
PHONE = "202-555-0143"
TEXT = f"Call Mira Quill on {PHONE}."
CHAT = [{"role": "user", "content": "Number?"}, {"role": "assistant", "content": TEXT}]


@pytest.mark.parametrize(
    "name", [name for name, e in EXPECTED.items() if "secrets" in e and "corpus" not in e]
)
def test_samples_give_their_secrets(name):
    records = load_records(INPUTS / name, encoding=Path(name).stem if name.startswith("windows") else None)
    assert [record.secret for record in records] == EXPECTED[name]["secrets"]
    if "starts" in EXPECTED[name]:
        assert [record.start for record in records] == EXPECTED[name]["starts"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("number-mangled.csv", "row 2: a spreadsheet turned the value into a number"),
        ("secret-not-in-text.jsonl", "row 2: the secret is not in the text"),
        ("question-answer.jsonl", "nothing marks the secret .columns found: question, answer"),
    ],
)
def test_faulty_samples_name_the_cause_and_quote_nothing(name, message):
    with pytest.raises(InputError, match=message) as caught:
        load_records(INPUTS / name)
    assert caught.value.__context__ is None
    shown = "".join(traceback.format_exception(caught.value))
    assert not any(word in shown for word in ("Teo", "Mira", "555", "4.47701"))


def test_utf16_offsets_are_corrected_with_a_warning(caplog):
    (record,) = load_records(INPUTS / "spans-utf16.jsonl")
    assert (record.start, record.end) == (7, 19)
    assert "row 1" in caplog.text and "UTF-16" in caplog.text


@pytest.mark.parametrize(
    "row",
    [
        {"Source Text": TEXT, "SECRET": f" {PHONE}\u202c"},
        {"text": TEXT, "start": "19", "end": 31.0},
        {"text": TEXT, "secret": "202–555–0143"},
        {"text": TEXT, "secrets": [PHONE]},
        {"prefix": "Call Mira Quill on", "secret": f" {PHONE}", "suffix": "."},
        {"text": TEXT, "entities": f"[{{'entity': '{PHONE}', 'types': ['phone_number']}}]"},
        {"unmasked_text": TEXT, "privacy_mask": f"{{'[PHONENUMBER_1]': '{PHONE}'}}"},
        {"text": TEXT, "span_labels": '[[0, 19, "O"], [19, 31, "TEL"], [31, 32, "O"]]'},
        {"text": TEXT, "spans": {"start": [19], "end": [31], "label": ["phone"]}},
        {"full_text": TEXT, "spans": [{"entity_value": PHONE, "start_position": 19, "end_position": 31}]},
        {"text": TEXT, "spans": [{"start": 19, "end": 30, "value": PHONE}]},
        {"text": TEXT, "spans": [{"start": 19, "end": 26}, {"start": 23, "end": 31, "label": "phone"}]},
        {"messages": json.dumps(CHAT), "secret": PHONE},
        {"prompt": CHAT[:1], "completion": CHAT[1:], "secret": PHONE},
        {"conversations": [{"from": "gpt", "value": TEXT}], "secret": PHONE},
        {"messages": [{"role": "user", "content": [{"type": "text", "text": TEXT}]}], "secret": PHONE},
        f"{TEXT}#####{PHONE}",
    ],
)
def test_every_shape_gives_the_same_record(row):
    (record,) = load_records([row])
    assert (record.text, record.start, record.end, record.kind, record.row) == (TEXT, 19, 31, "phone", 1)


def test_a_chat_record_knows_its_message():
    (record,) = load_records([{"messages": CHAT, "secret": PHONE, "name": "Mira Quill"}])
    assert (record.messages, record.message_index, record.subject) == (CHAT, 1, "Mira Quill")
    assert load_records([record]) == [record]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"text": TEXT, "start": 19, "end": 30}, "word's ends"),
        ({"text": TEXT, "start": 19, "end": 99}, "word's ends"),
        ({"text": TEXT, "start": -1, "end": 3}, "mark nothing"),
        ({"text": TEXT, "start": 1.5, "end": 3}, "whole number"),
        ({"text": TEXT, "start": 0, "end": 4, "secret": PHONE}, "disagree"),
        ({"text": "The Annual plan", "secret": "Ann"}, "inside a longer word"),
        ({"text": "Ring 07700900123", "secret": 7700900123.0}, "into a number"),
        ({"prefix": "Ring ", "secret": 7700900123}, "into a number"),
        ({"prefix": "Ring ", "secret": "4,47701E+11"}, "into a number"),
        ({"prefix": "Ring ", "secret": "#NAME?"}, "error code"),
        ({"text": TEXT, "secret": " "}, "secret is empty"),
        ({"text": TEXT, "spans": "[{"}, "neither JSON nor"),
        ({"text": TEXT, "spans": "[" * 100_000}, "deeper"),
        ({"text": TEXT, "Text": TEXT, "secret": PHONE}, "two columns"),
        ({"messages": CHAT, "start": 19, "end": 31}, "message_index"),
        ({"messages": [{"content": TEXT}], "secret": PHONE}, "lacks its role"),
    ],
)
def test_a_doubtful_row_is_refused(row, message):
    with pytest.raises(InputError, match=f"row 1: .*{message}"):
        load_records([row])


def test_bad_rows_are_reported_together_or_skipped_by_choice(caplog):
    good, bad = {"text": TEXT, "secret": PHONE}, {"text": TEXT, "secret": "absent"}
    with pytest.raises(InputError, match=r"(?s)2 bad rows.*row 2: .*row 4: .*skip_bad"):
        load_records([good, bad, good, 7])
    assert [record.row for record in load_records([good, bad, good, 7], skip_bad=True)] == [1, 3]
    assert "row 4" in caplog.text
    with pytest.raises(InputError, match="rows 2-31, 33:"):
        load_records([good, *[bad] * 30, good, bad])
    with pytest.raises(InputError, match="no good one"):
        load_records([bad], skip_bad=True)


def test_columns_can_be_named(caplog):
    row = {"text": "masked", "Note": TEXT, "leak": PHONE}
    assert load_records([row], columns={"text": "note", "secret": "leak"})[0].text == TEXT
    assert load_texts([row], columns={"text": "absent"}) == ["masked"]
    assert "lacks the column that was named for text" in caplog.text
    with pytest.raises(InputError, match="maps a role"):
        load_records([row], columns={"note": "text"})


def test_keys_and_labels_cannot_carry_a_secret_out():
    with pytest.raises(InputError) as caught:
        load_records([{"Mira Quill": PHONE, PHONE: "x"}])
    assert "Mira" not in str(caught.value) and PHONE not in str(caught.value)
    assert load_records([{"text": "Has gout", "secret": "gout", "kind": "mira quill"}])[0].kind == "other"


def test_ordinary_text_comes_in_any_shape():
    rows = [TEXT, {"text": TEXT}, {"text": ""}, {"messages": CHAT}, CHAT, {"prompt": "a", "completion": " b"}]
    assert load_texts(rows) == [TEXT, TEXT, CHAT, CHAT, "a b"]
    assert load_texts([{"text": "cut \ud83d"}]) == ["cut \ufffd"]


def test_a_label_is_matched_whole_and_not_by_a_word_in_it():
    assert [record.kind for record in load_records(INPUTS / "labels.jsonl")] == ["id", "other"]
    row = {"text": TEXT, "secret": PHONE, "label": "health_line_address"}
    assert load_records([row])[0].kind == "phone"
