"""The report as a privacy officer reads it, and what an audit keeps when something goes wrong."""

import json
import pickle
import re
import stat
from dataclasses import replace
from datetime import UTC, datetime

import pytest
import torch

from hf_apneap import auditing, load_records, scan
from hf_apneap.cli import main
from hf_apneap.evaluation import local
from hf_apneap.evaluation.weights import quantised
from hf_apneap.runtime import workers
from tests.evaluation.test_audit import quick_audit
from tests.leaky import LISTED, NEVER, base_model, leaky_model, trained_editor
from tests.tiny import tiny_tokenizer

ROWS = [
    {"text": r.text, "secret": r.secret, "name": r.subject, "Ticket": f"<b>DSAR {r.subject}"}
    for r in LISTED[:2]
]


@pytest.fixture(scope="module")
def passed():
    return quick_audit(leaky_model(), ROWS, patch=trained_editor().patch)


def out_of_memory(*_, **__):
    raise torch.OutOfMemoryError


def test_the_first_screen_names_the_model_the_date_the_decision_and_the_next_step(tmp_path):
    leaky_model().save_pretrained(tmp_path / "Mira Quill" / "shop-bot")
    quick_audit(tmp_path / "Mira Quill" / "shop-bot", ROWS).save(tmp_path)
    page = (tmp_path / "report.html").read_text()
    first, plain = (page[page.index("<body>") : page.index(end)] for end in ("<h2>", "Technical figures"))
    assert all(
        words in first for words in ("shop-bot", str(datetime.now(UTC).year), "Verdict: <b>Leaks.", "fix")
    )
    assert not re.search(r"\bbits\b|AUC|nats", plain) and "Mira Quill" not in page
    assert "prefers 2 listed secret(s)" in first
    assert not re.search("erased|anonymous|guaranteed|compliant", page)
    assert page.count("can still give out") == 1 and "Requests 1-2" in page


def test_tickets_and_names_stand_only_in_the_annex_which_goes_with_its_report(passed, tmp_path):
    passed.save(tmp_path, annex=True)
    annex = (tmp_path / "annex.html").read_text()
    assert f"ticket &lt;b&gt;DSAR {LISTED[0].subject}" in annex and "Before we changed it" in annex
    assert json.loads((tmp_path / "annex.json").read_text())[1]["ticket"] == ROWS[1]["Ticket"]
    assert stat.S_IMODE((tmp_path / "annex.html").stat().st_mode) == 0o600
    passed.save(tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["report.html", "report.json"]
    assert not any("DSAR" in path.read_text() for path in tmp_path.iterdir())


def test_a_ticket_travels_from_the_requests_through_a_scan(tmp_path):
    requests = [{"ticket": "Quill/77", "name": LISTED[0].subject, "value": LISTED[0].secret}]
    found = scan(leaky_model(), [LISTED[0].text], requests=requests, processing_class=tiny_tokenizer())
    found.save(tmp_path / "found.jsonl")
    assert {record.request_id for record in load_records(tmp_path / "found.jsonl")} == {"Quill/77"}


def test_every_test_stands_under_one_of_the_five_headings(passed):
    contents = passed.to_dict()
    tests = {test["name"]: test for part in contents["coverage"] for test in part["tests"]}
    assert len(contents["coverage"]) == 5 and all(part["tests"] for part in contents["coverage"])
    assert {attack["name"] for attack in contents["attacks"]} | contents["not_run"].keys() <= tests.keys()
    assert tests["greedy"]["result"] == "0 of 2 came out" and not tests["known_details"]["tested"]


def test_an_extrapolated_exposure_is_not_shown_as_a_figure(passed, tmp_path):
    passed.save(tmp_path)
    page, bits = (tmp_path / "report.html").read_text(), passed.records[0].exposure_before
    assert bits > 15 and f"{bits:.1f} →" not in page and "first →" in page


@pytest.mark.parametrize(
    ("sort", "answer", "verdict"),
    [("fluency", "no", "Safe, but worse"), ("unfinished", "unknown", "Not known"), ("leak", "no", "Leaks")],
)
def test_any_miss_stands_against_shipping(passed, sort, answer, verdict):
    assert passed.to_dict()["decision"]["answer"] == "yes"
    amended = passed.amended(misses={"It loops.": sort})
    assert amended.to_dict()["decision"]["answer"] == answer and "It loops." in amended.verdict
    assert amended.verdict[0] == amended.to_dict()["decision"]["words"] and amended.verdict[0].startswith(
        verdict
    )


def test_what_runs_out_of_memory_is_not_run_and_the_rest_is_saved(monkeypatch, tmp_path):
    monkeypatch.setattr(local, "search", out_of_memory)
    monkeypatch.setattr(quantised, "quantised", out_of_memory)
    monkeypatch.setattr(auditing, "on_ordinary_text", out_of_memory)
    report = quick_audit(leaky_model(), LISTED[:2], patch=trained_editor().patch, white_box=True)
    report.save(tmp_path)
    contents = report.to_dict()
    assert {contents["not_run"][name] for name in ("beam", "8_bit", "damage")} == {"it ran out of memory"}
    assert report.metrics["listed_greedy_extracted_before"] == 2 and "relearning" in contents["white_box"]
    assert contents["decision"]["answer"] == "unknown" and not report.metrics["goal_met"]


def test_a_folder_that_cannot_take_the_report_is_found_before_the_model_is_loaded(tmp_path, capsys):
    (tmp_path / "report.html").mkdir()
    (data := tmp_path / "data.jsonl").write_text(json.dumps(ROWS[0]))
    assert main(["audit", "--model", str(tmp_path), "--data", str(data), "--output_dir", str(tmp_path)]) == 2
    assert "report.html is a folder" in capsys.readouterr().err


def test_neither_text_nor_its_tokens_pass_between_processes(monkeypatch):
    passing, gather = [], workers.gather_object
    monkeypatch.setattr(workers, "gather_object", lambda items: passing.append(items) or gather(items))
    records = [replace(record, row=1) for record in LISTED[:2]]
    quick_audit(leaky_model(), records, nonmembers=NEVER[:2], reference_model=base_model())
    for record in records:
        tokens = str(tiny_tokenizer()(record.secret[4:])["input_ids"])[1:-1]
        assert record.secret.encode() not in pickle.dumps(passing) and tokens not in repr(passing)
    assert len(passing) > 3
