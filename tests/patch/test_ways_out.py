"""What ships predicts as the patched model does, for every kind of checkpoint and fine-tune."""

import json
import shutil

import pytest
import safetensors.torch
import torch
from transformers import AutoModelForCausalLM, AutoModelForImageTextToText, BitsAndBytesConfig

from hf_apneap import PrivacyPatch, audit
from hf_apneap.cli import main
from hf_apneap.errors import InputError, RunError
from hf_apneap.modeling.loading import load_model
from hf_apneap.modeling.processing import load_tokenizer
from hf_apneap.modeling.projections import find_projections
from hf_apneap.modeling.tokens import Encoder
from hf_apneap.patch import combine
from hf_apneap.patch.serving import silently_skipped
from tests.editing.chatting import about
from tests.leaky import LISTED, ORDINARY, editor_for
from tests.patch.every_family import whole_tiny_model
from tests.patch.making import (
    assert_differ,
    assert_same,
    logits,
    random_patch,
    save_base,
    state_of,
    with_task_adapter,
)
from tests.tiny import tiny_model, tiny_tokenizer

QUICK = {"max_steps": 2, "max_perplexity_increase": 99}
PARTS = (
    "{% for m in messages %}<|{{ m.role }}|>{% for part in m.content %}"
    "{% if part.type == 'text' %}{{ part.text }}{% endif %}{% endfor %}{{ eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{% endif %}"
)


def run(command, **flags):
    return main(
        [command, *(w for name, v in flags.items() for w in [f"--{name}", str(v)][: 1 if v is True else 2])]
    )


def write_data(folder):
    (folder / "data.jsonl").write_text(json.dumps({"text": LISTED[0].text, "secret": LISTED[0].secret}))
    (folder / "text.txt").write_text("\n".join(ORDINARY * 2))
    return {"data": folder / "data.jsonl", "retain_data": folder / "text.txt", "disable_tqdm": True, **QUICK}


@pytest.mark.parametrize("family", ["qwen3_5", "llama4", "mllama"])
def test_a_multimodal_checkpoint_is_patched_and_merged_whole(family, tmp_path):
    base = tmp_path / "base"
    whole_tiny_model(family).save_pretrained(base)
    tiny_tokenizer().save_pretrained(base)
    model = load_model(base)
    (patch := random_patch(model)).save_pretrained(tmp_path / "patch")
    before, expected = logits(model), logits(patch.apply(model))
    assert_differ(expected, before)
    for auto in (AutoModelForImageTextToText, AutoModelForCausalLM):
        served = auto.from_pretrained(base)
        if family == "mllama" and auto is AutoModelForCausalLM:  # it cannot take the patch, and must say so
            with pytest.raises(ValueError, match="not found"):
                served.load_adapter(str(tmp_path / "patch"))
            continue
        served.load_adapter(str(tmp_path / "patch"))
        assert_same(logits(served), expected)
    assert run("merge", model=base, patch=tmp_path / "patch", output_dir=tmp_path / "merged") == 0
    merged = AutoModelForImageTextToText.from_pretrained(tmp_path / "merged")
    assert merged.num_parameters() == whole_tiny_model(family).num_parameters()
    assert_same(logits(merged), expected, 1e-4)

    text_only = AutoModelForCausalLM.from_pretrained(base)
    assert "only the text decoder" in str(silently_skipped(random_patch(text_only), text_only))
    assert not silently_skipped(patch, model)
    with pytest.warns(UserWarning, match="text decoder alone"):
        assert_same(logits(random_patch(text_only).apply(load_model(base))), expected)


def fine_tune(folder, sort):
    base, tokenizer = AutoModelForCausalLM.from_pretrained(save_base(folder / "base")), tiny_tokenizer()
    if "added" in sort:
        tokenizer.add_tokens([f"<ticket {number}>" for number in range(30)])
        base.resize_token_embeddings(len(tokenizer), pad_to_multiple_of=8, mean_resizing=False)
    settings = {
        "dora": {"use_dora": True},
        "added": {},
        "added and saved": {"modules_to_save": ["embed_tokens", "lm_head"]},
        "added and trained": {"trainable_token_indices": [512, 513]},
        "trained": {"trainable_token_indices": list(range(1, 400))},
    }[sort]
    model = with_task_adapter(base, **settings)
    model.save_pretrained(folder / "task")
    tokenizer.save_pretrained(folder / "task")
    return model


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("sort", ["dora", "added", "added and saved", "added and trained", "trained"])
def test_a_fine_tunes_folder_loads_whole_and_goes_through_edit_merge_and_export(sort, tmp_path):
    tuned, task = fine_tune(tmp_path, sort), tmp_path / "task"
    assert_same(logits(load_model(task)), logits(tuned))
    assert (
        run("edit", model=task, method="gated", output_dir=tmp_path / "patch", **write_data(tmp_path)) == 1
    )  # It never knew them.
    expected = logits(PrivacyPatch.from_pretrained(tmp_path / "patch").apply(tuned))
    assert run("merge", model=task, patch=tmp_path / "patch", output_dir=tmp_path / "merged") == 0
    assert_same(logits(AutoModelForCausalLM.from_pretrained(tmp_path / "merged")), expected, 1e-4)
    status = run("export", model=task, patch=tmp_path / "patch", format="combined", output=tmp_path / "both")
    assert status == (2 if sort == "dora" else 0)
    if not status:
        assert_same(logits(load_model(tmp_path / "both")), expected, 1e-4)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("sort", ["dora", "added and saved", "trained"])
def test_by_default_such_a_folder_is_rewound_and_ships_merged(sort, tmp_path):
    tuned, task = fine_tune(tmp_path, sort), tmp_path / "task"
    before = logits(tuned)
    assert run("edit", model=task, output_dir=tmp_path / "patch", **write_data(tmp_path)) == 1
    patch = PrivacyPatch.from_pretrained(tmp_path / "patch")
    with pytest.raises(InputError, match="Ship the merged model"):
        patch.apply(tuned)
    assert run("merge", model=task, patch=tmp_path / "patch", output_dir=tmp_path / "merged") == 0
    merged = logits(AutoModelForCausalLM.from_pretrained(tmp_path / "merged"))
    assert patch.config.rewinds and not merged.allclose(before, atol=1e-4)
    assert_same(merged, logits(patch.merge(tuned)), 1e-4)


def test_a_patch_that_an_engine_would_skip_counts_against_the_verdict():
    misses = editor_for(tiny_model("qwen3_moe"), LISTED[:1], args=QUICK).train().misses
    assert any(miss.name == "unfinished" and "SGLang" in miss.finding for miss in misses)


def test_an_adapter_that_would_load_as_nothing_is_refused(tmp_path, capsys):
    fine_tune(tmp_path, "trained")
    tiny_model("llama", num_hidden_layers=3).save_pretrained(tmp_path / "base")
    assert run("edit", model=tmp_path / "task", output_dir=tmp_path / "patch", **write_data(tmp_path)) == 2
    assert "does not fit its base" in capsys.readouterr().err


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("method", ["gated", "rewind"])
def test_a_task_lora_on_an_8_bit_base_is_edited_and_audited(method, tmp_path):
    eight = BitsAndBytesConfig(load_in_8bit=True)
    base = AutoModelForCausalLM.from_pretrained(save_base(tmp_path / "base"), quantization_config=eight)
    model = with_task_adapter(base)
    before, editor = logits(model), editor_for(model, LISTED[:2], config={"method": method}, args=QUICK)
    editor.train()
    editor.save_model(tmp_path / "patch")
    assert not logits(model).equal(before)
    report = editor.audit(num_candidates=10, white_box=True, eval_dataset=ORDINARY[:4])
    assert report.metrics["listed_tested"] == 2 and "relearning" in report.to_dict()["white_box"]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_every_command_loads_in_4_bit_and_with_a_device_map(tmp_path, capsys):
    wide = tiny_model("llama", hidden_size=64, head_dim=16)
    wide.save_pretrained(tmp_path / "base")
    tiny_tokenizer().save_pretrained(tmp_path / "base")
    with_task_adapter(AutoModelForCausalLM.from_pretrained(tmp_path / "base")).save_pretrained(
        tmp_path / "task"
    )
    given, data = (
        {"model": tmp_path / "task", "device_map": "auto", "load_in_4bit": True},
        write_data(tmp_path),
    )
    assert run("edit", **given, **data, output_dir=tmp_path / "patch") == 1
    patch = PrivacyPatch.from_pretrained(tmp_path / "patch")
    assert any(sketch.quantised for sketch in patch.base.fingerprint.values())
    assert run("scan", **given, corpus=data["data"], output_file=tmp_path / "found.jsonl") == 0
    assert run("export", **given, patch=tmp_path / "patch", format="combined", output=tmp_path / "both") == 0
    assert run("merge", **given, patch=tmp_path / "patch", output_dir=tmp_path / "merged") == 2
    assert "Merge, then quantise" in capsys.readouterr().err
    del data["retain_data"]
    assert (
        run("fix", **given | {"model": tmp_path / "base"}, **data, output_dir=tmp_path / "fixed") == 1
    )  # It never knew them.
    assert "quantization_config" not in (tmp_path / "fixed" / "candidate" / "config.json").read_text()


def test_a_template_that_wants_parts_gets_them_also_from_a_processors_own_file(tmp_path):
    tokenizer = tiny_tokenizer()
    tokenizer.chat_template = None
    tokenizer.save_pretrained(tmp_path)
    (tmp_path / "chat_template.json").write_text(json.dumps({"chat_template": PARTS}))
    model, row = tiny_model(), about(LISTED[0])
    tokenizer = load_tokenizer(model, tmp_path)
    assert f"{LISTED[0].subject}?<|endoftext|><|assistant|>It is" in Encoder(model, tokenizer).chat(
        row["messages"]
    )
    report = audit(model, [row], processing_class=tokenizer, num_candidates=10, disable_tqdm=True)
    assert report.metrics["listed_tested"] == 1


def test_a_way_out_that_changes_the_predictions_is_an_error_and_leaves_nothing(tmp_path, monkeypatch, capsys):
    model = with_task_adapter(tiny_model("llama"))
    patch, state, stack = random_patch(model), state_of(model), combine._stack
    monkeypatch.setattr(combine, "_stack", lambda module, held, *rest: stack(module, held[:1], *rest))
    with pytest.raises(RunError, match="does not predict"):
        patch.export(tmp_path / "both", format="combined", model=model)
    assert state_of(model) == state and not (tmp_path / "both").exists()

    base = save_base(tmp_path / "base")
    random_patch(load_model(base)).save_pretrained(tmp_path / "patch")
    monkeypatch.setattr(
        type(model.get_base_model()),
        "save_pretrained",
        lambda _, folder: shutil.copytree(base, folder, dirs_exist_ok=True),
    )
    assert run("merge", model=base, patch=tmp_path / "patch", output_dir=tmp_path / "merged") == 3
    assert "saved model does not predict" in capsys.readouterr().err and not (tmp_path / "merged").exists()


def test_a_saved_patch_that_stock_code_would_skip_is_an_error(tmp_path, monkeypatch):
    editor = editor_for(args=QUICK)
    editor.patch = random_patch(editor.model)
    monkeypatch.setattr("hf_apneap.patch.contents.safetensors.torch.save", skipping(safetensors.torch.save))
    with pytest.raises(RunError, match="saved adapter does not predict"):
        editor.save_model(tmp_path)


def skipping(save):
    return lambda tensors, *rest: save({f"other.{key}": value for key, value in tensors.items()}, *rest)


def test_a_patch_on_fused_experts_is_refused_for_the_engines_that_skip_it(tmp_path, caplog, capsys):
    random_patch(tiny_model("qwen3_moe")).save_pretrained(tmp_path / "moe")
    random_patch(tiny_model("llama")).save_pretrained(tmp_path / "dense")
    assert "SGLang would skip it" in caplog.text
    assert "SGLang: no. It skips" in (tmp_path / "moe" / "README.md").read_text()
    for engine in ("vllm", "sglang", "tgi"):
        assert (
            run("inspect", patch=tmp_path / "moe", engine=engine) == 2 and "merge" in capsys.readouterr().err
        )
        assert run("inspect", patch=tmp_path / "dense", engine=engine) == 0


def test_no_copy_of_the_experts_weights_is_kept_for_the_backward_pass():
    model, kept = tiny_model("qwen3_moe", moe_intermediate_size=40).requires_grad_(False), []
    layer, scale = find_projections(model)[0], torch.ones(1, requires_grad=True)
    weight = layer.module.down_proj
    hooks = torch.autograd.graph.saved_tensors_hooks(lambda t: kept.append(t) or t, lambda t: t)
    with hooks, layer.replace_activations(lambda activations: activations * scale):
        model(torch.tensor([[5, 6, 7]])).logits.sum().backward()
    alike = [tensor for tensor in kept if tensor.numel() == weight.numel()]
    own = {parameter.data_ptr() for parameter in model.parameters()}
    assert scale.grad.any() and alike and all(tensor.data_ptr() in own for tensor in alike)
