"""One behaviour suite over the model families, held against the table in docs/models.md.

A sample runs by default, and every family with ALL_FAMILIES=1. A failure prints the row that a family needs.
"""

import os
import re
from pathlib import Path

import pytest
import torch
from bitsandbytes.functional import _convert_weight_packed_for_cpu
from bitsandbytes.nn import Linear4bit
from transformers import AutoModelForCausalLM, BitsAndBytesConfig

from hf_apneap.config import METHODS
from hf_apneap.errors import InputError
from hf_apneap.modeling.probe import check_editable
from hf_apneap.modeling.projections import find_projections
from hf_apneap.modeling.weights import model_fingerprint
from tests.patch import behaviour
from tests.patch.every_family import EVERY_FAMILY, any_tiny_model
from tests.patch.making import logits, save_base
from tests.tiny import tiny_model

EVERYTHING = bool(os.environ.get("ALL_FAMILIES"))
# One for each way of being different: layouts, positions, caches, towers, experts, and reasons to refuse.
SAMPLE = (
    "bloom deepseek_v3 gemma3 git gpt2 gpt_oss jamba laguna llama llava mamba mixtral mllama opt qwen3_moe "
    "roberta xlnet"
)
# The families that test_stock_loading.py leaves out and that are furthest from its own.
BY_NEURONS = [method for method in METHODS if method != "rewind"]
EDITED_SAMPLE = ("gemma3", "gpt_oss")


def documented_rows():
    page = (Path(__file__).parents[1] / "docs" / "models.md").read_text()
    rows = re.findall(r"^\| \*\*(.+?)\*\*.*\|(.+)\|$", page, re.MULTILINE)
    return {family: row for row, families in rows for family in re.findall("`(.+?)`", families)}


def row_of(family):
    try:
        model = any_tiny_model(family)
        logits(model)
    except Exception:
        return "Not tested", None
    try:
        projections = find_projections(model)
        check_editable(model, projections)
    except InputError as refusal:
        assert "target_modules" in str(refusal)
        return "Refused", model
    if any(projection.experts for projection in projections):
        return "Fused experts", model
    if any("shared" in projection.name for projection in projections):
        return "Shared expert", model
    multimodal = model.config.get_text_config() is not model.config or "vision_config" in vars(model.config)
    return "Multimodal" if multimodal else "Dense", model


@pytest.mark.parametrize("family", EVERY_FAMILY if EVERYTHING else SAMPLE.split())
def test_a_family_behaves_as_its_row_says(family, tmp_path):
    row, model = row_of(family)
    assert documented_rows().get(family) == row, f"{family} belongs in the row {row!r}"
    if row == "Refused":
        with pytest.raises(InputError, match="target_modules"):
            behaviour.edit(model, "gated")
    elif row != "Not tested":
        behaviour.check_patch(model, tmp_path)
        behaviour.check_neurons(model)
        behaviour.check_decoding(model)
        behaviour.check_openings(model)
        for method in METHODS if family in EDITED_SAMPLE else BY_NEURONS * bool(EVERYTHING):
            if (row, method) == ("Fused experts", "apneap"):
                with pytest.raises(InputError, match="fused experts"):
                    behaviour.edit(model, method)
            else:
                behaviour.check_editor(model, method, tmp_path)


def test_target_modules_overrides_the_structure():
    model = tiny_model("gpt2")
    assert [item.name for item in find_projections(model, ["h.1.attn.c_proj"])] == [
        "transformer.h.1.attn.c_proj"
    ]
    with pytest.raises(InputError, match="target_modules names 'proj'"):
        find_projections(model, ["proj"])


def test_an_mlp_as_wide_as_the_residual_stream_is_still_found():
    names = [item.name for item in find_projections(tiny_model("llama", intermediate_size=32))]
    assert names == [f"model.layers.{layer}.mlp.down_proj" for layer in (0, 1)]


def test_a_model_that_bypasses_adapters_is_refused():
    model = any_tiny_model("bloom")
    model.config.update({"slow_but_exact": True, "pretraining_tp": 2})
    with pytest.raises(InputError, match="slow_but_exact"):
        find_projections(model)


def loading_options(kind, folder):
    if kind == "4-bit":
        return {"quantization_config": BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4")}
    if kind == "offloaded":
        kept = ["model.embed_tokens", "model.rotary_emb", "model.layers.0", "model.norm", "lm_head"]
        return {
            "device_map": dict.fromkeys(kept, "cpu") | {"model.layers.1": "disk"},
            "offload_folder": folder,
        }
    return {"dtype": kind}


@pytest.mark.parametrize("method", BY_NEURONS if EVERYTHING else METHODS[:1])
@pytest.mark.parametrize("kind", ["bfloat16", "float16", "4-bit", "offloaded"])
def test_the_editor_works_on_a_model_loaded_to_save_memory(kind, method, tmp_path):
    base, options = save_base(tmp_path / "base"), loading_options(kind, tmp_path / "offload")
    model = AutoModelForCausalLM.from_pretrained(base, **options)
    before = logits(model)
    behaviour.edit(model, method).save_model(tmp_path / "patch")
    assert logits(model).isfinite().all() and not logits(model).equal(before)
    stock = AutoModelForCausalLM.from_pretrained(base, **({} if kind == "offloaded" else options))
    stock.load_adapter(str(tmp_path / "patch"))
    torch.testing.assert_close(logits(stock), logits(model), atol=1e-5, rtol=0)


@pytest.mark.parametrize("nested", [False, True])
def test_four_bit_weights_reordered_for_a_cpu_kernel_are_edited_like_any_others(nested, tmp_path):
    tiny_model("llama", hidden_size=64, intermediate_size=128, head_dim=16).save_pretrained(tmp_path)
    config = BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_use_double_quant=nested)

    def load(*, reordered):
        model = AutoModelForCausalLM.from_pretrained(tmp_path, quantization_config=config, device_map="cpu")
        layers = [module for module in model.modules() if isinstance(module, Linear4bit)]
        for layer in layers if reordered else ():  # what a first inference does where there is AVX512-BF16
            layer.support_avx512bf16_for_cpu = True
            layer.weight.data, _ = _convert_weight_packed_for_cpu(layer.weight.data, layer.weight.quant_state)
        return model, layers

    plain, neurons = load(reordered=False)[0], torch.arange(128)
    columns = [find_projections(item)[0].columns(neurons) for item in (load(reordered=True)[0], plain)]
    torch.testing.assert_close(*columns, atol=0, rtol=0.01)  # the scales were rounded to bfloat16
    assert model_fingerprint(load(reordered=True)[0]) == model_fingerprint(plain)
    (model, layers), before = load(reordered=True), logits(plain)
    for item in (model, plain):
        behaviour.edit(item, "gated")
    assert (logits(model) - logits(plain)).norm() < 0.2 * (logits(plain) - before).norm()
    assert all(layer.support_avx512bf16_for_cpu for layer in layers)
