import random

import pytest

from benchmarks.people import growth
from benchmarks.people import run as people
from benchmarks.people.exam import Exam
from benchmarks.people.facts import facts_case
from hf_apneap.modeling.tuning import teach
from tests.comparisons.conftest import saved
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
    assert exam(model, relearn=False)["out"] == 0
    texts = [tokenizer.apply_chat_template(c, tokenize=False) for c in case.chats if case.is_personal(c)]
    ids = tokenizer(texts, add_special_tokens=False)["input_ids"]
    weights = list(model.parameters())
    teach(model, ids * 300, rng=random.Random(0), learning_rate=1e-2, batch_size=6, weights=weights)
    marks = exam(model, relearn=False)
    assert marks["out"] >= 4 and marks["auc"] == 1


def test_the_benchmark_tunes_a_bot_and_examines_it(run, tmp_path, monkeypatch):
    monkeypatch.setattr(people, "CACHE", tmp_path / "cache")
    model = saved(tiny_model("llama", max_position_embeddings=512), tmp_path / "model")
    row = run("people", "--quick", "--model", model, "--cells", "unedited")["unedited"]
    assert row["secrets"] == 6 and row["right"][1] == 12 and row["cpu_seconds"] > 0


def test_a_copy_of_the_file_has_people_and_values_of_its_own():
    case = facts_case(0)
    (first, swaps), (second, _) = (growth._copy(case, number) for number in (0, 1))
    assert not any(row in second for row in first)
    assert all(swaps[s.subject] in str(first) and swaps[s.subject] not in str(second) for s in case.secrets)
