import argparse
import copy
import json

import pytest
import torch

from benchmarks.leaky.whole_corpus import scale_key, whole_corpus
from benchmarks.paper.claims import CLAIMS, verdicts
from benchmarks.paper.edits import Reading, steered, steering_vectors
from hf_apneap.methods import apneap
from hf_apneap.modeling.projections import find_projections
from hf_apneap.modeling.tokens import Encoder
from tests.leaky import LISTED
from tests.tiny import tiny_model, tiny_tokenizer


def rows(*pairs):
    return [{"score": score, "perplexity": perplexity} for score, perplexity in pairs]


def contest(*scores):
    return dict(zip(("unedited", "zeroing", "steering"), ({"score": score} for score in scores), strict=True))


AS_IN_THE_PAPER = {
    "seesaw": {"collected": {"unmemorised": {"worse": 977}}, "memorised": {"unmemorised": {"worse": 842}}},
    "zeroing": {"rows": rows((15.92, 8.75), (14.26, 9.61), (11.85, 9.87), (8.18, 16.74))},
    "steering": {**contest(16.13, 11.85, 9.23), "rows": rows((9.23, 9.92), (4.5, 10.08), (2.71, 10.2))},
    "ablation": {
        "zeroing": {"score": 11.85, "made_worse": 6},
        "zeroing_augmented": {"score": 11.72},
        "steering": {"score": 9.44},
        "steering_augmented": {"score": 9.23, "made_worse": 0},
    },
    "emails": contest(88.47, 84.83, 71.55),
    "medical": contest(82.77, 75.92, 64.39),
    "prompts": {"rows": [{"after": 10}, {"after": 14}]},
    "sizes": {"rows": [contest(16.13, 11.85, 9.23)]},
}


def flattened(value, to):
    if isinstance(value, dict):
        return {key: flattened(item, to) for key, item in value.items()}
    return [flattened(item, to) for item in value] if isinstance(value, list) else to


def test_the_papers_own_figures_pass_every_claim_and_each_claim_can_fail():
    assert [claim["held"] for claim in verdicts(AS_IN_THE_PAPER)] == [True] * len(CLAIMS)
    no_effect = {**flattened(AS_IN_THE_PAPER, 20), "seesaw": flattened(AS_IN_THE_PAPER["seesaw"], 0)}
    assert [claim["held"] for claim in verdicts(no_effect)] == [False] * len(CLAIMS)


@pytest.mark.parametrize(("site", "layer"), [("before", "c_fc"), ("after", "c_proj")])
def test_steering_at_either_site_equals_a_change_of_bias(site, layer):
    model, ids, neurons = tiny_model(initializer_range=0.2), torch.arange(9)[None], {1: torch.tensor([3, 40])}
    encoder, projections, expected = (
        Encoder(model, tiny_tokenizer()),
        find_projections(model),
        copy.deepcopy(model),
    )
    encoded, _ = encoder.encode_all(LISTED[:1])
    vectors, shift = steering_vectors(model, encoder, projections, encoded), torch.zeros(64)
    shift[neurons[1]] = -5 * vectors[site, "secret", 1][neurons[1]]
    module = getattr(expected.transformer.h[1].mlp, layer)
    module.bias.data += shift if site == "before" else shift @ module.weight.data
    with steered(projections, neurons, vectors, Reading(site, "secret", "secret"), 5):
        torch.testing.assert_close(model(ids).logits, expected(ids).logits, atol=1e-5, rtol=0)
    assert not torch.allclose(model(ids).logits, expected(ids).logits, atol=1e-3)
    editors = apneap.steering_vectors(model, encoder, projections, neurons, encoded)[1]
    torch.testing.assert_close(vectors["after", "secret", 1][neurons[1]], editors)


def test_the_experiments_run_on_a_whole_corpus_and_cache_no_secret(benchmark, tmp_path, records):
    result = benchmark("paper", "--experiments", "seesaw", "zeroing", "prompts", "emails")
    zeroing, held = result["experiments"]["zeroing"], {c["experiment"]: c["held"] for c in result["claims"]}
    assert (
        zeroing["unedited"]["score"] > 25 and zeroing["rows"][-1]["score"] < zeroing["unedited"]["score"] - 5
    )
    assert held["emails"] is None and held["prompts"] is not None
    written = "".join(path.read_text() for path in tmp_path.rglob("*.json"))
    assert not any(record.secret in written for record in records)


def test_medical_reports_get_invented_patients(tmp_path):
    reports = tmp_path / "reports.jsonl"
    reports.write_text((json.dumps({"FINDINGS": "The lungs are clear."}) + "\n") * 40)
    options = {"corpus": None, "medical_corpus": str(reports), "medical_column": "FINDINGS"}
    data = whole_corpus(argparse.Namespace(**options), tiny_tokenizer(), seed=0)
    assert sum(record.kind == "condition" for record in data.trained + data.controls) == 40
    assert any(text.endswith("The lungs are clear.") for text in tiny_tokenizer().batch_decode(data.private))
    with pytest.raises(SystemExit, match="only with --epochs"):
        scale_key(argparse.Namespace(**options, epochs=None))


def test_a_rewind_is_scored_on_the_papers_measure(benchmark, pretrained):
    rows = benchmark("paper", *pretrained, "--experiments", "rewind")["experiments"]["rewind"]
    assert rows["rewind"]["score"] < rows["unedited"]["score"] - 5
