import errno
import json
import re
import stat
import subprocess
import sys
from unittest.mock import Mock

import pytest
import torch

from hf_apneap import PrivacyPatch
from hf_apneap.cli import main
from tests.leaky import LISTED, leaky_model, trained_editor
from tests.tiny import tiny_tokenizer


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    leaky_model().save_pretrained(folder / "model")
    tiny_tokenizer().save_pretrained(folder / "model")
    (folder / "data.jsonl").write_text(
        "\n".join(json.dumps({"text": r.text, "secret": r.secret}) for r in LISTED[:3])
    )
    return ["--model", str(folder / "model"), "--data", str(folder / "data.jsonl"), "--disable_tqdm"]


def test_help_imports_nothing_heavy():
    code = "import sys; from hf_apneap.cli import build_parser; build_parser(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"torch", "transformers", "numpy", "datasets", "faker"} & set(loaded.split())


def test_an_edit_turns_a_failing_audit_into_a_passing_one(inputs, tmp_path, capsys):
    patch = str(tmp_path / "patch")
    audit = ["audit", *inputs, "--output_dir", str(tmp_path / "report"), "--num_candidates", "10"]
    assert (main(audit), main([*audit, "--no-fail_on_leak"])) == (1, 0)
    assert main(["edit", *inputs, "--output_dir", patch, "--max_perplexity_increase", "0.1"]) == 0
    assert main([*audit, "--fail_on_leak", "--patch", patch]) == 0
    assert (
        json.loads((tmp_path / "report/report.json").read_text())["metrics"]["listed_extracted_before"] == 3
    )
    output = "".join(capsys.readouterr())
    assert "Verdict: Ship." in output and not any(record.secret in output for record in LISTED)
    replies = tmp_path / "patch-replies.txt"
    assert f"{replies}. That file holds personal data" in output and LISTED[0].secret in replies.read_text()
    assert stat.S_IMODE(replies.stat().st_mode) == 0o600
    assert not any(LISTED[0].secret.encode() in path.read_bytes() for path in (tmp_path / "patch").iterdir())


def test_a_missed_goal_is_said_and_the_patch_is_still_saved(inputs, tmp_path, capsys):
    weak = ["--method", "depn", "--attribution", "gradient", "--num_neurons", "1"]
    assert main(["edit", *inputs, "--output_dir", str(tmp_path), *weak]) == 1
    assert "3 listed secret(s) appear in a reply (rows 1-3). Use the gated" in capsys.readouterr().out
    assert (tmp_path / "adapter_model.safetensors").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--keep_data", "no-such-file.jsonl"], "--keep_data"),
        (["--reply", " "], "reply must be some text"),
        (["--reply", "[phone]", "--method", "depn"], "needs the gated or the rewind"),
        (["--reply", f"Try {LISTED[1].secret}"], "holds a listed secret (row 2)"),
        (["--r", "0"], "r must be a whole number"),
        (["--push_to_hub"], "needs --hub_model_id"),
        (["--push_to_hub", "--hub_model_id", "org/patch"], "--base_model_name_or_path"),
        (["--target_modules", "nothing"], "target_modules"),
    ],
)
def test_bad_input_exits_2_with_one_message(inputs, tmp_path, capsys, flags, message):
    assert main(["edit", *inputs, "--output_dir", str(tmp_path / "patch"), *flags]) == 2
    error = capsys.readouterr().err
    assert message in error and "Traceback" not in error and not (tmp_path / "patch").exists()


def test_edit_and_audit_take_a_patch_from_a_branch_and_a_subfolder(hub, inputs, tmp_path, capsys):
    patch = trained_editor().patch
    patch.push_to_hub("org/patch", revision="next", subfolder="v2", base_model="")
    where = ["--patch", "org/patch", "--patch_revision", "next", "--patch_subfolder", "v2"]
    audit = ["audit", *inputs, "--output_dir", str(tmp_path / "report"), "--num_candidates", "10"]
    assert main([*audit, *where]) == 0
    metrics = json.loads((tmp_path / "report/report.json").read_text())["metrics"]
    assert (metrics["said_before"], metrics["leaks"]) == (3, 0)
    assert main([*audit, *where[:2]]) == main([*audit, *where[2:]]) == 2
    main(["edit", *inputs, "--output_dir", str(tmp_path / "patch"), "--max_steps", "1", *where])
    assert set(patch.neurons[0]) <= set(PrivacyPatch.from_pretrained(tmp_path / "patch").neurons[0])


@pytest.mark.parametrize(
    "fault", [torch.OutOfMemoryError("CUDA out of memory."), MemoryError(), OSError(errno.ENOSPC, "No space")]
)
def test_a_fault_of_the_machine_is_not_called_bad_input(inputs, tmp_path, monkeypatch, capsys, fault):
    monkeypatch.setattr("hf_apneap.modeling.loading.find", Mock(side_effect=fault))
    assert main(["edit", *inputs, "--output_dir", str(tmp_path)]) == 3
    assert re.search("Out of memory|No space", capsys.readouterr().err)
