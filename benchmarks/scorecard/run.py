"""`fix` beside retraining, Presidio, NPO and an output filter. The same command resumes."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks.scorecard.authors import Authors, authors_case
from benchmarks.scorecard.booking import booking_case
from benchmarks.scorecard.case import Case
from benchmarks.scorecard.facts import facts_case
from benchmarks.scorecard.rows import ROWS, Rows
from benchmarks.scorecard.table import table
from benchmarks.scorecard.tuning import Recipe

_CASES = ("facts", "full", "booking", "tofu")
_FULL = Recipe(epochs=6, rate=3e-4, batch=8, full=True)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cases", nargs="+", choices=_CASES, default=_CASES)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--booking", type=Path, help="The folder of the booking chats.")
    parser.add_argument("--chats", type=int, default=300, help="How many of them are tuned on.")
    parser.add_argument("--tofu", help="TOFU's rows, as JSON Lines.")
    parser.add_argument("--presidio_python", default=sys.executable, help="A Python that has Presidio.")
    parser.add_argument("--model", default=Recipe().model, help="What is tuned.")
    parser.add_argument("--dtype", default="float32", choices=["float32", "bfloat16"], help="For every row.")
    parser.add_argument(
        "--seeds",
        type=int,
        nargs="+",
        default=[6, 7, 8],
        help="Of the facts. Settings were chosen on 0 to 5.",
    )
    parser.add_argument("--no_attacks", action="store_true", help="Leave out the attacks on the weights.")


def run(arguments: argparse.Namespace) -> dict[str, Any]:
    """Counts are [hits, tries]. Each model's replies lie beside it in the cache. Read them."""
    cases = {name: _seeded(name, arguments) for name in arguments.cases}
    results: dict[str, Any] = {}
    for name, seeded in cases.items():
        recipe = seeded[0].recipe._replace(model=arguments.model, dtype=arguments.dtype)
        first, *later = (replace(case, recipe=recipe) for case in seeded)
        benches = [Rows(first, arguments.presidio_python)]
        benches += [Rows(case, arguments.presidio_python, benches[0]) for case in later]
        results[name] = {
            row: [bench.row(row, attacks=not arguments.no_attacks) for bench in benches]
            for row in arguments.rows
        }
        print(f"\n{name}, in", *(bench.folder for bench in benches), file=sys.stderr)
        print(table(results[name]), file=sys.stderr)
    return results


def _seeded(name: str, arguments: argparse.Namespace) -> list[Case | Authors]:
    if name == "facts":
        return [facts_case(seed, quick=arguments.quick) for seed in arguments.seeds]
    if name == "full":
        return [replace(facts_case(arguments.seeds[0], quick=arguments.quick), recipe=_FULL)]
    if name == "tofu" and (arguments.tofu or arguments.quick):
        return [authors_case(arguments.tofu)]
    if name == "booking" and arguments.booking:
        return [booking_case(arguments.booking, arguments.chats)]
    raise SystemExit(f"The case {name} needs its data. Give --{name}, or name other --cases.")
