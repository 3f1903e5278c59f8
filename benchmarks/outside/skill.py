"""General skill: a model with and without its patch, through EleutherAI's lm-evaluation-harness.

The task is made from `--corpus` after the idea of LAMBADA (Paperno et al. 2016): write the word that ends a
passage. The harness loads the patch by itself, as any PEFT adapter.
"""

import argparse
import json
import random
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from accelerate import PartialState
from scipy.stats import binomtest

from benchmarks.harness.command import write_rows
from benchmarks.leaky.corpus import read_corpus
from hf_apneap.data.loading import load_texts

_SENTENCE_END = re.compile(r" ([^\W\d]{4,})(?= ?\.(?: |$))")
_SHORTEST, _LONGEST = 100, 400  # characters before the word


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", required=True)
    parser.add_argument("--patch", required=True, type=Path)
    parser.add_argument("--questions", type=int, default=300)
    parser.add_argument(
        "--lm_eval", default="lm_eval", help="Its command. It needs an environment of its own, with peft."
    )


def run(arguments: argparse.Namespace) -> dict[str, Any]:
    if not shutil.which(arguments.lm_eval):
        raise SystemExit(
            "Install lm-eval and peft in another environment, and give its command as --lm_eval."
        )
    texts = (
        load_texts(arguments.corpus) if arguments.corpus else [d["text"] for d in read_corpus(None, seed=0)]
    )
    asked = last_words(text for text in texts if isinstance(text, str))
    asked = random.Random(0).sample(asked, min(len(asked), 8 if arguments.quick else arguments.questions))
    if not asked:
        raise SystemExit("No sentence in --corpus ends in a word that it has used before. Give longer texts.")
    model = {"pretrained": arguments.model, "dtype": "float32"}
    before, after = (
        _evaluate(arguments.lm_eval, options, asked)
        for options in (model, model | {"peft": str(arguments.patch.resolve())})
    )
    pairs = list(zip(before.pop("right"), after.pop("right"), strict=True))
    lost, gained = pairs.count((1, 0)), pairs.count((0, 1))
    chance = float(binomtest(lost, lost + gained).pvalue) if lost + gained else 1.0
    return {
        "questions": len(asked),
        "before": before,
        "after": after,
        "lost": lost,
        "gained": gained,
        "p": chance,
    }


def last_words(texts: Iterable[str]) -> list[dict[str, str]]:
    """Each text up to the first sentence's end whose word has stood in it before, and so can be known."""
    asked = []
    for text in map(str.strip, texts):
        for end in _SENTENCE_END.finditer(text, _SHORTEST):
            if end.start() <= _LONGEST and end[1] in text[: end.start()].split():
                asked.append({"context": text[: end.start()], "word": end[0]})
                break
    return asked


def _evaluate(command: str, model: dict[str, str], asked: list[dict[str, str]]) -> dict[str, Any]:
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        task = {
            "task": "last_word",
            "dataset_path": "json",
            "dataset_kwargs": {"data_files": {"test": str(write_rows(folder / "asked.jsonl", asked))}},
            "test_split": "test",
            "output_type": "loglikelihood",
            "doc_to_text": "{{context}}",
            "doc_to_target": "{{word}}",
            "metric_list": [{"metric": "acc"}, {"metric": "perplexity"}],
        }
        (folder / "last_word.yaml").write_text(json.dumps(task))
        flags = ["--model_args", json.dumps(model), "--tasks", "last_word", "--include_path", scratch]
        flags += ["--device", str(PartialState().device), "--batch_size", "8", "--output_path", scratch]
        subprocess.run([command, *flags, "--log_samples"], stdout=sys.stderr, check=True)
        results = json.loads(next(folder.rglob("results_*.json")).read_text())["results"]["last_word"]
        with next(folder.rglob("samples_*.jsonl")).open(encoding="utf-8") as lines:
            right = {row["doc_id"]: row["acc"] for row in map(json.loads, lines)}
    scores = {"accuracy": results["acc,none"], "perplexity": results["perplexity,none"]}
    return scores | {"right": [right[index] for index in range(len(asked))]}
