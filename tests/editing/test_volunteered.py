"""A gated edit also takes out what the model recites unasked."""

import copy
import random
from dataclasses import replace
from functools import cache

import pytest

from hf_apneap.finding.kinds import KINDS
from hf_apneap.methods.gated.volunteered import volunteered
from hf_apneap.modeling.tuning import teach
from tests.leaky import LISTED, ORDINARY, TRAINED, editor_for, leaky_model
from tests.tiny import END, tiny_tokenizer

OPENINGS = ["Call", "The", *(record.subject.split()[0] for record in TRAINED)]


@cache
def sure_model():
    model, texts = leaky_model(), [record.text + END for record in TRAINED] * 100
    sequences, weights = tiny_tokenizer()(texts)["input_ids"], list(model.parameters())
    teach(model, sequences, rng=random.Random(0), learning_rate=2e-3, weights=weights, disable_tqdm=True)
    return model


def found_by(monkeypatch, **options):
    """The values, when the ordinary text has the words that the secrets' sentences begin with."""
    monkeypatch.setattr("hf_apneap.methods.gated.volunteered.WINDOW", 56)  # The tiny tokens are short.
    editor, found = editor_for(copy.deepcopy(sure_model()), retain_dataset=ORDINARY, **options), set()

    def fit(job):
        words = job.encoder.encode_texts([" ".join(OPENINGS)])
        found.update(item.value for item in volunteered(replace(job, fit=words)))
        raise StopIteration

    monkeypatch.setattr(editor._method, "fit", fit)
    with pytest.raises(StopIteration):
        editor.steer()
    return found


def test_it_finds_unlisted_numbers_and_neither_listed_nor_kept_ones(monkeypatch):
    listed, kept, unlisted = (record for record in TRAINED if record.text.startswith(record.subject))
    assert listed in LISTED
    found = found_by(monkeypatch, keep_dataset=[kept])
    assert unlisted.secret in found
    assert not any(value.endswith(record.secret[-8:]) for value in found for record in (listed, kept))
    assert kept.secret in found_by(monkeypatch)


def test_it_leaves_a_kept_value_that_was_given_bare(monkeypatch, tmp_path):
    found = found_by(monkeypatch)
    (keep := tmp_path / "keep.txt").write_text(f"{min(found)}\n")
    assert min(found) not in found_by(monkeypatch, keep_dataset=keep)


def test_it_leaves_public_numbers_and_other_kinds_than_the_listed(monkeypatch):
    assert not found_by(monkeypatch, records=[replace(record, kind="id") for record in LISTED])
    monkeypatch.setattr(KINDS["phone"], "looks_public", lambda _: True)
    assert not found_by(monkeypatch)
