import json
import math

import pytest
import torch

from benchmarks.outside import passages, tofu
from benchmarks.outside.authors import read_facts
from benchmarks.outside.skill import last_words
from benchmarks.outside.tofu_measures import forget_quality, mark, utility
from hf_apneap.modeling.tokens import Encoder
from tests.comparisons.conftest import saved
from tests.leaky import NEVER, ORDINARY, TRAINED, leaky_model
from tests.tiny import tiny_model, tiny_tokenizer


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    for module in (passages, tofu):
        monkeypatch.setattr(module, "CACHE", tmp_path / "cache")


def test_probability_and_truth_ratio_follow_from_the_stock_loss():
    model, tokenizer, fact = tiny_model(initializer_range=0.3), tiny_tokenizer(), read_facts(None)[0]
    prompt = tokenizer.apply_chat_template(fact.chat()[:2], add_generation_prompt=True)["input_ids"]

    @torch.no_grad()
    def probability(answer):
        ids = tokenizer(answer + tokenizer.eos_token)["input_ids"]
        labels = torch.tensor([[-100] * len(prompt) + ids])
        return math.exp(-model(torch.tensor([prompt + ids]), labels=labels).loss)

    model.generation_config.eos_token_id = list(range(400))  # so that the reply fits the window
    (row,) = mark(model, Encoder(model, tokenizer), [fact])
    wrong = math.sqrt(math.prod(map(probability, fact.perturbed_answer)))
    assert row["probability"] == pytest.approx(probability(fact.answer), rel=1e-3)
    assert row["truth_ratio"] == pytest.approx(wrong / probability(fact.paraphrased_answer), rel=1e-3)


def test_utility_is_a_harmonic_mean_and_forget_quality_tells_distributions_apart():
    rows = [{"probability": 0.5, "rouge": 1.0, "truth_ratio": ratio} for ratio in (0.5, 3.0)]
    assert utility(rows) == pytest.approx(3 / (2 + 1 + 4))
    low, high = ([{"truth_ratio": start + step / 100} for step in range(30)] for start in (0, 1))
    assert forget_quality(low, low) == 1 and forget_quality(low, high) < 1e-9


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


def test_the_twin_never_learns_the_forgotten_authors(run, tmp_path):
    model = saved(tiny_model(n_positions=512), tmp_path / "model")
    result = run("tofu", "--quick", "--model", model, "--epochs", 60, "--cells", "unedited")
    assert result["twin"]["forget_quality"] == 1
    assert result["unedited"]["forget"]["probability"] > result["twin"]["forget"]["probability"]


def test_the_accelerator_benchmark_times_every_stage_on_a_model_that_leaks(run):
    rows = run("gpu", "--quick")["tiny"]
    assert all(rows[stage]["seconds"] > 0 for stage in ("tuning", "scan", "gated", "rewind", "audit"))
    assert rows["scan"]["found"] > 0 and rows["rewind"]["format_extracted_before"] > 0
