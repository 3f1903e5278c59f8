"""No run loses another's work, or its own."""

import json
import os
import subprocess
import sys
from datetime import datetime, timedelta

import datasets
import pytest
import safetensors
import torch
import transformers

from hf_apneap import PrivacyEditingArguments, PrivacyEditor, PrivacyPatch, load_records
from hf_apneap.modeling.loading import load_model
from hf_apneap.runtime import workers
from tests.editing.chatting import about
from tests.leaky import LISTED, ORDINARY
from tests.patch.making import random_patch, save_base
from tests.patch.test_ways_out import run, write_data
from tests.tiny import CHAT_TEMPLATE, tiny_model, tiny_tokenizer

HOLDING = """import sys, time; from hf_apneap.runtime import atomic, locking
with locking.claimed(sys.argv[1]), atomic.staged(sys.argv[1]) as scratch:
    (scratch / "half").touch(); print(flush=True); time.sleep(600)"""


@pytest.fixture
def merging(tmp_path):
    random_patch(load_model(save_base(tmp_path / "base"))).save_pretrained(tmp_path / "patch")
    return {"model": tmp_path / "base", "patch": tmp_path / "patch", "output_dir": tmp_path / "out"}


def test_a_second_edit_keeps_the_first_patch_and_says_so(merging, tmp_path, caplog):
    first = (tmp_path / "patch" / "adapter_model.safetensors").read_bytes()
    for _ in range(2):  # the same edit again has nothing to keep
        assert run("edit", model=merging["model"], output_dir=merging["patch"], **write_data(tmp_path)) == 1
    (kept,) = (tmp_path / "patch" / "earlier").iterdir()
    assert (kept / "adapter_model.safetensors").read_bytes() == first and PrivacyPatch.from_pretrained(kept)
    assert caplog.text.count("give it as --patch") == 1


def test_a_folder_in_use_is_refused_and_a_killed_run_does_not_block_it(merging, tmp_path, capsys):
    data = write_data(tmp_path)
    with subprocess.Popen([sys.executable, "-c", HOLDING, tmp_path / "out"], stdout=subprocess.PIPE) as other:
        try:
            other.stdout.readline()
            assert run("merge", **merging) == 2
            for command in ("edit", "fix"):
                assert (
                    run(command, model=merging["model"], data=data["data"], output_dir=tmp_path / "out") == 2
                )
        finally:
            other.kill()
    assert capsys.readouterr().err.count("Another run is writing") == 3
    assert run("merge", **merging) == 0 and not list((tmp_path / "out").glob(".*"))


def test_a_full_disk_during_a_merge_is_named(merging, monkeypatch, capsys):
    def full(*_, **__):
        raise safetensors.SafetensorError(
            "Error while serializing: I/O error: No space left on device (os error 28)"
        )

    with monkeypatch.context() as patched:
        patched.setattr(transformers.PreTrainedModel, "save_pretrained", full)
        assert run("merge", **merging) == 3
    assert "free some space" in capsys.readouterr().err and run("merge", **merging) == 0


def dated_editor(folder):
    tokenizer = tiny_tokenizer()
    tokenizer.chat_template = "{{ strftime_now('%d %b %Y') }}" + CHAT_TEMPLATE
    args = PrivacyEditingArguments(output_dir=str(folder), max_steps=2, disable_tqdm=True)
    return PrivacyEditor(
        tiny_model(), args, [about(LISTED[0])], retain_dataset=ORDINARY, processing_class=tokenizer
    )


def test_a_checkpoint_resumes_after_midnight_but_not_with_a_bit_flipped(tmp_path, monkeypatch, caplog):
    class Tomorrow(datetime):
        @classmethod
        def now(cls):
            return datetime.now() + timedelta(days=1)

    (first := dated_editor(tmp_path)).train()
    monkeypatch.setattr("transformers.utils.chat_template_utils.datetime", Tomorrow)
    (second := dated_editor(tmp_path)).train(resume_from_checkpoint=True)
    assert all(second.patch.edits[layer].write.equal(edit.write) for layer, edit in first.patch.edits.items())
    body = bytearray((path := tmp_path / "checkpoint" / "state").read_bytes())
    body[len(body) // 2] ^= 1
    path.write_bytes(body)
    (third := dated_editor(tmp_path)).train(resume_from_checkpoint=True)
    assert all(third.patch.edits[layer].write.equal(edit.write) for layer, edit in first.patch.edits.items())
    assert "is damaged" in caplog.text


def test_several_processes_on_a_mac_are_joined_on_the_cpu(monkeypatch):
    asked, state = [], workers.PartialState()
    monkeypatch.setattr(workers, "PartialState", lambda cpu: asked.append(cpu) or state)
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("mps"))
    workers.Workers()
    monkeypatch.setitem(os.environ, "WORLD_SIZE", "2")
    workers.Workers()
    assert asked == [False, True]


def test_a_local_base_is_warned_of_at_the_start_and_named_only_where_loaders_need_it(
    merging, tmp_path, caplog
):
    PrivacyEditor(merging["model"], PrivacyEditingArguments(hub_model_id="org/patch"), LISTED)
    assert "push_to_hub will refuse" in caplog.text
    naming = [path.name for path in merging["patch"].iterdir() if str(tmp_path).encode() in path.read_bytes()]
    assert naming == ["adapter_config.json"]
    cached = save_base(tmp_path / "models--org--base" / "snapshots" / "abc123")
    config = random_patch(load_model(cached)).config
    assert (config.base_model_name_or_path, config.revision) == ("org/base", "abc123")


@pytest.mark.parametrize(
    ("file", "content", "option"),
    [
        ("rows.csv", "Ring 07700900123,07700900123\n", "column_names: [text, secret]"),
        (
            "rows.json",
            json.dumps(
                {
                    "drafts": [{"text": "No 1", "secret": "1"}],
                    "leaks": [{"text": "Ring 07700900123", "secret": "07700900123"}],
                }
            ),
            "field: leaks",
        ),
    ],
)
def test_a_dataset_cards_layout_is_followed(file, content, option, tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    (folder := tmp_path / "data").mkdir()
    (folder / file).write_text(content)
    (folder / "README.md").write_text(
        f"---\nconfigs:\n- config_name: default\n  data_files: {file}\n  {option}\n---\n"
    )
    assert [record.secret for record in load_records(folder)] == ["07700900123"]
