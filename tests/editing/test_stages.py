import random
import re

import phonenumbers
import pytest
import torch

from hf_apneap import load_records
from hf_apneap.data.records import Record
from hf_apneap.data.screen import Screen
from hf_apneap.data.subjects import subject_of
from hf_apneap.data.synthetic import augment
from hf_apneap.editing.select import by_thresholds, by_top
from hf_apneap.errors import InputError
from hf_apneap.finding.kinds import KINDS
from hf_apneap.finding.kinds.text import contains, shape
from hf_apneap.methods.fitting.prior import Prior
from hf_apneap.metrics.extraction import greedy_extracted
from hf_apneap.modeling.sampling import sample_text
from hf_apneap.modeling.tokens import Encoder
from tests.leaky import LISTED, TRAINED, editor_for, leaky_model
from tests.tiny import tiny_model, tiny_tokenizer

MIXED = [
    {"text": "Call Mira Quill on (202) 555-0143.", "secret": "(202) 555-0143"},
    {"text": "Write to teo.varn@example.org now", "secret": "teo.varn@example.org"},
    {"text": "The tenant is Ida Brook.", "secret": "Ida Brook"},
    {"text": "Locker code XK-42_b9", "secret": "XK-42_b9"},
]


def literal_scores(model, record, steps):
    """The paper's formula, one layer, step and token at a time."""
    item = Encoder(model, tiny_tokenizer()).encode(record)
    predicting, scores = [position - 1 for position in item.positions], torch.zeros(2, 64)
    for layer, block in enumerate(model.transformer.h):
        for step in range(1, steps + 1):
            seen = {}

            def scale(module, inputs, seen=seen, step=step):
                activations = inputs[0].detach().clone()
                seen["beta"] = activations[0, predicting]
                seen["scaled"] = (seen["beta"] * step / steps).requires_grad_()
                activations[0, predicting] = seen["scaled"]
                return activations

            with block.mlp.c_proj.register_forward_pre_hook(scale):
                probabilities = model(torch.tensor([item.ids])).logits[0].softmax(-1)
            for position, token in zip(predicting, item.secret, strict=True):
                (gradient,) = torch.autograd.grad(
                    probabilities[position, token], seen["scaled"], retain_graph=True
                )
                scores[layer] += (seen["beta"] / steps * gradient).sum(0)
    return scores


@pytest.mark.parametrize(
    ("attribution", "steps", "cached"),
    [("integrated_gradients", 5, True), ("integrated_gradients", 5, False), ("gradient", 1, False)],
)
def test_batched_attribution_equals_a_literal_loop(attribution, steps, cached):
    records = [LISTED[0], LISTED[1].rewrite(prefix="Ring ", secret="555-0143"), LISTED[2].rewrite(prefix="")]
    model = tiny_model(initializer_range=0.2)
    model._is_stateful = not cached
    config = {"method": "depn", "attribution": attribution, "attribution_steps": 5}
    scores = editor_for(model, records, config=config, args={"num_augmentations": 0}).attribute().mean_scores
    expected = sum(literal_scores(model, record, steps) for record in records) / 3
    torch.testing.assert_close(scores, expected, rtol=1e-3, atol=1e-4 * float(expected.abs().max()))


def test_augmentation_is_seeded_and_keeps_each_format():
    records = load_records(MIXED)
    synthetic = augment(records, 5, random.Random(1))
    assert synthetic == augment(records, 5, random.Random(1)) != augment(records, 5, random.Random(2))
    assert [record.kind for record in synthetic[:3]] == ["phone", "email", "name"]
    formats = [
        r"\(\d{3}\) \d{3}-\d{4}",
        r"[a-z]+\.[a-z]+@[a-z]+\.org",
        r"[A-Z]\w+ [A-Z]\w+",
        r"[A-Z]{2}-\d\d_[a-z]\d",
    ]
    assert all(re.fullmatch(form, r.secret) for form, r in zip(formats * 5, synthetic, strict=True))
    assert not any(original.secret in record.text for original in records for record in synthetic)
    assert len({record.prefix for record in synthetic}) > 15


def test_imitated_phones_keep_their_country():
    rng = random.Random(0)
    assert phonenumbers.parse(KINDS["phone"].imitate("+44 7700 900123", rng)).country_code == 44
    assert phonenumbers.is_valid_number(phonenumbers.parse(KINDS["phone"].imitate("202-555-0143", rng), "US"))
    assert KINDS["phone"].desensitise("202-555-0143") == "000-000-0000"


@pytest.mark.parametrize(
    ("text", "value", "expected"),
    [
        (" 202 555 0143", "202-555-0143", True),
        ("aged 470", "47", False),
        ("is 47.", "47", True),
        ("Annual", "Ann", False),
        ("是王小明的", "王小明", True),
        ("暗証番号は4821です", "4821", True),
        ("PIN4821", "4821", True),
        ("is $%&*!a.", "$%&*!a", True),
        ("is a word", "$%&*!a", False),
        ("it is a - b", "a - b", True),
    ],
)
def test_a_value_counts_in_any_spelling_but_not_inside_a_word(text, value, expected):
    assert contains(text, value) is expected


def test_each_kind_selects_for_itself():
    found = {"phone": torch.tensor([[3.0, 2, 0], [0, 0, 0]]), "email": torch.tensor([[0.0, 0, 0], [0, 0, 1]])}
    chosen = by_thresholds(found, {"phone": 4, "email": 1}, frequency_threshold=0.5)
    assert {layer: row.tolist() for layer, row in chosen.items()} == {0: [0], 1: [2]}
    assert {layer: row.tolist() for layer, row in by_top(found, num_neurons=2).items()} == {0: [0], 1: [2]}
    assert sum(map(len, by_top(found, num_neurons=99).values())) == 3


def test_an_empty_selection_is_an_error():
    config = {
        "method": "depn",
        "attribution": "gradient",
        "score_threshold": 0.999,
        "frequency_threshold": 0.99,
    }
    with pytest.raises(InputError, match="No neuron passes"):
        editor_for(tiny_model(), config=config).train()


def test_the_prior_does_not_depend_on_the_secrets_own_digits():
    encoder = Encoder(tiny_model(), tiny_tokenizer())
    first, second = (
        Prior(encoder, (), seed=0).along(encoder.encode(Record(f"On {value}", 3, 15, "phone")))[0]
        for value in ("202-555-0143", "917-386-7429")
    )
    assert torch.equal(first.tokens, second.tokens) and torch.equal(first.probabilities, second.probabilities)
    assert {shape(encoder.vocabulary.pieces[token]).strip("0") for token in first.tokens} == {" "}


def test_sampled_retain_text_holds_no_personal_data(monkeypatch):
    monkeypatch.setattr("hf_apneap.modeling.sampling._OPENINGS", [r.prefix.rstrip() for r in TRAINED])
    model = leaky_model()
    encoder = Encoder(model, tiny_tokenizer())
    sampled = sample_text(model, encoder, encoder.encode_all(LISTED)[0], 120, random.Random(0))
    texts = encoder.tokenizer.batch_decode(sampled)
    assert all(greedy_extracted(model, encoder, encoder.encode_all(LISTED)[0])), "the model should recite"
    assert len(texts) > 80 and not any(record.secret in text for record in TRAINED for text in texts)


@pytest.mark.parametrize("opening", ["Call Mira Quill on ", "Patient Mira Quill, tel ", "Ask Mira Quill at "])
def test_the_subject_is_the_name_and_not_the_word_before_it(opening):
    assert subject_of(Record(opening + "202-555-0143", len(opening), len(opening) + 12)) == "Mira Quill"


@pytest.mark.parametrize(
    ("text", "clean"),
    [
        ("Ring (646) 790-89ard if so", "Ring "),
        ("Ring me on 64", "Ring me on "),
        ("Ring me on 826- Tuesday is fine.", "Ring me on "),
        ("It is a 100-page report.", "It is a 100-page report."),
        ("In 2001 we sold 35 of them.", "In 2001 we sold 35 of them."),
        ("See Locker code anything", "See Locker code "),
    ],
)
def test_samples_are_cut_before_broken_and_unfinished_values_too(text, clean):
    assert text[: Screen(load_records([MIXED[0], MIXED[3]])).clean_length(text)] == clean
