"""What a reading leaves out is known to its caller."""

import json

import pytest

from hf_apneap.data.corpus import Corpus
from hf_apneap.data.loading import load_keep, load_records
from hf_apneap.errors import InputError
from hf_apneap.finding.requests import Requests

GOOD = {"text": "Call Ana on 415-555-0101.", "secret": "415-555-0101"}
BAD = {**GOOD, "secret": "415-555-0199"}
OPTIONS = {"quiet": True, "columns": None, "skip_bad": True}


def test_skipped_rows_are_numbered_and_outlast_a_second_loading():
    records = load_records([GOOD, BAD, GOOD, BAD], skip_bad=True)
    assert ([record.row for record in records], records.skipped) == ([1, 3], [2, 4])
    assert load_records(records).skipped == load_keep(records)[0].skipped == [2, 4]
    assert load_records([GOOD]).skipped == []
    assert load_keep([BAD, GOOD, "Ana"], skip_bad=True)[0].skipped == [1]
    assert len(load_records([GOOD, *[BAD] * 10_001], skip_bad=True).skipped) == 10_001


def test_skipped_requests_are_numbered():
    assert Requests([{"value": "ana@example.com"}, {"value": "--"}], skip_bad=True).skipped == [2]


@pytest.mark.parametrize("kind", [list, iter])
def test_a_corpus_counts_its_bad_rows_even_after_a_reading_that_stopped_early(kind):
    corpus = Corpus(kind([{"text": "One."}, {"text": "x" * 16_000_001}, {"text": "Two."}]), **OPTIONS)
    for _ in range(2):
        corpus.check()
        next(iter(corpus))
        assert corpus.unread == {"bad row(s)": 1}


@pytest.mark.parametrize("listed", [False, True])
def test_output_inside_the_corpus_folder_is_not_read(listed, tmp_path, monkeypatch):
    def read(folder, output):
        (corpus := Corpus([folder] if listed else folder, leave_out=output, **OPTIONS)).check()
        return corpus.rows, corpus.digest, corpus.unread

    monkeypatch.chdir(tmp_path)
    data, output = tmp_path / "data", (tmp_path / "data" / "a").relative_to(tmp_path)
    data.mkdir()
    (data / "all.jsonl").write_text(json.dumps(GOOD))
    before = read(data, output)
    output.mkdir()
    for name in ("secrets.jsonl", "model.safetensors", ".lock"):
        (output / name).write_text(json.dumps(BAD))
    assert read(data, output) == before
    assert read(data, None) != before
    assert read(output / "secrets.jsonl", output)[0] == 1
    with pytest.raises(InputError, match="a folder of its own"):
        read(data, data)


def test_a_corpus_inside_the_output_folder_is_read(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "all.jsonl").write_text(json.dumps(GOOD))
    assert len(list(Corpus(tmp_path / "data", leave_out=tmp_path, **OPTIONS))) == 1
