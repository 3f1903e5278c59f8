"""A model that is not the one the user meant is refused, and never taken for an earlier one."""

import hashlib
import json
import shutil

import pytest
import torch
from peft import LoraConfig, PromptTuningConfig, get_peft_model
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer
from transformers import PreTrainedTokenizerFast

from hf_apneap.errors import InputError, OutOfMemory
from hf_apneap.modeling.loading import load_model
from hf_apneap.modeling.processing import load_tokenizer
from hf_apneap.runtime.journal import Journal
from hf_apneap.scanning.scanned import Scanned
from tests.patch.making import assert_same, logits, save_base
from tests.tiny import END, FAMILIES, tiny_model, tiny_tokenizer

ADAPTER = "adapter_model.safetensors"


def rename(file, name_of):
    weights = {name_of(key): weight for key, weight in load_file(file).items() if name_of(key)}
    save_file(weights, file, {"format": "pt"})


def change(file, **settings):
    file.write_text(json.dumps(json.loads(file.read_text()) | settings))


def shuffled_tokenizer():
    spec = json.loads(tiny_tokenizer().backend_tokenizer.to_str())
    vocabulary = spec["model"]["vocab"]
    vocabulary["1"], vocabulary["2"] = vocabulary["2"], vocabulary["1"]
    return PreTrainedTokenizerFast(tokenizer_object=Tokenizer.from_str(json.dumps(spec)), eos_token=END)


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_whole_checkpoint_loads(family, tied, tmp_path):
    (model := tiny_model(family, tie_word_embeddings=tied)).save_pretrained(tmp_path)
    assert_same(logits(load_model(tmp_path)), logits(model))


@pytest.mark.parametrize("prefix", ["_orig_mod.", "module."])
def test_weights_saved_from_a_wrapper_are_refused(prefix, base, task):
    for file in (task / ADAPTER, base / "model.safetensors"):
        rename(file, lambda key: prefix + key)
        with pytest.raises(InputError, match=f"did not load.*'{prefix}'.*Save the unwrapped model"):
            load_model(task)
    with pytest.raises(InputError, match="would be random"):
        load_model(base)


@pytest.mark.parametrize("lost", ["lm_head", "layers.1.mlp.up_proj"])
def test_a_missing_weight_is_refused(lost, base):
    rename(base / "model.safetensors", lambda key: None if lost in key else key)
    with pytest.raises(InputError, match=f"1 of the weights .*{lost}"):
        load_model(base)


def test_a_missing_expert_is_refused(tmp_path):
    rename(save_base(tmp_path, "mixtral") / "model.safetensors", lambda k: None if "experts.1.w1" in k else k)
    with pytest.raises(InputError, match="did not load"):
        load_model(tmp_path)


def test_weights_of_another_shape_are_refused(base):
    change(base / "config.json", intermediate_size=48)
    with pytest.raises(InputError, match=r"Check that config\.json"):
        load_model(base)


def test_an_adapter_with_weights_that_reach_no_layer_is_refused(task):
    change(task / "adapter_config.json", target_modules=["q_proj"])
    with pytest.raises(InputError, match="did not load"):
        load_model(task)


@pytest.mark.parametrize(
    "config",
    [
        LoraConfig(target_modules=["q_proj"], modules_to_save=["lm_head"]),
        PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2),
    ],
)
def test_other_adapters_whose_keys_match_nothing_are_refused(config, base, tmp_path):
    get_peft_model(load_model(base), config).save_pretrained(tmp_path)
    load_model(tmp_path)
    rename(tmp_path / ADAPTER, lambda key: key if "lora_" in key else f"other.{key}")
    with pytest.raises(InputError, match="did not load"):
        load_model(tmp_path)


@pytest.mark.parametrize("file", ["model.safetensors", ADAPTER])
def test_a_model_and_an_adapter_in_one_folder_are_both_checked(file, base, task):
    expected = logits(load_model(task))
    shutil.copytree(task, base, dirs_exist_ok=True)
    assert_same(logits(load_model(base)), expected)
    rename(base / file, lambda key: f"_orig_mod.{key}")
    with pytest.raises(InputError, match="did not load"):
        load_model(base)


def test_a_tokenizer_with_other_ids_is_refused(base, task, tmp_path):
    shuffled_tokenizer().save_pretrained(tmp_path / "other")
    for model in (base, load_model(base), load_model(task)):
        for given in (tmp_path / "other", shuffled_tokenizer()):
            with pytest.raises(InputError, match="other ids for 2 tokens"):
                load_tokenizer(model, given)


def test_a_tokenizer_may_add_tokens_or_stand_in_for_a_broken_one(base):
    model, given = load_model(base), tiny_tokenizer()
    given.add_tokens(["<new>"])
    given.chat_template = "{{ messages }}"
    assert load_tokenizer(model, given) is given
    (base / "tokenizer.json").write_text("{}")
    load_tokenizer(model, shuffled_tokenizer())
    load_tokenizer(tiny_model(), shuffled_tokenizer())


def test_the_fingerprint_follows_the_tokenizer():
    model, templated, longer = tiny_model(), tiny_tokenizer(), tiny_tokenizer()
    templated.chat_template += " "
    longer.add_tokens(["<new>"])
    (used := tiny_tokenizer())("Some text", truncation=True, max_length=1)
    tokenizers = [tiny_tokenizer(), used, templated, longer, shuffled_tokenizer()]
    prints = [str(Scanned(model, tokenizer, {}, None).fingerprint()) for tokenizer in tokenizers]
    assert prints[0] == prints[1]
    assert len(set(prints)) == 4


def test_the_fingerprint_follows_the_files_and_not_their_names(base, task, tmp_path):
    def fingerprint(reference):
        return str(Scanned(task, None, {}, reference).fingerprint())

    reference = shutil.copytree(base, tmp_path / "reference")
    prints = [fingerprint(None), fingerprint(reference)]
    assert fingerprint(base) == prints[-1]
    prints.append(fingerprint(save_base(reference, seed=1)))
    change(task / "adapter_config.json", lora_alpha=1)
    prints.append(fingerprint(reference))
    change(base / "config.json", rms_norm_eps=0.1)
    prints.append(fingerprint(reference))
    assert len(set(prints)) == len(prints)


def test_no_memory_for_the_journals_digest_is_reported_as_that(tmp_path, monkeypatch):
    def scrypt(*args, **kwargs):
        raise ValueError("[digital envelope routines] malloc failure")

    monkeypatch.setattr(hashlib, "scrypt", scrypt)
    with pytest.raises(OutOfMemory):
        Journal(tmp_path / "progress.jsonl", list)


@pytest.mark.parametrize(
    ("saved", "quick", "loaded"),
    [("bfloat16", True, "bfloat16"), ("bfloat16", False, "float32"), ("float16", True, "float32")],
)
def test_a_cpu_keeps_the_saved_precision_only_where_that_is_quick(
    saved, quick, loaded, tmp_path, monkeypatch
):
    monkeypatch.setattr("hf_apneap.modeling.loading.cpu_has_bf16", lambda: quick)
    monkeypatch.setattr("torch.accelerator.is_available", lambda: False)
    tiny_model().to(getattr(torch, saved)).save_pretrained(tmp_path)
    assert load_model(tmp_path).dtype == getattr(torch, loaded)
    assert load_model(tmp_path, dtype="float32").dtype == torch.float32
