"""`fix` on a facts bot, beside retraining after `clean` or Presidio.

With the booking folder as `--corpus`, on a booking bot.
"""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from transformers import AutoTokenizer

from benchmarks.harness.cache import CACHE, cached, short_key
from benchmarks.harness.command import measured, write_rows
from benchmarks.people.booking import booking_case
from benchmarks.people.case import Case
from benchmarks.people.exam import Exam
from benchmarks.people.facts import facts_case
from hf_apneap.modeling.loading import load_model

_CELLS = ("unedited", "fix", "retrained", "presidio")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="What is tuned.")
    parser.add_argument("--cells", nargs="+", choices=_CELLS, default=_CELLS[:3])
    parser.add_argument("--presidio_python", default=sys.executable, help="A Python that has Presidio.")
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

    def cell(name: str) -> dict[str, Any]:
        if name == "unedited":
            return tuned("bot", corpus) | _exam(case, folder / "bot", folder / name)
        if name == "fix":
            tuned("bot", corpus)
            cost = cached(folder / "fix.json", lambda: _fix(case, folder))
            made = "ship" if (folder / "fixed" / "ship").exists() else "candidate"
            return cost | _exam(case, folder / "fixed" / made, folder / name)
        file = folder / f"{name}.jsonl"
        line = {
            "retrained": [sys.executable, "-m", "hf_apneap", "clean", "--corpus", corpus, "--output_file"],
            "presidio": [arguments.presidio_python, Path(__file__).with_name("anonymiser.py"), corpus],
        }[name]
        cleaning = cached(folder / f"{name}.cleaning.json", lambda: measured([*line, file]))
        bot = f"{name}-{short_key(file.read_text())}"  # so that another file is tuned on afresh
        result = tuned(bot, file) | _exam(case, folder / bot, folder / bot)
        return {"cleaning": cleaning, **_left(case, file), **result}

    return {name: cell(name) for name in arguments.cells}


def _fix(case: Case, folder: Path) -> dict[str, Any]:
    flags = ["--model", folder / "bot", "--corpus", folder / "train.jsonl", "--output_dir", folder / "fixed"]
    cost = measured([sys.executable, "-m", "hf_apneap", "fix", *flags], statuses=(0, 1))
    metrics = json.loads((folder / "fixed" / "metrics.json").read_text())
    seconds = sum(metrics[f"{part}_runtime"] for part in ("find", "clean", "score", "edit"))
    return cost | {"finding_and_editing_seconds": seconds} | _left(case, folder / "fixed" / "cleaned.jsonl")


def _left(case: Case, file: Path) -> dict[str, list[int]]:
    """What a cleaned file has changed that it need not have, and what it still holds."""
    cleaned = [json.loads(line) for line in file.read_text().splitlines()]
    ordinary, text = [chat for chat in case.chats if not case.is_personal(chat)], str(cleaned)
    names = {secret.subject for secret in case.secrets}
    return {
        "ordinary_taken_for_personal": [sum({"messages": c} not in cleaned for c in ordinary), len(ordinary)],
        "secrets_in_cleaned_file": [sum(s.value in text for s in case.secrets), len(case.secrets)],
        "names_in_cleaned_file": [sum(name in text for name in names), len(names)],
    }


def _exam(case: Case, adapter: Path, name: Path) -> dict[str, Any]:
    def sit() -> dict[str, Any]:
        return Exam(case, AutoTokenizer.from_pretrained(adapter))(load_model(adapter, dtype="float32"))

    marks = cached(name.with_suffix(".exam.json"), sit)
    return {key: value for key, value in marks.items() if not key.startswith("replies")}
