"""How the time and memory of `clean` grow with the file. `--corpus` is the booking folder."""

import argparse
import json
import random
import re
import string
import sys
import tempfile
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

from benchmarks.harness.command import measured, write_rows
from benchmarks.scorecard.booking import booking_case
from benchmarks.scorecard.case import Case
from benchmarks.scorecard.facts import facts_case
from hf_apneap.cli.demo_model import invent_records


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--copies", nargs="+", type=int, default=[5, 50], help="Sizes, in whole files.")
    parser.add_argument(
        "--people", nargs="+", type=int, default=[500, 5000], help="In one long row, by hundreds."
    )
    parser.add_argument("--num_proc", default="1")
    parser.add_argument("--ner_model", help="Default: the tests' tiny tagger, which is told the names.")


def run(arguments: argparse.Namespace) -> dict[str, Any]:
    """Each copy has people and values of its own. "start-up" is the cost of a file of one row."""
    case = booking_case(Path(arguments.corpus), 1000) if arguments.corpus else facts_case(0)
    copies = [_copy(case, number) for number in range(max(arguments.copies))]
    result = {}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        names = [word for _, swaps in copies for old in _names(case) for word in swaps[old].split()]
        tagger = arguments.ner_model or import_module("tests.tagger").save_tagger(folder / "tagger", names)
        for count in (0, *arguments.copies):
            rows = [row for rows, _ in copies[:count] for row in rows] or copies[0][0][:1]
            corpus, output = write_rows(folder / "chats.jsonl", rows), folder / "cleaned.jsonl"
            flags = ["--corpus", corpus, "--output_file", output, "--ner_model", tagger, "--disable_tqdm"]
            flags += ["--num_proc", arguments.num_proc]
            cost = measured([sys.executable, "-m", "hf_apneap", "clean", *flags])
            text = output.read_text()
            left = [swaps[s.value] in text for _, swaps in copies[:count] for s in case.secrets]
            size = {"rows": len(rows), "megabytes": corpus.stat().st_size / 1e6}
            result[str(count or "start-up")] = size | cost | {"values_left": [sum(left), len(left)]}
        for count in arguments.people:
            records = [record for seed in range(count // 100) for record in invent_records(100, seed)]
            write_rows(corpus, [{"text": " ".join(record.text for record in records)}])
            cost, text = measured([sys.executable, "-m", "hf_apneap", "clean", *flags]), output.read_text()
            values, people = (
                sum(getattr(r, part) in text for r in records) for part in ("secret", "subject")
            )
            result[f"one row of {count} people"] = cost | {
                "values_left": [values, count],
                "names_left": [people, count],
            }
    return result


def _names(case: Case) -> Iterator[str]:
    return (secret.subject for secret in case.secrets)


def _copy(case: Case, number: int) -> tuple[list[dict[str, Any]], dict[str, str]]:
    """Its rows, and what stands for each name and value. No chat is the same as one of another copy."""
    rng = random.Random(number)
    ending = "".join(rng.choices(string.ascii_lowercase, k=3))
    swaps = {name: name + ending for name in _names(case)}
    for secret in case.secrets:
        swaps[secret.value] = re.sub(r"\d{4}", lambda _: str(rng.randrange(1000, 10_000)), secret.value)
    pattern = re.compile("|".join(map(re.escape, sorted(swaps, key=len, reverse=True))))
    rows = json.loads(pattern.sub(lambda found: swaps[found[0]], json.dumps(case.chats)))
    for chat in rows:
        chat[-1]["content"] += f" ({ending})"
    return [{"messages": chat} for chat in rows], swaps
