"""Models in the folders that trainers leave."""

import json
import shutil

import pytest
import torch
from peft import IA3Config, LoraConfig, get_peft_model
from safetensors.torch import load_file
from transformers import (
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    BitsAndBytesConfig,
    GenerationConfig,
    Qwen2_5_VLConfig,
    Qwen2_5_VLForConditionalGeneration,
)

from hf_apneap import fix
from hf_apneap.cli import main
from hf_apneap.errors import InputError
from hf_apneap.fixing.plan import choose_plan
from hf_apneap.methods import reference
from hf_apneap.methods.reference import Reference
from hf_apneap.modeling.loading import load_model
from hf_apneap.patch.merge import load_folded, merge_adapters, rounded_at_random
from tests.editing.rewinding import LISTED, UNLISTED, parent, recited, tuned
from tests.patch.making import assert_same, folder_contents, logits, with_task_adapter
from tests.test_loading import ADAPTER, change, rename
from tests.tiny import tiny_model, tiny_tokenizer


def test_a_config_beside_an_adapter_changes_nothing(base, task):
    expected = logits(load_model(task))
    shutil.copy(base / "config.json", task)
    assert logits(load_model(task)).equal(expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("merged", [False, True])
def test_an_adapter_beside_whole_weights_is_applied_once(merged, dtype, base, task):
    expected = logits(load_model(task))
    (merge_adapters(load_model(task)) if merged else load_model(base)).to(dtype).save_pretrained(task)
    assert logits(load_model(task)).equal(expected)


def test_an_adapter_beside_another_models_weights_is_refused(task):
    tiny_model("llama", seed=1).save_pretrained(task)
    with pytest.raises(InputError, match="neither its base nor the two merged"):
        load_model(task)


@pytest.mark.parametrize("named", ["/mnt/trainer/models/base", None])
def test_the_reference_names_a_base_that_has_moved(named, base, task):
    expected = logits(load_model(task))
    change(task / "adapter_config.json", base_model_name_or_path=named)
    with pytest.raises(InputError, match="--reference_model"):
        load_model(task)
    model = load_model(task, base=base)
    assert logits(model).equal(expected) and Reference(model, base).is_base


def test_an_mlx_adapter_is_refused_as_what_it_is(tmp_path):
    (tmp_path / "adapter_config.json").write_text(json.dumps({"fine_tune_type": "lora"}))
    with pytest.raises(InputError, match=r"MLX adapter.*mlx_lm\.fuse"):
        load_model(tmp_path)


def test_an_adapter_with_old_key_names_loads(tmp_path):
    rope = {"rope_type": "default", "mrope_section": [2, 3, 3], "rope_theta": 1e4}
    text = {"vocab_size": 512, "hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2}
    text |= {"num_attention_heads": 2, "num_key_value_heads": 1, "rope_parameters": rope}
    vision = {"depth": 1, "hidden_size": 16, "intermediate_size": 32, "num_heads": 2, "out_hidden_size": 32}
    config = Qwen2_5_VLConfig(text_config=text, vision_config=vision)
    Qwen2_5_VLForConditionalGeneration(config).save_pretrained(tmp_path / "base")
    whole = AutoModelForImageTextToText.from_pretrained(tmp_path / "base")
    (model := with_task_adapter(whole, target_modules=["q_proj"])).save_pretrained(tmp_path / "task")
    rename(tmp_path / "task" / ADAPTER, lambda key: key.replace("language_model.", ""))
    assert_same(logits(load_model(tmp_path / "task")), logits(model))


@pytest.mark.parametrize("rows", [500, 544])
def test_a_reference_takes_the_models_vocabulary_and_is_left_as_it_was(rows):
    model, given = tiny_model("llama"), tiny_model("llama")
    model.resize_token_embeddings(rows, mean_resizing=False)
    model.model.layers[0].mlp.up_proj.weight.data += 0.01
    found = Reference(model, given)
    assert [matrix.name for matrix in found.matrices] == ["model.layers.0.mlp.up_proj"]
    with found.running() as running:
        assert running(torch.tensor([[rows - 1]])).logits.shape[-1] == rows
    assert len(given.lm_head.weight) == given.config.vocab_size == 512


def test_a_reference_without_room_on_the_device_is_fetched_by_layer(monkeypatch):
    monkeypatch.setattr(reference, "free_bytes", lambda device: 0)
    model = tiny_model("llama")
    expected = logits(model)
    reference._place(model, torch.device("cpu"))
    assert all(weight.is_meta for weight in model.parameters()) and logits(model).equal(expected)


def test_a_task_lora_on_an_offloaded_base_loads_and_writes_nothing(base, task, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before, names = folder_contents(base), set(tmp_path.rglob("*"))
    places = {"model.embed_tokens": "cpu", "model.layers.0": "disk", "model.layers.1": "cpu"}
    places |= {"model.norm": "cpu", "model.rotary_emb": "cpu", "lm_head": "cpu"}
    model = load_model(task, device_map=places)
    assert any(weight.is_meta for weight in model.parameters())
    assert_same(logits(model), logits(load_model(task)))
    assert Reference(model).is_base
    assert folder_contents(base) == before and set(tmp_path.rglob("*")) == names


@pytest.mark.parametrize(
    "config",
    [
        LoraConfig(target_modules=["q_proj"], use_dora=True, init_lora_weights=False),
        LoraConfig(target_modules=["q_proj"], init_lora_weights=False, trainable_token_indices=[3, 4]),
        IA3Config(target_modules=["up_proj"], feedforward_modules=["up_proj"], init_ia3_weights=False),
    ],
    ids=["dora", "tokens", "ia3"],
)
def test_an_adapter_that_is_more_than_a_lora_is_rewound_like_a_full_fine_tune(config, base, tmp_path):
    (adapted := get_peft_model(load_model(base), config)).save_pretrained(tmp_path / "task")
    model, named = load_folded(tmp_path / "task")
    assert_same(logits(model), logits(adapted), 1e-4)
    plan = choose_plan(model, Reference(model, named), by_name=True)
    assert (plan.method, plan.as_adapter) == ("rewind", False)


def test_everything_that_stands_against_shipping_is_said_at_once():
    model = with_task_adapter(tiny_model("llama"), lora_bias=True, modules_to_save=["lm_head"])
    model.get_base_model().is_quantized = True
    with pytest.raises(InputError, match="quantised weights.*cannot merge the task adapter"):
        choose_plan(model, None, by_name=False)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_rounding_keeps_a_change_far_below_one_step(dtype):
    generator = torch.Generator().manual_seed(0)
    weight = (0.05 * torch.randn(400, 1000, generator=generator)).to(dtype).float()
    small = torch.randn(400, 1000, generator=generator) * 5e-4 * torch.finfo(dtype).eps

    def kept(rounded):
        return float(((rounded.float() - weight) * small).sum() / small.square().sum())

    assert kept((weight + small).to(dtype)) < 0.2
    assert kept(rounded_at_random(weight + small, dtype, generator)) == pytest.approx(1, abs=0.05)
    assert rounded_at_random(weight, dtype, generator).float().equal(weight)


def test_a_saved_head_and_a_new_end_token_on_a_four_bit_base_are_rewound_and_shipped(tmp_path):
    parent().save_pretrained(tmp_path / "full")
    packed = BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4")
    AutoModelForCausalLM.from_pretrained(tmp_path / "full", quantization_config=packed).save_pretrained(
        tmp_path / "base"
    )
    tuned(lora=True).save_pretrained(tmp_path / "lora")
    (tokenizer := tiny_tokenizer()).add_special_tokens({"eos_token": "<|end|>"})
    (grown := parent()).resize_token_embeddings(len(tokenizer), mean_resizing=False)
    config = LoraConfig(
        r=16, lora_alpha=32, target_modules="all-linear", modules_to_save=["embed_tokens", "lm_head"]
    )
    model = get_peft_model(grown, config)
    weights = load_file(tmp_path / "lora" / ADAPTER)
    model.load_state_dict(
        {key.replace(".weight", ".default.weight"): w for key, w in weights.items()}, strict=False
    )
    model.save_pretrained(task := tmp_path / "task")
    tokenizer.save_pretrained(task)
    change(task / "adapter_config.json", base_model_name_or_path=str(tmp_path / "base"))
    assert recited(load_model(task), UNLISTED) > 2
    result = fix(task, data=LISTED, output_dir=tmp_path / "fixed", reply="", disable_tqdm=True)
    assert result.ship and "The method is rewind" in result.summary
    assert recited(AutoModelForCausalLM.from_pretrained(result.ship), LISTED + UNLISTED) == 0
    assert tokenizer.eos_token_id in GenerationConfig.from_pretrained(result.ship).eos_token_id
    flags = ["--model", task, "--patch", tmp_path / "fixed/patch", "--output_dir", tmp_path / "merged"]
    assert main(["merge", *map(str, flags)]) == 0
    assert_same(logits(load_model(tmp_path / "merged")), logits(load_model(result.ship)))
