import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from hf_apneap import PrivacyPatch
from tests.leaky import LISTED, NEVER, TRAINED, UNLISTED, base_model, leaky_model
from tests.tagger import save_tagger
from tests.tiny import tiny_tokenizer


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """The folder with each process's files, and what the two printed."""
    folder = tmp_path_factory.mktemp("processes")
    leaky_model().save_pretrained(folder / "model")
    save_tagger(folder / "tagger")
    parent = leaky_model()
    for weight, first in zip(parent.parameters(), base_model().parameters(), strict=True):
        weight.data.lerp_(first, 0.6)
    parent.save_pretrained(folder / "parent")
    tiny_tokenizer().save_pretrained(folder / "model")
    for name, records in {"data": LISTED[:5], "keep": UNLISTED[:1], "never": NEVER[:3]}.items():
        rows = [json.dumps({"text": record.text, "secret": record.secret}) for record in records]
        (folder / f"{name}.jsonl").write_text("\n".join(rows))
    (folder / "corpus.txt").write_text("\n".join(record.text for record in TRAINED[:5] + NEVER[:2]))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    two = ["-m", "torch.distributed.run", "--nproc_per_node", "2", "--master_addr", "127.0.0.1"]
    for launcher in ([], [*two, "--master_port", port]):
        done = subprocess.run(
            [sys.executable, *launcher, "-m", "tests.every_command", str(folder)],
            env={**os.environ, "ACCELERATE_USE_CPU": "true", "OMP_NUM_THREADS": "1"},
            cwd=Path(__file__).parent.parent,
            capture_output=True,
            text=True,
            timeout=400,
        )
        assert done.returncode == 0, done.stderr[-3000:]
    return folder, done.stdout


def test_an_odd_number_of_records_is_shared_and_only_the_main_process_writes(runs):
    folder, printed = runs
    assert "process 0 attributed 3" in printed and "process 1 attributed 2" in printed
    assert printed.count("Saved the patch") == 2
    assert not [path for path in (folder / "1").rglob("*") if path.is_file()]


@pytest.mark.parametrize("patch", ["patch", "rewound"])
def test_two_processes_make_the_same_patch(runs, patch):
    alone, shared = (PrivacyPatch.from_pretrained(runs[0] / name / patch) for name in ("alone", "0"))
    assert shared.neurons == alone.neurons
    for layer, edit in alone.edits.items():
        one, two = (e.write @ e.read for e in (edit, shared.edits[layer]))
        assert one.norm() > 0 and torch.dist(one, two) < 1e-2 * one.norm()
    assert shared.metrics["eval_mrr_after"] == pytest.approx(alone.metrics["eval_mrr_after"], abs=0.01)


def test_two_processes_scan_and_audit_alike(runs):
    alone, shared = ((runs[0] / name / "found.jsonl").read_text() for name in ("alone", "0"))
    assert shared == alone and TRAINED[0].secret in alone
    alone, shared = (
        json.loads((runs[0] / name / "report/report.json").read_text()) for name in ("alone", "0")
    )
    assert shared["metrics"] == pytest.approx(alone["metrics"], rel=1e-3) and alone["metrics"]["leaks"] == 5


def test_two_processes_clean_alike(runs):
    alone, shared = ((runs[0] / name / "cleaned.jsonl").read_text() for name in ("alone", "0"))
    assert shared == alone and alone.count("555-01") == 10 and LISTED[0].secret not in alone
