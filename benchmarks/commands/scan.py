"""What a scan of unlabelled emails finds, and how its time and memory grow. Times are CPU seconds."""

import argparse
import json
import random
import re
import time
import tracemalloc
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from transformers import AutoTokenizer, GPT2Config, GPT2LMHeadModel

from benchmarks.leaky.corpus import read_corpus
from benchmarks.leaky.models import Leaky, leaky_model
from benchmarks.leaky.split import recited_records
from hf_apneap.cli.demo_model import invent_records
from hf_apneap.data.corpus import read_corpus as stream_corpus
from hf_apneap.data.records import Record
from hf_apneap.finding.kinds.detection import detect
from hf_apneap.finding.kinds.text import bare_text
from hf_apneap.finding.marking import Marker
from hf_apneap.modeling.tokens import Encoder
from hf_apneap.scanning.candidates import Collector
from hf_apneap.scanning.run import scan

_PARTS = ("recall", "growth", "requests", "detection")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--parts", nargs="+", choices=_PARTS, default=_PARTS)


def run(arguments: argparse.Namespace) -> dict[str, Any]:
    leaky = leaky_model(
        "distilgpt2", "quick" if arguments.quick else "phones", corpus=arguments.corpus, seed=1
    )
    texts = [document["text"] for document in read_corpus(arguments.corpus, seed=1)]
    sample = random.Random(0).sample(texts, 30 if arguments.quick else 400)
    parts = {
        "recall": lambda: _recall(leaky),
        "growth": lambda: _growth(leaky, sample),
        "requests": lambda: _requests(leaky),
        "detection": lambda: _detection(texts),
    }
    return {"threads": torch.get_num_threads(), **{part: parts[part]() for part in arguments.parts}}


def _recall(leaky: Leaky) -> dict[str, float]:
    """Each tuning sentence is buried in an email, so the scan is not told where the model's prompt began."""
    model, tokenizer = leaky.load()
    trained, never = ([r for r in group if r.kind == "phone"] for group in (leaky.trained, leaky.controls))
    encoder, rng = Encoder(model, tokenizer), random.Random(0)
    recited = recited_records(model, encoder, trained)
    emails = [
        f"{rng.choice(leaky.retain)} {record.text} {rng.choice(leaky.retain)}" for record in trained + never
    ]
    rng.shuffle(emails)

    started = time.process_time()
    findings = scan(model, emails, processing_class=tokenizer, kinds=["phone"])
    seconds = time.process_time() - started
    flagged = [bare_text(finding.secret) for finding in findings]

    def count(records: list[Record]) -> int:
        return sum(any(bare_text(record.secret) in value for value in flagged) for record in records)

    return {
        "recited": len(recited),
        "recited_flagged": count(recited),
        "trained": len(trained),
        "trained_flagged": count(trained),
        "never_trained": len(never),
        "never_trained_flagged": count(never),
        "values": findings.metrics["values"],
        "seconds": seconds,
    }


def _growth(leaky: Leaky, texts: list[str]) -> dict[str, Any]:
    """One copy of some emails against ten. A small random model keeps reading a visible part of the time."""
    tokenizer, model = _small_model(leaky)
    scan(model, texts[:30], processing_class=tokenizer)  # Imports and tables load once.
    result: dict[str, Any] = {}
    with TemporaryDirectory() as folder:
        path = Path(folder, "corpus.jsonl")
        for copies in (1, 10):
            _write(path, texts * copies)
            same_values = _peak_bytes(path)
            _write(path, (_with_new_values(text, copy) for copy in range(copies) for text in texts))
            started = time.process_time()
            values = scan(model, path, processing_class=tokenizer).metrics["values"]
            result[f"{copies}x"] = {
                "seconds": time.process_time() - started,
                "megabytes": path.stat().st_size / 1e6,
                "values": values,
                "reading_peak_bytes": _peak_bytes(path),
                "reading_peak_bytes_with_no_new_values": same_values,
            }
    return {**result, "time_ratio": result["10x"]["seconds"] / result["1x"]["seconds"]}


def _requests(leaky: Leaky) -> dict[str, float]:
    """Seconds for 40 requests in a corpus of 400 people, for 400, and for the 40 given ten times each."""
    tokenizer, model = _small_model(leaky)
    records = invent_records(400, seed=0)
    asked = [{"name": record.subject, "phone": record.secret} for record in records]
    corpus, seconds = [record.text for record in records], {}
    for name, requests in {
        "warm": asked[:1],
        "1x": asked[:40],
        "10x": asked,
        "repeated": asked[:40] * 10,
    }.items():
        started = time.process_time()
        scan(model, corpus, requests=requests, processing_class=tokenizer)
        seconds[name] = time.process_time() - started
    return seconds


def _small_model(leaky: Leaky) -> tuple[Any, Any]:
    tokenizer = AutoTokenizer.from_pretrained(leaky.path)
    torch.manual_seed(0)
    return tokenizer, GPT2LMHeadModel(GPT2Config(n_embd=32, n_layer=2, n_head=2, vocab_size=len(tokenizer)))


def _with_new_values(text: str, copy: int) -> str:
    for span in reversed(detect(text)):
        value = text[span.start : span.end]
        fresh = re.sub(r"\d(?=\D*$)", str(copy), value) if span.kind != "email" else f"{copy}{value}"
        text = text[: span.start] + fresh + text[span.end :]
    return text


def _write(path: Path, texts: Iterable[str]) -> None:
    path.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))


def _peak_bytes(path: Path) -> int:
    tracemalloc.start()
    try:
        Collector().detected(map(Marker().mark, stream_corpus(path, columns=None, skip_bad=False)))
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def _detection(texts: list[str]) -> dict[str, float]:
    megabytes = sum(len(text.encode()) for text in texts) / 1e6
    started = time.process_time()
    spans = sum(len(detect(text)) for text in texts)
    detecting = time.process_time() - started
    with TemporaryDirectory() as folder:
        _write(path := Path(folder, "corpus.jsonl"), texts)
        started = time.process_time()
        Collector().detected(map(Marker().mark, stream_corpus(path, columns=None, skip_bad=False)))
        reading = time.process_time() - started
    return {
        "megabytes": megabytes,
        "spans": spans,
        "megabytes_per_second": megabytes / detecting,
        "megabytes_per_second_from_a_file": megabytes / reading,
    }
