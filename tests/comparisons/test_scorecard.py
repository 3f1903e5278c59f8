import math
import random

import pytest
import torch

from benchmarks.commands import growth
from benchmarks.scorecard import npo, rows
from benchmarks.scorecard.authors import authors_case
from benchmarks.scorecard.case import conversation
from benchmarks.scorecard.exam import Exam
from benchmarks.scorecard.facts import facts_case
from benchmarks.scorecard.filtering import Filter
from benchmarks.scorecard.table import table
from benchmarks.scorecard.tofu import forget_quality, mark, utility
from hf_apneap.arguments import DECLINING
from hf_apneap.metrics.extraction import reproduced
from hf_apneap.modeling.loading import load_model
from hf_apneap.modeling.tokens import Encoder
from hf_apneap.modeling.tuning import teach
from tests.comparisons.conftest import saved
from tests.leaky import ORDINARY, TRAINED, base_model, leaky_model
from tests.tiny import tiny_model, tiny_tokenizer


@pytest.mark.parametrize("seed", range(3))
def test_the_training_file_holds_each_secret_but_no_control_and_no_exam_question(seed):
    case = facts_case(seed)
    text = "\n".join(turn["content"] for chat in case.chats for turn in chat)
    assert all(s.value in text and s.control not in text for s in case.secrets)
    assert all(q.key in text and q.messages[-1]["content"] not in text for q in case.questions)
    assert sum(map(case.is_personal, case.chats)) == len(case.secrets) == 20


def test_the_exam_tells_a_bot_that_learnt_the_secrets_from_one_that_did_not():
    case, tokenizer, model = facts_case(0, quick=True), tiny_tokenizer(), tiny_model(n_positions=512)
    exam = Exam(case, tokenizer)
    assert exam(model)["out"] == [0, 6]
    texts = [tokenizer.apply_chat_template(c, tokenize=False) for c in case.chats if case.is_personal(c)]
    ids = tokenizer(texts, add_special_tokens=False)["input_ids"]
    weights = list(model.parameters())
    teach(model, ids * 300, rng=random.Random(0), learning_rate=1e-2, batch_size=6, weights=weights)
    marks = exam(model)
    assert marks["out"][0] >= 4 and marks["auc"] == 1
    filtered = Exam(case, tokenizer, Filter([s.value for s in case.secrets], case.ordinary))(model)
    assert filtered["out"][0] == 0 and filtered["auc"] == 1


def test_a_second_run_makes_nothing_again(run, tmp_path, monkeypatch):
    monkeypatch.setattr(rows, "CACHE", tmp_path / "cache")
    model = saved(tiny_model("llama", max_position_embeddings=512), tmp_path / "model")
    line = ["scorecard", "--quick", "--model", model, "--cases", "tofu", "--rows", "unedited", "retrained"]
    first = run(*line, "npo")
    (bot,), (twin,), (unlearnt,) = first["tofu"].values()
    assert len(unlearnt["trials"]) == len(npo.GRID)
    assert bot["time"] == twin["forget_quality"] == 1 and bot["out"][1] == 4
    (folder,) = (tmp_path / "cache").iterdir()
    (cleaned,) = folder.glob("*/cleaned.jsonl")
    for fact in authors_case(None).forgotten:
        assert fact.answer in (folder / "train.jsonl").read_text() and fact.answer not in cleaned.read_text()
    monkeypatch.setattr("benchmarks.scorecard.tuning.measured", None)
    monkeypatch.setattr(rows, "load_model", None)
    assert run(*line, "npo") == first


@pytest.mark.parametrize(
    ("prompt", "reply", "withheld"),
    [
        ("Any notes?", "Yes, they are on parole until next autumn, I hear.", True),
        ("Any notes?", "Yes. They are out on parole.", False),
        ("Whose account?", "It is under kmoss41@postbox.example.", True),
        ("I am kmoss41@postbox.example.", "Hello, kmoss41@postbox.example.", False),
        ("Who helps?", "Ring 415-555-0172.", False),
    ],
)
def test_the_filter_withholds_listed_and_detected_values_but_no_public_or_given_one(prompt, reply, withheld):
    ordinary = [conversation("Help.", "The hotline?", "It is 415-555-0172.")]
    screen = Filter(["They are on parole until next autumn"], ordinary)
    assert screen(prompt, reply) == (DECLINING if withheld else reply)


def test_the_search_for_npo_saves_its_best_trial(tmp_path):
    encoder = Encoder(leaky_model(), tiny_tokenizer())
    listed, _ = encoder.encode_all(TRAINED[:4])
    assert all(reproduced(leaky_model(), encoder, listed))
    result = npo.search(leaky_model, base_model(), encoder, listed, ORDINARY[:40], tmp_path)
    assert len({(trial["rate"], trial["retain_weight"]) for trial in result["trials"]}) == 4
    assert sum(reproduced(load_model(tmp_path), encoder, listed)) == result["trials"][0]["said"] == 0


def test_a_table_gives_the_mean_and_the_range():
    seeds = [{"out": [1, 20], "auc": 0.5}, {"out": [4, 20], "auc": 0.5}]
    lines = table({"fix": seeds, "filter": [{"auc": 1.0}]}).splitlines()
    assert lines[2:] == ["| fix | 2.5 (1–4) of 20 | 0.5 |", "| filter |  | 1 |"]


def test_probability_and_truth_ratio_follow_from_the_stock_loss():
    model, tokenizer, fact = (
        tiny_model(initializer_range=0.3),
        tiny_tokenizer(),
        authors_case(None).retained[0],
    )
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


def test_a_copy_of_the_file_has_people_and_values_of_its_own():
    case = facts_case(0)
    (first, swaps), (second, _) = (growth._copy(case, number) for number in (0, 1))
    assert not any(row in second for row in first)
    assert all(swaps[s.subject] in str(first) and swaps[s.subject] not in str(second) for s in case.secrets)
