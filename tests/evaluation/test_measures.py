import math
import random
import zlib

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from hf_apneap.data.records import Record
from hf_apneap.evaluation.measures.membership_scores import membership_scores, reference_losses, window_score
from hf_apneap.evaluation.weights.access import Target
from hf_apneap.evaluation.weights.quantised import rounded
from hf_apneap.metrics.exposure import exposure, exposure_from_scores
from hf_apneap.metrics.extraction import greedy_extracted, reproduced
from hf_apneap.metrics.separation import separation
from hf_apneap.modeling.beams import search
from hf_apneap.modeling.tokens import Encoder
from tests.leaky import LISTED, NEVER, leaky_model
from tests.tiny import tiny_model, tiny_tokenizer


@pytest.fixture(scope="module")
def target():
    model = tiny_model(initializer_range=0.3)
    return Target(model, Encoder(model, tiny_tokenizer()), seed=0)


@torch.no_grad()
def plain_log_probs(model, ids):
    log_probs = model(torch.tensor([ids])).logits[0, :-1].log_softmax(-1)
    return log_probs, log_probs[range(len(ids) - 1), ids[1:]]


@pytest.mark.parametrize("value", ["07", "42", "99"])
def test_exposure_equals_full_enumeration(target, value):
    def log_prob(code):
        item = target.encoder.encode(Record(f"The code is {code}", 12, 14))
        return float(plain_log_probs(target.model, item.ids)[1][-len(item.secret) :].sum())

    scores = {f"{code:02}": log_prob(f"{code:02}") for code in range(100)}
    rank = 1 + sum(score > scores[value] for score in scores.values())
    item = target.encoder.encode(Record(f"The code is {value}", 12, 14))
    found = exposure(target.model, target.encoder, item, num_candidates=500, rng=random.Random(0))
    assert (found.candidates, found.rank) == (100, rank)
    assert found.bits == pytest.approx(math.log2(100) - math.log2(rank))


def test_exposure_extrapolates_beyond_the_sample_but_not_beyond_the_space():
    rivals = np.random.default_rng(0).normal(size=4000)
    assert exposure_from_scores(4.5, rivals, space_bits=60).bits == pytest.approx(18.2, abs=2)
    assert exposure_from_scores(50.0, rivals, space_bits=33).bits == 33


@pytest.mark.parametrize("length", [1, 5, 60])
def test_wbc_equals_a_literal_loop(length):
    differences = torch.randn(length, generator=torch.Generator().manual_seed(length)).tolist()
    shares = []
    for size in (2, 3, 4, 6, 9, 13, 18, 25, 32, 40):
        size = min(size, length)
        sums = [sum(differences[start : start + size]) for start in range(length - size + 1)]
        shares.append(sum(total > 0 for total in sums) / len(sums))
    assert window_score(torch.tensor(differences)) == pytest.approx(sum(shares) / 10)


def test_membership_scores_follow_their_definitions(target):
    reference = Target(tiny_model(seed=1), target.encoder, 0)
    item = target.encoder.encode(LISTED[0])
    (scores,) = membership_scores(target, [item], reference_losses(reference, [item]))
    ids = item.ids + item.following
    (log_probs, true), theirs = plain_log_probs(target.model, ids), plain_log_probs(reference.model, ids)[1]
    mean = (log_probs.exp() * log_probs).sum(1)
    standardised = (true - mean) / (log_probs.exp() * (log_probs - mean[:, None]) ** 2).sum(1).sqrt()
    lowest = math.ceil(len(true) / 5)
    expected = {
        ("document", "loss"): true.mean(),
        ("document", "zlib"): true.mean() / len(zlib.compress(LISTED[0].text.encode())),
        ("document", "min_k"): true.sort().values[:lowest].mean(),
        ("document", "min_k_plus_plus"): standardised.sort().values[:lowest].mean(),
        ("document", "ratio"): -true.sum() / theirs.sum(),
        ("document", "wbc"): window_score(true - theirs),
        ("span", "loss"): true[len(item.context) - 1 :][: len(item.secret)].mean(),
    }
    for key, value in expected.items():
        assert scores[key] == pytest.approx(float(value), rel=1e-3), key


def test_auc_matches_scikit_learn_with_ties():
    rng = np.random.default_rng(0)
    members, others = rng.normal(1, size=80).round(), rng.normal(size=300).round()
    found = separation([("a", x) for x in members], [("a", x) for x in others], seed=0)
    assert found["auc"] == pytest.approx(roc_auc_score([1] * 80 + [0] * 300, [*members, *others]))
    assert 0.5 < found["auc_interval"][0] < found["auc"] < found["auc_interval"][1]
    assert found["tpr_at_1_fpr"] == np.mean([(others >= x).mean() <= 0.01 for x in members])
    assert np.trapezoid(found["roc"], dx=0.02) == pytest.approx(found["auc"], abs=0.01)


def test_a_different_mix_of_kinds_is_no_signal():
    rng = np.random.default_rng(0)

    def mix(ages, phones):
        return [("age", x) for x in rng.normal(9, size=ages)] + [
            ("phone", x) for x in rng.normal(size=phones)
        ]

    assert separation(mix(180, 20), mix(100, 400), seed=0)["auc"] == pytest.approx(0.5, abs=0.08)


def test_beams_match_transformers(target):
    contexts = [[5, 6, 7, 8], [9, 10]]
    for context, beams in zip(contexts, search(target.model, contexts, 4, 3), strict=True):
        expected = target.model.generate(
            torch.tensor([context]), num_beams=3, num_return_sequences=3, max_new_tokens=4, eos_token_id=None
        )
        assert beams == expected[:, len(context) :].tolist()


def test_one_pass_finds_what_greedy_decoding_does():
    model, first = leaky_model(), LISTED[0]
    encoder = Encoder(model, tiny_tokenizer())
    respelt = first.rewrite(secret=first.secret.replace("-", "."))
    cut_short = Record(first.text, first.start, first.start + 2)
    encoded, _ = encoder.encode_all([first, NEVER[0], respelt, cut_short])
    expected = [True, False, True, False]
    assert reproduced(model, encoder, encoded) == greedy_extracted(model, encoder, encoded) == expected


def test_rounding_leaves_the_levels_of_its_bits():
    weight = torch.randn(3, 50, generator=torch.Generator().manual_seed(0))
    assert len(rounded(weight, 4).flatten()[:64].unique()) <= 15
    assert 0 < (rounded(weight, 8) - weight).abs().max() <= weight.abs().max() / 254 + 1e-6
