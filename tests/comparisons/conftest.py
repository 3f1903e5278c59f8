import json
import sys

import pytest

from benchmarks import __main__ as command
from benchmarks.defenses import run as defenses
from benchmarks.paper import run as paper
from hf_apneap.cli.demo_model import invent_records
from tests.leaky import base_model, leaky_model
from tests.tiny import tiny_tokenizer


@pytest.fixture(scope="session")
def records():
    return invent_records(16, seed=3)


def saved(model, folder):
    model.save_pretrained(folder)
    tiny_tokenizer().save_pretrained(folder)
    return folder


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run(*words):
        output = tmp_path / "result.json"
        monkeypatch.setattr(sys, "argv", ["benchmarks", *map(str, words), "--output_file", str(output)])
        command.main()
        return json.loads(output.read_text())

    return run


@pytest.fixture
def benchmark(tmp_path, monkeypatch, records, run):
    """Runs a benchmark at the paper's scale in miniature: a tiny model, tuned on all of a small corpus."""
    model, corpus = saved(base_model(), tmp_path / "tiny"), tmp_path / "corpus.jsonl"
    ending = "Thank you for your help with the report. We will have more news next week. "
    texts = [
        f"{ending}{chr(65 + i % 26)}{chr(97 + i // 26)} sent the invoice to the office on Monday at noon."
        for i in range(60)
    ]
    texts += [record.text for record in records[:8]] * 12 + [record.text for record in records[8:]]
    corpus.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    for module in (defenses, paper):
        monkeypatch.setattr(module, "CACHE", tmp_path / "cache")
    monkeypatch.setattr("benchmarks.leaky.whole_corpus._HELD_OUT", 0.25)

    given = ["--model", model, "--corpus", corpus, "--epochs", 12, "--learning_rate", 6e-3]
    return lambda name, *flags: run(name, *given, *flags)


@pytest.fixture
def pretrained(tmp_path):
    """Flags for a public model that tuning leaves recognisable, as a rewind's reference must be."""
    return ["--model", saved(leaky_model(), tmp_path / "pretrained"), "--learning_rate", 3e-3]
