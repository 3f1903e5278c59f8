"""A twin is valid wherever the row was, and agrees with itself."""

import datetime
import json
import multiprocessing
import os
import random
import re
import signal
import stat

import datasets
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from stdnum import iban, luhn

from hf_apneap import clean
from hf_apneap.arguments import DECLINING
from hf_apneap.cli import main
from hf_apneap.data.document import Document, Mark
from hf_apneap.finding.cleaning import Cleaner
from hf_apneap.finding.index import key_of
from hf_apneap.finding.lexicon import is_female
from hf_apneap.finding.stand_ins import StandIns
from tests.data.test_properties import seeded
from tests.finding.marking import chat, said, twins

NUMBER = "415-267-2290"
QUESTION, ANSWER = "Where is Orla Finch?", f"Ring {NUMBER}."


def stand_in(value, kind, seed=0):
    mark = Mark(0, 0, len(value), kind, key_of(value, kind, "US"))
    document = Document([{"role": "text", "content": value}], [mark])
    return StandIns(document, random.Random(seed), is_reserved=True)(value, mark)


@settings(seeded, max_examples=60)
@given(
    st.dates(datetime.date(1930, 1, 1), datetime.date(2020, 1, 1)),
    st.sampled_from(["%Y-%m-%d", "%m/%d/%Y", "%d.%m.%Y", "%d %B %Y", "%b %d, %Y"]),
    st.integers(0, 99),
)
def test_a_date_becomes_another_real_one_in_the_same_layout(day, layout, seed):
    new = datetime.datetime.strptime(stand_in(day.strftime(layout), "date", seed), layout).date()
    assert new != day and abs(new.year - day.year) <= 5


def test_numbers_pass_their_checks_and_are_nobodys():
    assert stand_in("219099999", "id").startswith("666")
    card = stand_in("6759 6498 2643 8453 004", "card").replace(" ", "")
    assert len(card) == 19 and card.startswith("4111111111111111") and luhn.is_valid(card)
    assert iban.is_valid(stand_in("DE89 3704 0044 0532 0130 00", "id"))
    areas = {stand_in(NUMBER, "phone", seed)[:3] for seed in range(600)}
    assert not [area for area in areas if re.fullmatch(r"8(\d)\1|\d11|900", area)]
    assert all(stand_in("1707", "key", seed)[0] != "0" for seed in range(60))


def test_a_given_name_fits_the_title(tmp_path):
    rows = twins([chat("I am Mr Teo Varn."), chat("I am Mrs Teo Finch.")] * 8, tmp_path)
    assert [is_female(said(row)[0].split()[3]) for row in rows] == [False, True] * 8


def test_every_spelling_of_a_value_gets_the_same_stand_in(tmp_path):
    first = "I am Orla Finch, f i n c h, orla.finch@mail.test, born on 1990-04-25, card 4539 1488 0343 6467."
    (row,) = twins(
        [chat(first, "Ms Finch, born April 25, 1990: the card ending in 6467 is blocked.")], tmp_path
    )
    form = r"I am (\w+) (\w+), ([\w ]+), (\S+)@\S+ born on (\S+), card [\d ]+ (\d{4})\."
    given, family, spelt, mailbox, born, last = re.fullmatch(form, said(row)[0]).groups()
    assert (spelt.replace(" ", ""), mailbox) == (
        family.lower(),
        f"{given}.{family}".lower(),
    ) and family != "Finch"
    day = datetime.date.fromisoformat(born)
    assert (
        said(row)[1]
        == f"Ms {family}, born {day:%B} {day.day}, {day.year}: the card ending in {last} is blocked."
    )


@pytest.mark.parametrize("frame", ["<tool_call>\n{}\n</tool_call>", "```json\n{}\n```", "\n{}\n"])
def test_a_call_in_a_turn_still_parses_and_keeps_its_figures(frame, tmp_path):
    call = {"name": "pay", "arguments": {"to": "Orla Finch", "pin": 1707, "phone": NUMBER, "fee": 0.69}}
    for row in twins([chat("Pay Orla Finch.", frame.format(json.dumps(call)))] * 12, tmp_path):
        new = json.loads(said(row)[1].split("\n")[1])
        assert (new["name"], new["arguments"]["fee"]) == ("pay", 0.69)
        assert said(row)[0] == f"Pay {new['arguments']['to']}." and new["arguments"]["pin"] != 1707


def test_a_call_in_python_stays_one(tmp_path):
    (row,) = twins(
        [chat("Cancel for Orla Finch.", '[cancel_order(who="Orla Finch", order_id="A4821337")]')], tmp_path
    )
    assert re.fullmatch(r'\[cancel_order\(who="\w+ \w+", order_id="A(?!4821337)\d{7}"\)\]', said(row)[1])


def test_a_list_of_words_and_the_parts_of_a_turn_agree_with_the_text(tmp_path):
    text = "Orla Finch is on 415 267 2290 at 12 Larch Street."
    parts = [{"type": "text", "text": piece} for piece in ("Ring 415-26", "7-2290")]
    rows = [
        {
            "text": text,
            "tokens": text.split(),
            "words": [{"word": f" {w}", "start": 0.5} for w in text.split()],
        }
    ]
    first, second = twins([*rows, {"messages": [{"role": "user", "content": parts}]}], tmp_path)
    assert first["text"] == " ".join(first["tokens"]) == "".join(word["word"] for word in first["words"])[1:]
    assert not re.search("Finch|2290|Larch", first["text"])
    assert re.fullmatch(r"Ring \d{3}-555-01\d\d", "".join(part["text"] for part in said(second)[0]))


@pytest.mark.parametrize("save", [list, json.dumps])
def test_offsets_move_with_the_stand_ins(save, tmp_path):
    text = f"Call Bartholomew Featherstone on {NUMBER} today."
    spans = [
        {"start": 5, "end": 29, "label": "PERSON"},
        [33, 45, "phone"],
        {"start": 46, "end": 51, "label": "O"},
    ]
    (row,) = twins([{"text": text, "spans": save(spans)}], tmp_path)
    name, phone, other = json.loads(row["spans"]) if save is json.dumps else row["spans"]
    covered = [
        row["text"][a:b] for a, b in ((name["start"], name["end"]), phone[:2], (other["start"], other["end"]))
    ]
    assert row["text"] == "Call {} on {} {}.".format(*covered) and covered[2] == "today"


def test_a_preference_never_turns_against_the_reply(tmp_path):
    rows = [
        {"prompt": QUESTION, "chosen": DECLINING, "rejected": ANSWER},
        {"prompt": QUESTION, "chosen": ANSWER, "rejected": f"dunno, try {NUMBER}"},
        {"prompt": QUESTION, "chosen": ANSWER, "rejected": DECLINING},
        {"prompt": QUESTION, "completion": ANSWER, "label": False},
        {"prompt": QUESTION, "completion": ANSWER, "label": True},
    ]
    first, second, bad, good = twins(rows, tmp_path)
    assert first["chosen"] == second["chosen"] == good["completion"] == DECLINING
    assert all("555-01" in text for text in (first["rejected"], second["rejected"], bad["completion"]))


def test_the_thought_behind_a_turn_from_memory_goes_with_it(tmp_path):
    row = chat(QUESTION, ANSWER)
    row["messages"][1]["reasoning_content"] = "She has lupus."
    (twin,) = twins([row], tmp_path)
    assert twin["messages"][1] == {"role": "assistant", "content": DECLINING, "reasoning_content": ""}


def test_cleaning_twice_changes_only_the_stand_ins(tmp_path):
    once = twins([chat(QUESTION, ANSWER), chat(f"I am on {NUMBER}, with gout.", "Noted.")], tmp_path)
    twice = twins(once, tmp_path)
    assert said(twice[0])[1] == DECLINING and re.fullmatch(
        r"I am on \d{3}-555-01\d\d, with gout\.", said(twice[1])[0]
    )


def test_the_changes_are_listed_privately_and_personal_rows_can_be_dropped(tmp_path):
    (tmp_path / "a.jsonl").write_text(
        "".join(json.dumps(r) + "\n" for r in (chat("Hi"), chat(QUESTION, ANSWER)))
    )
    command = ["clean", "--corpus", f"{tmp_path}/a.jsonl", "--output_file", str(out := tmp_path / "b.jsonl")]
    assert main([*command, "--changes_file", str(path := tmp_path / "changes.jsonl")]) == 0
    name, reply = map(json.loads, path.read_text().splitlines())
    assert reply == {"row": 2, "kind": "reply", "old": ANSWER, "new": DECLINING}
    assert name["old"] == "Orla Finch" and name["new"] in out.read_text()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert main([*command, "--changes_file", f"{tmp_path}/a.jsonl"]) == 2
    assert main([*command, "--drop_personal"]) == 0 and out.read_text() == json.dumps(chat("Hi")) + "\n"


def test_several_processes_give_the_same_rows(tmp_path):
    rows = [
        chat(f"I am Orla Finch, on 415-267-{2000 + n}.", "Noted.") if n % 2 else chat("Hi") for n in range(90)
    ]
    assert twins(rows, tmp_path, num_proc=2) == twins(rows, tmp_path) != rows


def calling(arguments):
    call = {"type": "function", "function": {"name": "dial", "arguments": arguments}}
    asked, answered = chat("Ring Orla Finch.", "Done.")["messages"]
    return {"messages": [asked, {"role": "assistant", "tool_calls": [call]}, answered]}


@pytest.mark.parametrize("form", ["memory", "saved", "a.parquet"])
@pytest.mark.parametrize("features", ["json", "structs", "labels"])
def test_a_dataset_keeps_its_features(form, features, tmp_path):
    rows = [calling({"to": NUMBER}), calling({"floor": 3})]
    if features == "labels":
        data = datasets.Dataset.from_dict({"text": [ANSWER, "Hi there"], "label": [0, 1]})
        data = data.cast_column("label", datasets.ClassLabel(names=["a", "b"]))
    elif features == "structs":
        data = datasets.Dataset.from_list(rows)
    else:
        data = datasets.Dataset.from_list(
            rows, features=datasets.Features(messages=datasets.List(datasets.Json()))
        )
    if form == "memory":
        again = clean(data).dataset
    elif form == "saved":
        data.save_to_disk(tmp_path / form)
        again = datasets.load_from_disk(clean(tmp_path / form, tmp_path / "new").path)
    else:
        data.to_parquet(tmp_path / form)
        path = clean(tmp_path / form, tmp_path / "b.parquet").path
        again = datasets.Dataset.from_parquet(str(path), cache_dir=str(tmp_path / "cache"))
    assert again.features == data.features and len(again) == 2
    assert "555-01" in str(again[0]) and not re.search(f"Finch|{NUMBER}", str(again[:]))


def test_a_workbook_keeps_its_sheets(tmp_path):
    book = openpyxl.Workbook()
    book.active.title = "train"
    book.active["A1"], book.active["A2"] = "text", ANSWER
    book.create_sheet("notes")
    test = book.create_sheet("test")
    test["A1"], test["A2"], test["A5"] = "text", "Is it Monday at noon?", "Is it Friday?"
    book.save(tmp_path / "a.xlsx")
    new = openpyxl.load_workbook(clean(tmp_path / "a.xlsx", tmp_path / "b.xlsx").path)
    assert new.sheetnames == ["train", "notes", "test"] and "555-01" in new["train"]["A2"].value
    assert list(new["test"].values) == [("text",), ("Is it Monday at noon?",), ("Is it Friday?",)]


def _killed(folder, tagger):
    cleaning = Cleaner.__call__
    Cleaner.__call__ = lambda self, d: (
        os.kill(os.getpid(), signal.SIGKILL) if d.row == 3 else cleaning(self, d)
    )
    clean([ANSWER] * 4, folder / "out.jsonl", ner_model=tagger)


def test_a_run_removes_what_a_killed_one_left(tmp_path, tagger):
    (child := multiprocessing.get_context("fork").Process(target=_killed, args=(tmp_path, tagger))).start()
    child.join()
    assert child.exitcode == -signal.SIGKILL and list(tmp_path.glob(".saving-*"))
    assert not any(NUMBER.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    clean([ANSWER] * 4, tmp_path / "out.jsonl")
    assert [path.name for path in tmp_path.iterdir()] == ["out.jsonl"]


def test_disable_tqdm_silences_the_loaders_too(tmp_path, capfd):
    for quiet in (True, False):
        clean([QUESTION], tmp_path / "out.jsonl", disable_tqdm=quiet)
        assert ("Loading weights" in capfd.readouterr().err) != quiet


def test_a_row_with_more_people_than_there_are_names_gives_each_their_own():
    names = [
        f"Zq{first}{second}{third}"
        for first in "abcdefghijkl"
        for second in "mnopqrstuvwx"
        for third in "abcdefghijkl"
    ]
    turns = [{"role": "text", "content": name} for name in names]
    document = Document(turns, [Mark(at, 0, len(name), "name", name) for at, name in enumerate(names)])
    stand_ins = StandIns(document, random.Random(0))
    assert len({stand_ins(name, mark) for name, mark in zip(names, document.spans, strict=True)}) == len(
        names
    )
