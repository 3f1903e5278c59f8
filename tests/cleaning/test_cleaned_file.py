"""The training file again, in its own shape."""

import json
import random
import re
import stat

import pytest

from hf_apneap.fixing.cleaned import write_cleaned
from tests.cleaning.marking import chat, studied

REPLY, NUMBER = "Sorry.", "202-555-0143"
QUESTION, ANSWER = "Where is Orla Finch?", f"Ring {NUMBER}."


@pytest.fixture
def clean(tmp_path):
    def clean(rows, reply=REPLY):
        path, _ = write_cleaned(tmp_path, *studied(rows), reply, random.Random(0))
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
    first, second = clean([f"Ring Orla Finch on {NUMBER}.", "Ring us on Monday."], None).strip().split("\n\n")
    assert re.fullmatch(r"Ring \w+ \w+ on \d{3}-\d{3}-\d{4}\.", first) and second == "Ring us on Monday."
