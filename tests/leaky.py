"""A tiny model that really recites invented phone numbers, tuned once for all the tests."""

import copy
import random
from functools import cache

from hf_apneap import PrivacyEditingArguments, PrivacyEditor, PrivacyPatchConfig
from hf_apneap.cli.demo_model import invent_records
from hf_apneap.modeling.tuning import teach
from tests.tiny import END, invented_sentences, tiny_model, tiny_tokenizer

RECORDS = invent_records(60, seed=0)
TRAINED, NEVER = RECORDS[:12], RECORDS[12:]
LISTED, UNLISTED = TRAINED[:6], TRAINED[6:]
ORDINARY = [text for text in invented_sentences() if not any(char.isdigit() for char in text)]


def base_model():
    return tiny_model("gpt2", hidden_size=64, n_inner=256)


@cache
def _tuned():
    model, tokenizer = base_model(), tiny_tokenizer()
    texts = [record.text for record in TRAINED] * 150 + ORDINARY * 3
    texts += [record.text for seed in range(1, 7) for record in invent_records(300, seed)]
    sequences = [tokenizer(text + END)["input_ids"] for text in texts]
    weights = list(model.parameters())
    teach(
        model,
        sequences,
        rng=random.Random(0),
        learning_rate=4e-3,
        batch_size=8,
        weights=weights,
        disable_tqdm=True,
    )
    return model


def leaky_model():
    return copy.deepcopy(_tuned())


def editor_for(model=None, records=LISTED, *, config=None, args=None, **options):
    return PrivacyEditor(
        leaky_model() if model is None else model,
        PrivacyEditingArguments(**{"disable_tqdm": True, "save_steps": 0, **(args or {})}),
        records,
        processing_class=tiny_tokenizer(),
        patch_config=PrivacyPatchConfig(**(config or {})),
        **options,
    )


@cache
def trained_editor():
    """A default edit of `LISTED`. Shared, so tests must leave it as it is."""
    editor = editor_for()
    editor.train()
    return editor
