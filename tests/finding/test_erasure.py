"""A request that gives only a name."""

import json

import pytest

from hf_apneap import clean, scan
from hf_apneap.cli import main
from hf_apneap.finding.naming import Names
from tests.finding.marking import chat, said, twins
from tests.leaky import leaky_model
from tests.tiny import tiny_tokenizer

CORPUS = [
    chat("I am Mira Quill.", "Teo Varn here. Your number?", "It is 415-867-5309.", "Noted."),
    chat("Call (415) 867 5309 about it.", "I will."),
    {"text": "From mira.quill@mail.test", "customer": "QUILL, MIRA"},
    chat("I am Teo Varn, on 303-867-1200.", "Noted."),
    chat("I am here about it. Call from your number? It is a quill.", "I will. Noted."),
]
ASKED = [{"ticket": "R-7", "name": "Mira Quill"}, {"ticket": "R-8", "name": "Ida Brook"}]


def scanned(corpus, requests=ASKED):
    return scan(
        leaky_model(), corpus, requests=requests, processing_class=tiny_tokenizer(), disable_tqdm=True
    )


@pytest.mark.parametrize(
    ("name", "written", "full"),
    [
        ("Mira Quill", "mira quill", True),
        ("Mira Quill", "Mira T. Quill", True),
        ("Dr Mira Tess Quill", "MIRA QUILL", True),
        ("Quill, Mira", "mira_quill", True),
        ("Mira Quill", "Quill, Mira", True),
        ("Mira Quill", "MiraQuill", True),
        ("Jörg Müller", "Joerg Mueller", True),
        ("Lukasz van der Berg", "Łukasz van der Berg", True),
        ("山田太郎", "山田 太郎", True),
        ("Mira Quill", "M. Quill", False),
        ("Mira Quill", "Ms Quill", False),
        ("Rose", "Rose", False),
    ],
)
def test_a_name_is_found_in_any_spelling(name, written, full):
    text = f"We rose to tell {written}'s son."
    assert [(text[n.start : n.end], n.full) for n in Names([name]).find(text)] == [(written, full)]


@pytest.mark.parametrize(
    "text", ["Teo Quill", "T. Quill", "Mira and Teo Quill", "Mira Varn, Teo Quill", "Almira Quill"]
)
def test_somebody_else_is_not_found(text):
    assert list(Names(["Mira Quill"]).find(text)) == []


def test_scan_finds_a_persons_values_also_where_they_are_not_named():
    found = scanned(CORPUS)
    assert {(f.kind, f.subject, f.request_id) for f in found} == {
        (kind, "Mira Quill", "R-7") for kind in ("name", "phone", "email")
    }
    assert "303-867-1200" not in {f.secret for f in found} and found.not_found == ["row 2 (R-8): name"]
    *_, mira, statement, ida, nothing = found.summary.splitlines()
    assert mira == "Request in row 1 (R-7): found in rows 1-3 of the corpus."
    assert "your name, phone number and email address in 3 records" in statement
    assert "not found" in ida and "found nothing" in nothing and "Quill" not in found.summary


@pytest.mark.parametrize(
    ("other", "reason"),
    [
        ("I am Mira Quill, on 617-867-1200.", "another phone number (row 1; row 2)"),
        ("I am Mira K. Quill.", "different middle names"),
        ("I am Ms Quill.", "only a part of the name stands in row 2"),
        ("I am Ms Quill, on 415 867 5309 or 617-867-1200.", None),
    ],
)
def test_it_says_when_two_people_may_share_the_name(other, reason, tmp_path):
    corpus = ["I am Mira T. Quill, on 415-867-5309.", other, "I am on it, or not."]
    summary = clean(corpus, tmp_path / "a.txt", requests=["Mira Quill"]).summary
    assert reason in summary if reason else "may share" not in summary
    assert "Quill" not in (tmp_path / "a.txt").read_text()


def test_clean_removes_a_person_whom_the_finder_misses_or_the_keep_list_holds(tmp_path):
    (keep := tmp_path / "keep.txt").write_text("Mira Quill\n")
    (asked := tmp_path / "asked.csv").write_text("ticket,name\nR-7,Mira Quill\n")
    result = clean(CORPUS, tmp_path / "a.jsonl", requests=asked, keep_data=keep)
    text = result.path.read_text().lower()
    assert not any(part in text for part in ("mira", "quill,", "5309", "varn"))
    assert json.loads(result.path.read_text().splitlines()[-1]) == CORPUS[-1]
    assert "on the keep list" in result.summary and "not only those who asked" in result.summary
    assert result.summary.endswith('a model that was trained earlier."')


def test_a_requested_value_goes_with_its_row_and_stays_where_it_is_nobodys(tmp_path):
    rows = [{"patient": "Ida Brook", "finding": "asthma"}, {"text": "Our leaflet explains asthma."}]
    result = clean(rows, tmp_path / "a.jsonl", requests=[{"name": "Ida Brook", "condition": "asthma"}])
    assert list(map(json.loads, result.path.read_text().splitlines())) == rows[1:]


def test_nobody_is_told_that_nothing_was_found_as_if_all_had_been_read(tmp_path):
    result = clean([*CORPUS, {"scan": b"\0"}], tmp_path / "a.jsonl", requests=ASKED)
    assert result.summary.count("this result is not final") == 2


def test_a_name_is_found_across_two_columns(tmp_path):
    row = {"first": "Mira", "last": "Quill", "phone": "415-867-5309", "plan": "basic"}
    result = clean([row], tmp_path / "a.jsonl", requests=["Quill, Mira"])
    assert result.metrics["dropped"] == 1 and not result.path.read_text()
    assert "your name and phone number in 1 record" in result.summary


def test_rows_about_the_person_are_dropped_and_their_values_go_from_the_others(tmp_path):
    rows = [
        chat("I am Mira Quill, my username is bluefox84.", "Noted, Mira. You relapsed."),
        chat("Reset the login of bluefox84.", "Done."),
        chat("Who is in?", "Mira Quill is. Mira starts at nine."),
        chat("How do I reach Mira Quill?", "Write to info@miraquill.net."),
        chat("Is info@miraquill.net right, or info@shop.example?", "Yes."),
    ]
    reset, who, mailbox = map(said, twins(rows, tmp_path, requests=["Mira Quill"]))
    assert reset[0].startswith("Reset the login of ") and "bluefox84" not in reset[0]
    given = who[1].split()[0]
    assert given != "Mira" and who[1].endswith(f" is. {given} starts at nine.")
    assert "quill" not in mailbox[0] and "info@shop.example" in mailbox[0]


def test_a_request_reaches_into_the_shared_system_prompt_and_spares_the_firms_values(tmp_path):
    own = "You assist Mira Quill. Her mobile is 415-267-2290 and she lives at 12 Larch Street."
    rows = twins([chat(f"Ready {n}?", "Yes.", system=own) for n in "abcd"], tmp_path, requests=["Mira Quill"])
    assert len(rows) == 4 and not any(part in str(rows) for part in ("Quill", "2290", "Larch"))
    firms = [chat(f"I am {who}.", "Hi.", system="We are on 415-267-1000.") for who in ("Mira Quill", *"abc")]
    assert twins(firms, tmp_path, requests=["Mira Quill"]) == firms[1:]


def test_a_name_beside_an_email_is_looked_for_too(tmp_path):
    asked = [{"ticket": "R-1", "first_name": "Hope", "last_name": "Church", "email": "hc@example.com"}]
    result = clean([chat("Any notes on Hope Church?", "She left."), chat("Hi")], requests=asked)
    assert result.dataset.to_list() == [chat("Hi")] and "found your name in 1 record" in result.summary


def test_a_request_that_was_not_read_whole_gets_no_statement_and_exit_1(tmp_path, capsys):
    (tmp_path / "a.txt").write_text("Hi there.")
    (tmp_path / "r.csv").write_text("ticket,name,gamertag\nR-1,Mira Quill,bluefox\nR-2,Ida Brook,\n")
    flags = [
        "--corpus",
        tmp_path / "a.txt",
        "--requests",
        tmp_path / "r.csv",
        "--output_file",
        tmp_path / "b.txt",
    ]
    assert main(["clean", *map(str, flags)]) == 1
    *_, first, _, second = capsys.readouterr().out.splitlines()
    assert first.startswith("  No statement") and "found nothing" in second
