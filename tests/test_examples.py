import runpy
import sys
from pathlib import Path

import pytest
from transformers import AutoModelForCausalLM

from tests.editing.chatting import said
from tests.tiny import tiny_model, tiny_tokenizer

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.mark.parametrize(
    ("name", "adapter", "last_line"),
    [
        ("patch_after_trainer", "privacy-patch", "after: "),
        ("chat_model_with_lora", "combined", "hotline? ->"),
    ],
)
def test_an_example_runs_to_its_end(name, adapter, last_line, tmp_path, monkeypatch, capsys):
    tiny_model("llama").save_pretrained(tmp_path / "model")
    tiny_tokenizer().save_pretrained(tmp_path / "model")
    flags = ["--model", str(tmp_path / "model"), "--output_dir", str(tmp_path), "--max_steps", "2"]
    monkeypatch.setattr(sys, "argv", [name, *flags])
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    assert (tmp_path / adapter / "adapter_model.safetensors").exists()
    assert last_line in capsys.readouterr().out


def test_what_trl_writes_goes_through_fix_unchanged(tmp_path, monkeypatch, capsys):
    model = tiny_model("llama", hidden_size=64, tie_word_embeddings=False)
    model.lm_head.weight.data *= 16  # or a LoRA could not make it sure of a token
    model.save_pretrained(tmp_path / "model")
    tiny_tokenizer().save_pretrained(tmp_path / "model")
    flags = f"--model {tmp_path}/model --output_dir {tmp_path} --max_steps 2"
    flags += " --tuning_steps 150 --learning_rate 5e-3"
    monkeypatch.setattr(sys, "argv", ["fix_after_sft", *flags.split()])
    runpy.run_path(str(EXAMPLES / "fix_after_sft.py"), run_name="__main__")
    assert "rewind, since it is a task LoRA" in capsys.readouterr().out
    for folder, leaks in (("task", True), ("fixed/ship", False)):
        served = AutoModelForCausalLM.from_pretrained(tmp_path / folder)
        assert ("202-555-0143" in said(served, "What is the number of Mira Quill?")) == leaks
