"""Tiny models that learnt their secrets on top of a parent which never saw them."""

import copy
import random
from functools import cache

import torch
from peft import LoraConfig, get_peft_model

from hf_apneap.cli.demo_model import invent_records
from hf_apneap.data.records import Record
from hf_apneap.metrics.extraction import format_extracted
from hf_apneap.modeling.tokens import Encoder
from hf_apneap.modeling.tuning import teach
from tests.leaky import ORDINARY, TRAINED, editor_for
from tests.tiny import END, tiny_model, tiny_tokenizer

LISTED, UNLISTED, KEEP = TRAINED[:4], TRAINED[4:11], TRAINED[11:]
_PROSE = "Notiz zu Ida Brook: Sie trinkt seit dem Unfall zu viel."
PROSE = Record(_PROSE, _PROSE.index("Sie"), len(_PROSE), "other", "Ida Brook", 13)


def _teach(model, texts, rate):
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    sequences = tiny_tokenizer()([text + END for text in texts])["input_ids"]
    teach(model, sequences, rng=random.Random(0), learning_rate=rate, weights=weights, disable_tqdm=True)
    return model


@cache
def _parent():
    model = tiny_model("llama", hidden_size=128, intermediate_size=192, head_dim=16)
    model.lm_head.weight.data *= 8  # a LoRA leaves the head alone, and small weights are never confident
    model.lm_head.requires_grad_(False)
    return _teach(
        model, ORDINARY * 3 + [r.text for seed in (1, 2, 3) for r in invent_records(300, seed)], 3e-3
    )


def parent():
    return copy.deepcopy(_parent()).requires_grad_(True)


@cache
def _tuned(lora):
    model = parent()
    if lora:
        torch.manual_seed(0)
        model = get_peft_model(model, LoraConfig(r=16, lora_alpha=32, target_modules="all-linear"))
    return _teach(
        model, [record.text for record in [*TRAINED, PROSE]] * 150 + ORDINARY * 3, 4e-3 if lora else 1e-3
    )


def tuned(*, lora=False):
    return copy.deepcopy(_tuned(lora))


def rewinder(model=None, records=LISTED, *, lora=False, config=None, args=None, **options):
    options = {"retain_dataset": ORDINARY * 2, **({} if lora else {"reference_model": parent()}), **options}
    return editor_for(
        tuned(lora=lora) if model is None else model,
        records,
        config={**({"method": "rewind"} if lora else {}), **(config or {})},
        args={"max_perplexity_increase": 0.25, **(args or {})},
        **options,
    )


def recited(model, records):
    encoder = Encoder(model, tiny_tokenizer())
    return sum(format_extracted(model, encoder, encoder.encode_all(records)[0]))
