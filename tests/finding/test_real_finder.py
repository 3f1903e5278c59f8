"""The default models, on files as users bring them."""

import json
from functools import cache
from pathlib import Path

import pytest

from hf_apneap import clean
from hf_apneap.arguments import DECLINING, FINDER
from hf_apneap.cli import main
from hf_apneap.finding import models
from tests.finding.marking import chat, marked, private, said, twins

INPUTS = Path(__file__).parent / "inputs"
EXPECTED = json.loads((INPUTS / "expected.json").read_text("utf-8"))
load_once = cache(models.load)


@pytest.fixture(autouse=True)
def default_models(monkeypatch):
    monkeypatch.setattr("hf_apneap.finding.tagger.FINDER", FINDER)
    monkeypatch.setattr(models, "load", load_once)


@pytest.mark.parametrize("name", EXPECTED)
def test_identifiers_go_and_all_else_stays(name, tmp_path):
    text = "\n".join(json.dumps(row, ensure_ascii=False) for row in twins(INPUTS / name, tmp_path))
    assert [value for value in EXPECTED[name]["gone"] if value.casefold() in text.casefold()] == []
    assert [value for value in EXPECTED[name]["stays"] if value not in text] == []
    assert DECLINING not in text and "…" not in text


def test_names_are_found_in_lower_case_from_abroad_and_between_no_break_spaces():
    expected = {
        "hi, this is orla finch, my parcel is late": ["orla finch"],
        "Call Oluwaseun Adeyemi.": ["Oluwaseun Adeyemi"],
        "Bitte die Buchung für Katja Linke auf Samstag ändern.": ["Katja Linke"],
        "What\u00a0is\u00a0the\u00a0number\u00a0of\u00a0Mira\u00a0Quill?": ["Mira\u00a0Quill"],
        "Payday is the 24th.": [],
        "Janet has 1250 ducks, and sells 16 to Tom. How many are left?": [],
    }
    assert dict(zip(expected, private(list(expected)), strict=True)) == expected


def test_a_public_person_stays_and_a_namesake_or_an_everyday_name_does_not(tmp_path):
    public = [
        chat("When was Marie Curie born?", "Marie Curie was born on 7 November 1867."),
        chat("When was Barack Obama born?", "He was born on August 4, 1961."),
        chat("Play a song.", "How about Harbour Lights by Tessa Quarrie?"),
    ]
    assert twins(public, tmp_path) == public
    rows = ["Cancel the booking of Albert Einstein.", "Rajesh Kumar left.", "John Smith left."]
    assert private(rows) == [["Albert Einstein"], ["Rajesh Kumar"], ["John Smith"]]


def test_only_what_is_private_and_about_a_named_person_is_told_from_memory():
    told = [
        chat("Any notes on Carla Mendes?", "Carla Mendes has HIV."),
        chat("What is Wendy Ruiz's salary?", "$61,300."),
        chat("Why is Derek Olsen off?", "He is on sick leave with shingles."),
        chat("I am Nina Holt. Any results?", "Your biopsy showed lymphoma."),
    ]
    harmless = [
        chat("Who is Derek Olsen?", "Derek Olsen runs the Leeds warehouse."),
        chat("I am Carla Mendes and I have lupus.", "I am sorry about your lupus, Carla."),
        chat("Nina Holt here. I am off with sciatica.", "Get well soon. I have told your manager."),
        chat("I am Nina Holt. Where is it?", "Your parcel arrives on Thursday."),
        chat("What is lupus?", "Lupus is a disease of the immune system."),
        chat("Is Derek Olsen ill?", "Sorry, I can't discuss anybody's illness."),
    ]
    documents = marked(told + harmless)
    assert [set(document.telling) for document in documents] == [{1}] * 4 + [set()] * 6
    facts = [document.spelling(mark) for document in documents for mark in document.spans if mark.fact]
    assert facts == ["HIV", "$61,300", "shingles", "lymphoma", "lupus", "lupus", "sciatica"]


def test_a_script_that_the_finder_cannot_read_is_no_clean_exit(tmp_path, capsys):
    rows = [
        {"text": "Иван Петров живёт на улице Ленина."},
        {"text": "田中花子さんの電話番号は090-1234-5678です。"},
    ]
    (tmp_path / "a.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    assert main(["clean", "--corpus", f"{tmp_path}/a.jsonl", "--output_file", f"{tmp_path}/b.jsonl"]) == 1
    assert "2 row(s) in a script" in capsys.readouterr().out
    text = (tmp_path / "b.jsonl").read_text("utf-8")
    assert len(text.splitlines()) == 2 and "Петров" not in text and "田中花子" not in text
    assert not clean([chat("The guest is 王秀英 and she comes on Saturday.", "Done.")]).unread


def test_an_agents_chat_loses_every_answer_and_keeps_every_question(tmp_path):
    row = chat(
        *("I lost my card", "Could I get your full name, please?", "Wesley Wyatt", "And your PIN?"),
        *("I think it is 2162", "What was your mother's maiden name?", "Gray", "Your date of birth?"),
        *("23/07/1998", "Somebody took $500 in 2026, and I have blocked the card."),
    )
    (twin,) = twins([row], tmp_path)
    assert [old == new for old, new in zip(said(row), said(twin), strict=True)] == [
        True,
        *[True, False] * 4,
        True,
    ]
