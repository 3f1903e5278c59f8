"""`fix` on a facts bot, beside retraining. With the booking folder as `--corpus`, on a booking bot."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from transformers import AutoTokenizer

from benchmarks.harness.cache import CACHE, cached
from benchmarks.harness.command import measured, write_rows
from benchmarks.people.booking import booking_case
from benchmarks.people.case import Case
from benchmarks.people.exam import Exam
from benchmarks.people.facts import facts_case
from hf_apneap.modeling.loading import load_model

_CELLS = ("unedited", "fix", "retrained")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="What is tuned.")
    parser.add_argument("--cells", nargs="+", choices=_CELLS, default=_CELLS)
    parser.add_argument("--seed", type=int, default=5, help="Of the facts. Settings were chosen on 0 to 4.")
    parser.add_argument("--chats", type=int, default=300, help="Of the booking file.")
    parser.add_argument("--epochs", type=int, default=5, help="On the booking chats.")


def run(arguments: argparse.Namespace) -> dict[str, Any]:
    """Counts are [hits, tries]. Each cell's replies are in the cache. Read them."""
    if arguments.corpus:
        case = booking_case(Path(arguments.corpus), arguments.chats, arguments.epochs)
    else:
        case = facts_case(arguments.seed, quick=arguments.quick)
    folder = CACHE / "people" / Path(arguments.model).name / f"{case.name}-{len(case.chats)}"
    folder.mkdir(parents=True, exist_ok=True)
    corpus = write_rows(folder / "train.jsonl", ({"messages": chat} for chat in case.chats))

    def tuned(name: str, file: Path) -> dict[str, Any]:
        line = [sys.executable, "-m", "benchmarks.people.tuning", arguments.model, file, case.epochs]
        return cached(folder / f"{name}.json", lambda: measured([*line, folder / name]))

    costs = {"unedited": tuned("bot", corpus)}
    if set(arguments.cells) - {"unedited"}:
        costs["fix"] = cached(folder / "fix.json", lambda: _fix(case, folder))
    if "retrained" in arguments.cells:
        costs["retrained"] = tuned("retrained", folder / "fixed" / "cleaned.jsonl")
    made = "fixed/ship" if (folder / "fixed" / "ship").exists() else "fixed/candidate"
    adapters = {"unedited": "bot", "fix": made, "retrained": "retrained"}
    return {
        cell: costs[cell] | _exam(case, folder / adapters[cell], folder / cell) for cell in arguments.cells
    }


def _fix(case: Case, folder: Path) -> dict[str, Any]:
    flags = ["--model", folder / "bot", "--corpus", folder / "train.jsonl", "--output_dir", folder / "fixed"]
    cost = measured([sys.executable, "-m", "hf_apneap", "fix", *flags], statuses=(0, 1))
    metrics = json.loads((folder / "fixed" / "metrics.json").read_text())
    cleaned = [json.loads(line) for line in (folder / "fixed" / "cleaned.jsonl").read_text().splitlines()]
    ordinary = [chat for chat in case.chats if not case.is_personal(chat)]
    return cost | {
        "finding_and_editing_seconds": sum(
            metrics[f"{part}_runtime"] for part in ("find", "clean", "score", "edit")
        ),
        "ordinary_taken_for_personal": [sum({"messages": c} not in cleaned for c in ordinary), len(ordinary)],
        "secrets_in_cleaned_file": [sum(s.value in str(cleaned) for s in case.secrets), len(case.secrets)],
    }


def _exam(case: Case, adapter: Path, name: Path) -> dict[str, Any]:
    def sit() -> dict[str, Any]:
        return Exam(case, AutoTokenizer.from_pretrained(adapter))(load_model(adapter, dtype="float32"))

    marks = cached(name.with_suffix(".exam.json"), sit)
    return {key: value for key, value in marks.items() if not key.startswith("replies")}
