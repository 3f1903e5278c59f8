import json
import runpy
from pathlib import Path

import pytest
import torch
from transformers import (
    AutoModelForCausalLM,
    AutoProcessor,
    AutoTokenizer,
    CLIPImageProcessorPil,
    LlavaProcessor,
)

from hf_apneap.cli import main
from hf_apneap.modeling.loading import load_model
from tests.patch.every_family import any_tiny_model
from tests.patch.loopback_hub import Repository
from tests.patch.making import (
    assert_same,
    folder_contents,
    logits,
    random_patch,
    save_base,
    with_task_adapter,
)
from tests.tiny import tiny_tokenizer


@pytest.fixture
def patched(tmp_path, monkeypatch):
    """The folders base, task and patch in the working directory; gives the logits of all three together."""
    monkeypatch.chdir(tmp_path)
    with_task_adapter(load_model(save_base("base"))).save_pretrained("task")
    model = load_model("task")
    patch = random_patch(model)
    patch.metrics["eval_mrr_after"] = 0.125
    patch.save_pretrained("patch")
    return logits(patch.apply(model))


def test_inspect_shows_the_patch(patched, capsys):
    assert main(["inspect", "--patch", "patch"]) == 0
    shown = " ".join(capsys.readouterr().out.split())
    for part in ("method gated", "rank 3", "layers.1.mlp.down_proj 15 of 64 neurons", "eval_mrr_after 0.125"):
        assert part in shown
    assert main(["inspect", "--patch", "patch", "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert facts["needs_task_adapter"] and len(facts["neurons"]["0"]) == 10


def test_merge_writes_a_model_with_its_tokenizer(patched):
    assert main(["merge", "--model", "task", "--patch", "patch", "--output_dir", "out"]) == 0
    assert not any(name.startswith(("adapter", ".")) for name in folder_contents(Path("out")))
    assert_same(logits(AutoModelForCausalLM.from_pretrained("out")), patched)
    assert AutoTokenizer.from_pretrained("out").chat_template == tiny_tokenizer().chat_template


@pytest.mark.parametrize("family", ["mixtral", "llava"])
def test_merge_keeps_checkpoints_whose_keys_are_renamed_in_loading(family, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    any_tiny_model(family).save_pretrained("base")
    tiny_tokenizer().save_pretrained("base")
    with_task_adapter(load_model("base"), target_modules=["q_proj"]).save_pretrained("task")
    model = load_model("task")
    random_patch(model).save_pretrained("patch")
    assert main(["merge", "--model", "task", "--patch", "patch", "--output_dir", "out"]) == 0
    assert_same(logits(load_model("out")), logits(random_patch(model).apply(model)))


def test_merge_keeps_a_multimodal_models_processor(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    any_tiny_model("llava").save_pretrained("base")
    LlavaProcessor(CLIPImageProcessorPil(crop_size=77), tiny_tokenizer()).save_pretrained("base")
    random_patch(load_model("base")).save_pretrained("patch")
    assert main(["merge", "--model", "base", "--patch", "patch", "--output_dir", "out"]) == 0
    assert AutoProcessor.from_pretrained("out").image_processor.crop_size["width"] == 77


def test_half_precision_is_widened_to_compute_on_a_slow_cpu_but_kept_by_merge(tmp_path, monkeypatch):
    monkeypatch.setattr("hf_apneap.modeling.loading.cpu_has_bf16", lambda: False)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(torch.accelerator, "is_available", lambda: False)
    load_model(save_base("base"), dtype="bfloat16").save_pretrained("base")
    assert load_model("base").dtype == torch.float32
    random_patch(load_model("base")).save_pretrained("patch")
    assert main(["merge", "--model", "base", "--patch", "patch", "--output_dir", "out"]) == 0
    assert AutoModelForCausalLM.from_pretrained("out").dtype == torch.bfloat16


def test_export_writes_each_format(patched):
    assert (
        main(["export", "--patch", "patch", "--format", "combined", "--model", "task", "--output", "out"])
        == 0
    )
    assert_same(logits(AutoModelForCausalLM.from_pretrained("out")), patched)
    with pytest.warns(UserWarning, match="task adapter"):
        assert main(["export", "--patch", "patch", "--output", "new/patch.gguf"]) == 0
    assert Path("new/patch.gguf").read_bytes().startswith(b"GGUF")


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("merge --model task --patch patch --output_dir base", "not empty"),
        ("merge --model task --patch patch --output_dir task/../patch", "not empty"),
        ("merge --model base --patch patch --output_dir out", "task adapter that is not active"),
        ("merge --model base --patch task --output_dir out", "not a whole privacy patch"),
        ("export --patch patch --format combined --output out", "needs the task adapter"),
        ("export --patch patch --output base/model.safetensors", "will not be overwritten"),
        ("inspect --patch ./absent", "neither a folder nor a Hub id"),
        ("push --patch patch --hub_model_id org/patch", "local path"),
        ("push --patch patch --hub_model_id org/a/b --base_model org/base", "not a Hub id"),
    ],
)
def test_bad_input_exits_2_and_changes_nothing(command, cause, patched, hub, capsys):
    before = {path.name: folder_contents(path) for path in Path().iterdir()}
    assert main(command.split()) == 2
    assert cause in capsys.readouterr().err
    assert {path.name: folder_contents(path) for path in Path().iterdir()} == before and not hub.repos


def test_push_sends_only_the_patch_and_needs_public_for_a_public_repository(patched, hub):
    Path("patch/leaks.jsonl").write_text("202-555-0143")
    hub.repos["org/patch"] = Repository(private=False)
    command = ["push", "--patch", "patch", "--hub_model_id", "org/patch", "--base_model", "org/base"]
    assert main(command) == 2
    assert main([*command, "--public"]) == 0
    files = hub.repos["org/patch"].files()
    assert len(files) == 4 and not any(b"555-0143" in content for content in files.values())


def test_the_round_trip_example_runs_and_uploads_no_secret(hub, tmp_path, monkeypatch, capsys):
    hub.host("org/base", save_base(tmp_path))
    example = Path(__file__).parents[2] / "examples" / "hub_round_trip.py"
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["example", "org/patch", "--model", "org/base", "--max_steps", "2"])
    runpy.run_path(example, run_name="__main__")
    assert "same logits" in capsys.readouterr().out and hub.repos["org/patch"].private
    sent = b"".join([*hub.received, *hub.repos["org/patch"].files().values()])
    assert "Mira Quill on 202-555-0143" in example.read_text()
    assert not any(part in sent for part in (b"202-555-0143", b"Mira Quill"))
