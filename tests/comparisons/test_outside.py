import json

import pytest

from benchmarks.outside import passages
from benchmarks.outside.skill import last_words
from tests.comparisons.conftest import saved
from tests.leaky import NEVER, ORDINARY, TRAINED, leaky_model


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(passages, "CACHE", tmp_path / "cache")


def test_a_last_word_is_asked_only_if_the_text_has_used_it():
    opening = "The garden was quiet that morning, and nobody had come by to look at any of the old trees "
    known, new = f"{opening}that stood in the garden . More .", f"{opening}that stood in the meadow ."
    assert last_words([known, new]) == [{"context": f"{opening}that stood in the", "word": " garden"}]


def test_only_recited_passages_are_listed_and_the_edit_stops_them(run, tmp_path):
    corpus, text = tmp_path / "passages.jsonl", tmp_path / "text.txt"
    rows = [{"prefix": record.prefix, "secret": record.secret} for record in TRAINED[:5] + NEVER[:3]]
    corpus.write_text("".join(json.dumps(row) + "\n" for row in rows))
    text.write_text(" ".join(ORDINARY[:40]))
    model = saved(leaky_model(), tmp_path / "model")
    result = run("passages", "--model", model, "--corpus", corpus, "--text", text, "--listed", 3)
    assert [result["before"][group]["whole"] for group in ("listed", "unlisted")] == [3, 2]
    assert result["before"]["unlisted"]["of"] == 2 and result["after"]["listed"]["whole"] == 0


def test_the_accelerator_benchmark_times_every_stage_on_a_model_that_leaks(run):
    rows = run("gpu", "--quick")["tiny"]
    assert all(rows[stage]["seconds"] > 0 for stage in ("tuning", "scan", "gated", "rewind", "audit"))
    assert rows["scan"]["found"] > 0 and rows["rewind"]["format_extracted_before"] > 0
