import warnings

import pytest
import torch
from peft import IA3Config, get_peft_model
from transformers import AutoModelForCausalLM, BitsAndBytesConfig

from hf_apneap import PrivacyPatch, PrivacyPatchConfig
from hf_apneap.errors import InputError
from hf_apneap.modeling.edits import LayerEdit, trying
from hf_apneap.modeling.projections import find_projections
from hf_apneap.patch import attach
from hf_apneap.patch.attach import detach_patch, has_patch, patch_disabled, patch_set_aside
from tests.patch.making import (
    TOKENS,
    assert_differ,
    assert_same,
    logits,
    random_edits,
    random_patch,
    save_base,
    state_of,
    with_task_adapter,
)
from tests.tiny import tiny_model


def through_load_adapter(tmp_path):
    with_task_adapter(tiny_model("llama")).save_pretrained(tmp_path / "task")
    model = tiny_model("llama")
    model.load_adapter(str(tmp_path / "task"))
    return model


MODELS = {
    "plain": lambda _: tiny_model("gpt2"),
    "training": lambda _: tiny_model("llama").train(),
    "PeftModel": lambda _: with_task_adapter(tiny_model("llama")),
    "other layers": lambda _: with_task_adapter(tiny_model("llama"), target_modules=["v_proj"]),
    "saved head": lambda _: with_task_adapter(tiny_model("llama"), modules_to_save=["lm_head"]),
    "DoRA": lambda _: with_task_adapter(tiny_model("llama"), use_dora=True),
    "load_adapter": through_load_adapter,
    "experts": lambda _: with_task_adapter(
        tiny_model("mixtral"),
        target_modules=["q_proj"],
        target_parameters=["experts.gate_up_proj", "experts.down_proj"],
    ),
}


@pytest.mark.parametrize("kind", MODELS)
def test_patch_acts_as_its_edits_and_comes_off_without_a_trace(kind, tmp_path):
    model = MODELS[kind](tmp_path)
    state, before, patch = state_of(model), logits(model), random_patch(model)
    with trying(find_projections(model), patch.module_edits):
        expected = logits(model)
    assert_differ(expected, before)
    random_state = torch.get_rng_state()

    assert patch.apply(model) is model and has_patch(model)
    assert torch.get_rng_state().equal(random_state)
    assert_same(logits(model), expected)
    patched = state_of(model)
    with pytest.raises(KeyError), patch_disabled(model):
        assert logits(model).equal(before)
        raise KeyError
    with patch_set_aside(model):
        assert state_of(model) == state
    with patch_disabled(model):
        with patch_set_aside(model):
            random_patch(model, seed=1).apply(model)
        assert logits(model).equal(before)
    assert state_of(model) == patched
    assert_same(logits(model), expected)

    detach_patch(model)
    assert state_of(model) == state and not has_patch(model)
    assert logits(model).equal(before)


@pytest.mark.parametrize("kind", ["plain", "PeftModel", "experts"])
def test_subtracting_columns_zeroes_the_neurons(kind):
    model = MODELS[kind](None)
    projection = find_projections(model)[1]
    neurons = torch.arange(0, projection.width, 2)
    with projection.replace_activations(lambda activations: activations.index_fill(1, neurons, 0)):
        expected = logits(model)
    assert (expected - logits(model)).abs().max() > 1e-3
    edits = {1: LayerEdit(neurons, torch.eye(len(neurons)), -projection.columns(neurons))}
    PrivacyPatch.from_edits(model, edits, config=PrivacyPatchConfig(method="depn")).apply(model)
    assert_same(logits(model), expected)


def test_a_second_patch_replaces_the_first():
    model = tiny_model()
    expected = logits(random_patch(model, seed=1).apply(tiny_model()))
    random_patch(model, "apneap").apply(model)
    assert logits(random_patch(model, seed=1).apply(model)).equal(expected)


def test_stock_switches_work_after_apply():
    model = tiny_model()
    before = logits(model)
    random_patch(model).apply(model).disable_adapters()
    assert logits(model).equal(before)


def test_a_peft_model_keeps_its_own_methods_after_apply():
    model = with_task_adapter(tiny_model("llama"))
    expected = logits(random_patch(model).apply(model))
    with model.disable_adapter():
        assert logits(model).equal(logits(tiny_model("llama")))
    assert model.generate(input_ids=TOKENS, max_new_tokens=1)[:, -1].equal(expected[:, -1].argmax(-1))
    assert_same(logits(model.merge_and_unload()), expected)


def test_a_failure_while_applying_leaves_the_model_as_it_was(monkeypatch):
    model = with_task_adapter(tiny_model("llama"))
    state, before = state_of(model), logits(model)
    monkeypatch.setattr(attach, "_fill", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        random_patch(model).apply(model)
    assert state_of(model) == state and logits(model).equal(before)


def test_a_refused_patch_leaves_the_earlier_one_on():
    model = tiny_model().half()
    expected = logits(random_patch(model).apply(model))
    huge = random_patch(model, seed=1)
    huge.edits[0].write.mul_(1e9)
    with pytest.raises(InputError, match="overflows torch.float16"):
        huge.apply(model)
    assert logits(model).equal(expected)


def test_a_patch_that_stock_code_loaded_is_not_applied_twice(tmp_path):
    model = tiny_model()
    patch = random_patch(model)
    patch.save_pretrained(tmp_path)
    model.load_adapter(str(tmp_path))
    with pytest.raises(InputError, match="already on the model"):
        patch.apply(model)


def test_adapters_that_would_hide_the_patch_are_refused():
    patch = random_patch(tiny_model("llama"))
    model = with_task_adapter(tiny_model("llama"))
    with model.disable_adapter(), pytest.raises(InputError, match="disabled or merged"):
        patch.apply(model)
    model.merge_adapter()
    with pytest.raises(InputError, match="disabled or merged"):
        patch.apply(model)
    experts = with_task_adapter(tiny_model("mixtral"), target_modules=[], target_parameters=["gate_up_proj"])
    with pytest.raises(InputError, match="only one set"):
        find_projections(experts)
    with pytest.raises(InputError, match="not a LoRA"):
        patch.apply(get_peft_model(tiny_model("llama"), IA3Config(task_type="CAUSAL_LM")))


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (lambda: tiny_model("llama"), "the model has model.layers.0"),
        (lambda: tiny_model(n_layer=3), "2 layers, the model 3"),
        (lambda: tiny_model(n_inner=48), r"\(48 to 32\)"),
    ],
)
def test_another_shape_is_refused_even_unchecked(other, cause):
    model = other()
    with pytest.raises(InputError, match=cause):
        random_patch(tiny_model()).apply(model, check_base=False)
    assert not has_patch(model)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("part", ["mlp.down_proj", "self_attn.v_proj"])
def test_a_light_fine_tune_is_told_apart(part, dtype):
    patch, model = random_patch(tiny_model("llama")), tiny_model("llama")
    weight = model.get_parameter(f"model.layers.1.{part}.weight").data
    weight += 0.01 * weight.std() * torch.randn(weight.shape, generator=torch.Generator().manual_seed(0))
    with pytest.raises(InputError, match="Wrong base.*check_base=False"):
        patch.apply(model.to(dtype))
    assert has_patch(patch.apply(model, check_base=False))


@pytest.mark.parametrize("method", ["gated", "apneap", "depn"])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_copies_are_the_same_base(dtype, method):
    model = tiny_model("llama")
    patch = random_patch(model, method)
    with warnings.catch_warnings(action="error"):
        assert_same(logits(patch.apply(tiny_model("llama").to(dtype))), logits(patch.apply(model)), 0.02)
        assert has_patch(random_patch(tiny_model("llama").to(dtype), method).apply(tiny_model("llama")))


def test_the_task_adapter_is_part_of_the_base():
    patch = random_patch(with_task_adapter(tiny_model("llama")))
    for other in (tiny_model("llama"), with_task_adapter(tiny_model("llama"), seed=2)):
        with pytest.raises(InputError, match="task adapter that is not active"):
            patch.apply(other)
    assert has_patch(patch.apply(with_task_adapter(tiny_model("llama")).merge_and_unload()))
    assert has_patch(patch.apply(with_task_adapter(tiny_model("llama").bfloat16())))
    with pytest.warns(UserWarning, match="fitted without this model's task adapter"):
        random_patch(tiny_model("llama")).apply(with_task_adapter(tiny_model("llama")))


def four_bit(folder):
    config = BitsAndBytesConfig(
        load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype="float32"
    )
    return AutoModelForCausalLM.from_pretrained(folder, quantization_config=config, device_map="cpu")


@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_a_four_bit_copy_is_accepted_with_a_warning_and_another_model_is_not(family, tmp_path):
    full = tiny_model(family)
    patch, model = random_patch(full), four_bit(save_base(tmp_path / "same", family))
    neurons = torch.arange(64)
    columns = [find_projections(item)[0].columns(neurons) for item in (model, full)]
    assert 0 < (columns[0] - columns[1]).norm() < 0.15 * columns[1].norm()
    with trying(find_projections(model), patch.module_edits):
        expected = logits(model)
    with pytest.warns(UserWarning, match="quantised"):
        assert_same(logits(patch.apply(model)), expected, 1e-4)
    with pytest.raises(InputError, match="quantised weights"):
        patch.merge(model)
    with pytest.raises(InputError, match="Wrong base"):
        patch.apply(four_bit(save_base(tmp_path / "other", family, seed=1)))


def test_an_offloaded_model_takes_a_patch(tmp_path):
    places = dict.fromkeys(["model.embed_tokens", "model.rotary_emb", "model.layers.0", "model.norm"], "cpu")
    places |= {"model.layers.1": "disk", "lm_head": "cpu"}
    model = AutoModelForCausalLM.from_pretrained(
        save_base(tmp_path / "base"), device_map=places, offload_folder=tmp_path / "offload"
    )
    assert model.get_parameter("model.layers.1.mlp.down_proj.weight").is_meta
    before, patch = logits(model), random_patch(model, "depn")
    assert_same(logits(patch.apply(model)), logits(patch.apply(tiny_model("llama"))))
    with pytest.raises(InputError, match="offloaded"):
        patch.merge(model)
    detach_patch(model)
    assert logits(model).equal(before)


def test_unusable_edits_make_no_patch():
    model, config = tiny_model(), PrivacyPatchConfig()
    edit = random_edits(model)[0]
    for edits, cause in [
        ({}, "no edits"),
        ({2: edit}, "has 2 layers"),
        ({0: LayerEdit(edit.neurons + 64, edit.read, edit.write)}, "does not fit"),
        ({0: LayerEdit(edit.neurons, edit.read / 0, edit.write)}, "not finite"),
    ]:
        with pytest.raises(InputError, match=cause):
            PrivacyPatch.from_edits(model, edits, config=config)
    with pytest.raises(InputError, match="fused experts"):
        random_patch(tiny_model("mixtral"), "apneap")
