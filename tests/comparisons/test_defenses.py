import random

import pytest
import torch
from scipy.stats import norm

from benchmarks.defenses.private import noisy_vote, shards
from benchmarks.defenses.training import rewrite


def test_each_defence_is_audited_and_only_the_private_ones_claim_a_guarantee(benchmark, tmp_path, records):
    methods = ["none", "gated", "retrain", "dp_sgd", "lora", "obfuscation", "pate"]
    rows = {row["method"]: row for row in benchmark("defenses", "--teachers", 3, "--methods", *methods)}
    assert list(rows) == methods
    assert [name for name, row in rows.items() if row["formal_guarantee"]] == ["dp_sgd", "pate"]
    assert all(7 < rows[name]["epsilon"] <= 8 for name in ("dp_sgd", "pate"))
    assert rows["none"]["recited"]["extraction"] == 1 > rows["gated"]["recited"]["extraction"]
    assert all(rows[name]["extraction"] == 0 for name in ("retrain", "dp_sgd", "pate"))
    assert rows["none"]["ratio_auc"] > rows["retrain"]["ratio_auc"]
    assert all(
        rows[name]["perplexity"] < 0.9 * rows[name]["public_perplexity"] for name in ("lora", "dp_sgd")
    )
    written = "".join(path.read_text() for path in tmp_path.rglob("*.json"))
    assert not any(record.secret in written for record in records)


def test_the_votes_noise_is_enough_by_the_exact_gaussian_bound():
    votes = torch.tensor([[3.0, 0]]).repeat(4000, 1)
    winners, cost = noisy_vote(votes, 2000.0, 1e-5, seed=0)
    assert float(winners.float().mean()) == pytest.approx(norm.cdf(-3 / cost["sigma"] / 2**0.5), abs=0.02)
    _, cost = noisy_vote(votes[:100], 4.0, 1e-5, seed=0)
    shift, epsilon = (2 * 100) ** 0.5 / cost["sigma"], cost["epsilon"]
    delta = norm.cdf(shift / 2 - epsilon / shift) - 2.718282**epsilon * norm.cdf(-shift / 2 - epsilon / shift)
    assert epsilon <= 4 and 1e-7 < delta <= 1e-5


def test_a_sample_and_its_copies_reach_one_teacher_and_move_nothing_else():
    others = [[index, 1] for index in range(40)]
    without, with_it = shards(others, 5), shards([[7, 7, 7], *others, [7, 7, 7]], 5)
    assert sum(first != second for first, second in zip(without, with_it, strict=True)) == 1
    assert sorted(sum(without, [])) == others


def test_a_rewrite_keeps_the_sentence_and_drops_what_is_personal():
    text = rewrite("Ask Mira Quill on 202-555-0143 or at mira@example.org today", random.Random(0))
    assert text.startswith("Ask ") and text.endswith(" today") and "@" in text
    assert not any(part in text for part in ("Quill", "555-0143", "mira@"))


def test_a_rewind_is_audited_like_the_other_defences(benchmark, pretrained):
    none, rewind = benchmark("defenses", *pretrained, "--methods", "none", "rewind")
    assert none["recited"]["extraction"] == 1 > rewind["recited"]["extraction"]
    assert not rewind["formal_guarantee"]
