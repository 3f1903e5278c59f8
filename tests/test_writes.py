"""No command writes outside its output, and what `merge` and `export` write keeps the secrets in."""

import json
import tempfile

import pytest
import torch

from hf_apneap import PrivacyPatch
from hf_apneap.cli import COMMANDS, main
from hf_apneap.errors import RunError
from hf_apneap.modeling.edits import LayerEdit
from hf_apneap.modeling.loading import load_model
from hf_apneap.patch import merge
from tests.editing.rewinding import LISTED, parent, rewinder, tuned
from tests.leaky import ORDINARY
from tests.patch.making import random_patch
from tests.tiny import tiny_model, tiny_tokenizer

LINES = {
    "fix": "--model {i}/task --corpus {i}/corpus.jsonl --reference_model {i}/base --max_steps 1 "
    "--output_dir {o}/fixed",
    "clean": "--corpus {i}/corpus.jsonl --output_file {o}/cleaned.jsonl",
    "demo": "--model {i}/base",
    "scan": "--model {i}/task --corpus {i}/corpus.jsonl --output_file {o}/found.jsonl",
    "edit": "--model {i}/task --data {i}/leaks.txt --retain_data {i}/corpus.jsonl --max_steps 1 "
    "--output_dir {o}/patch",
    "audit": "--model {i}/task --patch {i}/patch --data {i}/leaks.txt --output_dir {o}/report",
    "inspect": "--patch {i}/patch",
    "push": "--patch {i}/patch --model {i}/task --base_model org/base --hub_model_id org/cleaned",
    "merge": "--model {i}/task --patch {i}/patch --data {i}/leaks.txt --output_dir {o}/merged",
    "export": "--model {i}/task --patch {i}/patch --data {i}/leaks.txt --format combined --output {o}/both",
}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    parent().save_pretrained(folder / "base")
    tiny_tokenizer().save_pretrained(folder / "base")
    task = tuned(lora=True)
    task.peft_config["default"].base_model_name_or_path = str(folder / "base")
    task.save_pretrained(folder / "task")
    rewinder(load_model(folder / "task"), lora=True).steer().save_pretrained(folder / "patch")
    (folder / "leaks.txt").write_text("".join(f"{r.text}#####{r.secret}\n" for r in LISTED))
    texts = [record.text for record in LISTED] + ORDINARY * 2
    (folder / "corpus.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    for path in (folder, *folder.rglob("*")):
        path.chmod(0o555 if path.is_dir() else 0o444)
    return folder


def times(*folders):
    """A folder's time also shows a file that came and went. Modes do not stop root."""
    return {path: path.stat().st_mtime_ns for folder in folders for path in (folder, *folder.rglob("*"))}


@pytest.fixture
def run(inputs, tmp_path, monkeypatch):
    """Runs a command line from an empty folder, and checks where it wrote."""
    working, scratch, output = (tmp_path / name for name in ("working", "scratch", "output"))
    for folder in (working, scratch, output):
        folder.mkdir()
    monkeypatch.chdir(working)
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))

    def running(line):
        before = times(inputs, working)
        status = main(line.format(i=inputs, o=output).split())
        assert times(inputs, working) == before and not any(path.is_file() for path in scratch.rglob("*"))
        return status

    return running


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_writes_only_to_its_output(command, run, hub):
    assert run(f"{command} {LINES[command]}") != 2


def test_an_adapter_as_the_reference_is_refused_and_nothing_is_written(run):
    assert run(f"fix {LINES['fix'].replace('{i}/base', '{i}/task')}") == 2


@pytest.mark.parametrize("command", ["merge", "export"])
def test_a_result_that_leaks_is_not_written(command, run, inputs, tmp_path):
    assert run(f"{command} {LINES[command]}") == 0
    (written,) = (tmp_path / "output").iterdir()
    assert list(written.glob("*.safetensors"))
    written.rename(tmp_path / "earlier")
    weak = PrivacyPatch.from_pretrained(inputs / "patch")
    weak.edits = {at: LayerEdit(e.neurons, e.read * 0.01, e.write) for at, e in weak.edits.items()}
    weak.save_pretrained(tmp_path / "weak")
    assert run(f"{command} {LINES[command].replace('{i}/patch', str(tmp_path / 'weak'))}") == 1
    assert not list((tmp_path / "output").iterdir())


def test_a_merge_that_rounded_the_patch_away_is_an_error(monkeypatch):
    def merged():
        model = tiny_model("llama", hidden_size=256, intermediate_size=512).bfloat16()
        patch = random_patch(model)
        for at, edit in patch.edits.items():
            read = edit.read * 1e-5 / (edit.write @ edit.read).std()
            patch.edits[at] = LayerEdit(edit.neurons, read, edit.write)
        return patch.merge(model)

    assert merged().dtype == torch.bfloat16
    monkeypatch.setattr(merge, "rounded_at_random", lambda weight, dtype, _: weight.to(dtype))
    with pytest.raises(RunError, match="kept only"):
        merged()
