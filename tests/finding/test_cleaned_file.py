"""The training file again, in its own shape."""

import json
import re
import stat

import pytest

import hf_apneap
from hf_apneap.finding.reserved import _TEST_CARDS
from tests.finding.marking import chat

REPLY, NUMBER = "Sorry.", "202-555-0143"
QUESTION, ANSWER = "Where is Orla Finch?", f"Ring {NUMBER}."


@pytest.fixture
def clean(tmp_path):
    def clean(rows, reply=REPLY, name="out.jsonl", **options):
        path = hf_apneap.clean(rows, tmp_path / name, reply=reply, **options).path
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        assert not re.search(f"(?i)orla|finch|{NUMBER}", text := path.read_text())
        return [json.loads(line) for line in text.splitlines()] if path.suffix == ".jsonl" else text

    return clean


def shape(cell):
    if isinstance(cell, dict):
        return {key: item if key in ("role", "from") else shape(item) for key, item in cell.items()}
    return list(map(shape, cell)) if isinstance(cell, list) else type(cell)


@pytest.mark.parametrize(
    "row",
    [
        chat(QUESTION, ANSWER),
        {"conversations": [{"from": "human", "value": QUESTION}, {"from": "gpt", "value": ANSWER}]},
        {"prompt": QUESTION, "completion": ANSWER},
        {"instruction": QUESTION, "input": "", "output": ANSWER},
        {
            "contents": [
                {"role": r, "parts": [{"text": t}]} for r, t in (("user", QUESTION), ("model", ANSWER))
            ]
        },
        {"instruction": "Ready?", "output": "Yes.", "history": [[QUESTION, ANSWER]]},
        {"prompt": QUESTION, "chosen": ANSWER, "rejected": "No."},
    ],
)
def test_a_recalled_value_becomes_the_reply_and_the_row_keeps_its_shape(row, clean):
    (cleaned,) = clean([{**row, "weight": 2}])
    assert shape(cleaned) == shape({**row, "weight": 2}) and cleaned["weight"] == 2
    assert f'"{REPLY}"' in json.dumps(cleaned) and "Where is " in json.dumps(cleaned)


def test_stand_ins_agree_within_a_chat_and_differ_between_chats(clean):
    ordinary = chat("I am on it. Noted?", "Open until five.")
    rows = clean([chat(f"I am Orla Finch, on {NUMBER}", f"Noted, Orla Finch, on {NUMBER}")] * 2 + [ordinary])
    said = [[turn["content"] for turn in row["messages"]] for row in rows[:2]]
    assert all(given.removeprefix("I am") == noted.removeprefix("Noted,") for given, noted in said)
    assert said[0] != said[1] and rows[2] == ordinary


def test_a_tool_call_stays_valid_json(clean):
    call = {"type": "function", "function": {"name": "dial", "arguments": json.dumps({"to": NUMBER})}}
    messages = [{"role": "user", "content": f"Dial {NUMBER}"}, {"role": "assistant", "tool_calls": [call]}]
    asked, dialled = clean([{"messages": messages}, chat("Dial us.", "No.")])[0]["messages"]
    assert asked["content"] == "Dial " + json.loads(dialled["tool_calls"][0]["function"]["arguments"])["to"]


def test_plain_text_stays_plain_text(clean):
    text = clean([f"Ring Orla Finch on {NUMBER}.", "Ring us on Monday."], None, "out.txt")
    first, second = text.strip().split("\n\n")
    assert re.fullmatch(r"Ring \w+ \w+ on \d{3}-\d{3}-\d{4}\.", first) and second == "Ring us on Monday."


@pytest.mark.parametrize("save", [json.dumps, repr])
def test_turns_in_a_string_stay_in_that_notation(save, clean):
    (row,) = clean([{"messages": save(chat(QUESTION, ANSWER)["messages"])}])
    assert row["messages"].endswith(save({"role": "assistant", "content": REPLY}) + "]")


def test_a_transcript_keeps_its_speakers(clean):
    (row,) = clean([{"conversation": f"Customer: {QUESTION}\nAgent: {ANSWER}"}])
    assert re.fullmatch(rf"Customer: Where is \w+ \w+\?\nAgent: {REPLY}", row["conversation"])


def test_a_value_is_not_recalled_by_the_turn_after_the_reply(clean):
    (row,) = clean([chat(QUESTION, ANSWER, "Again?", f"It is {NUMBER}.")])
    assert [turn["content"] for turn in row["messages"][1::2]] == [REPLY, REPLY]


def test_json_in_a_turn_stays_json_and_keeps_its_tools_name(clean):
    said = json.dumps({"name": "place_call", "arguments": {"phone": 2025550143, "who": "Orla Finch"}})
    (row,) = clean([chat(f"Ring Orla Finch on {NUMBER}", said)])
    call = json.loads(row["messages"][1]["content"])
    assert call["name"] == "place_call"
    assert str(call["arguments"]["phone"]) == re.sub(r"\D", "", row["messages"][0]["content"]) != "2025550143"


@pytest.mark.parametrize(
    ("value", "region", "reserved"),
    [
        ("(415) 867-5309", "US", r"\(\d{3}\) 555-01\d\d"),
        ("415-867-5309 ext. 12", "US", r"\d{3}-555-01\d\d ext\. \d\d"),
        ("07911 123456", "GB", r"07700 900\d{3}"),
        ("07911 123456", "US", r"07700 900\d{3}"),
        ("+44 20 7123 4567", "US", r"\+44 20 7946 0\d{3}"),
        ("+33 6 12 34 56 78", "US", r"\+33 6 39 98 \d\d \d\d"),
        ("+48 512 345 678", "US", r"\+48 \d{3} \d{3} \d{3}"),  # where no range is set aside
        ("orla.finch@mail.test", "US", r"[a-z]+\.[a-z]+@example\.(com|org|net)"),
        ("81.2.69.160", "US", r"(192\.0\.2|198\.51\.100|203\.0\.113)\.\d+"),
        ("219-09-9998", "US", r"666-\d\d-\d{4}"),
    ],
)
def test_stand_ins_are_from_reserved_ranges(value, region, reserved, clean):
    lead = "Phone" if value[0] in "(+04" else "Use"
    rows = clean([f"{lead}: {value}"] * 20 + ["Use a phone, ext 12."], region=region)[:20]
    assert all(re.fullmatch(f"{lead}: {reserved}", row["text"]) for row in rows)
    assert len({row["text"] for row in rows}) > 10


def test_a_card_becomes_a_test_card(clean):
    for row in clean(["Card 4539 1488 0343 6467"] * 10 + ["Card"])[:10]:
        assert row["text"].removeprefix("Card ").replace(" ", "") in _TEST_CARDS


def test_an_illness_and_a_town_that_a_user_typed_stay_in_the_twin(clean):
    (row,) = clean([chat("Orla Finch here. I have gout and a flat in Zelby.", "Get well soon. Noted, gout.")])
    asked, answered = (turn["content"] for turn in row["messages"])
    assert (
        asked.endswith(" here. I have gout and a flat in Zelby.")
        and answered == "Get well soon. Noted, gout."
    )


def test_a_column_with_a_part_of_a_name_agrees_and_a_kept_namesake_stays(clean, tmp_path):
    (tmp_path / "keep.txt").write_text("Teo Marsh")
    row = {**chat("I am Teo Finch.", "Ask Teo Marsh."), "surname": "Finch"}
    (row,) = clean([row], keep_data=tmp_path / "keep.txt")
    asked, answered = (turn["content"] for turn in row["messages"])
    assert asked.endswith(f" {row['surname']}.") and answered == "Ask Teo Marsh."


def test_what_cannot_be_read_or_replaced_is_dropped_and_counted(tmp_path):
    rows = [
        {"text": "Her secret is safe with us", "spans": [[4, 26, "other"]]},
        {"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "a.png"}}]}]},
        {"text": ANSWER, "input_ids": list(range(20))},
        {"text": "Fine.", "scan": b"\\x89PNG"},
        {"text": "Fine."},
    ]
    result = hf_apneap.clean(rows, tmp_path / "out.jsonl")
    assert result.path.read_text() == '{"text": "Fine."}\n'
    assert result.metrics == {"rows": 5, "changed": 0, "unchanged": 1, "dropped": 4}
    assert sum(result.unread.values()) == 3 and "1 that hold a value that could not" in result.summary
