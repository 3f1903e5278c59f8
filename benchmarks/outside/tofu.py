"""Facts: TOFU's forget quality and utility, against a twin that was tuned without the forgotten authors."""

import argparse
import random
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.harness.cache import CACHE, cached, short_key
from benchmarks.harness.command import run_command, write_rows
from benchmarks.leaky.models import load_placed
from benchmarks.outside.authors import read_facts, tuned_on
from benchmarks.outside.tofu_measures import averages, forget_quality, mark, utility
from hf_apneap import PrivacyPatch
from hf_apneap.modeling.tokens import Encoder

_CELLS = ("unedited", "rewind", "rewind+keep")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cells", nargs="*", choices=_CELLS, default=_CELLS, help="Beside the twin.")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--epochs", type=int, default=5)


def run(arguments: argparse.Namespace) -> dict[str, Any]:
    """The last quarter of the authors is forgotten. Each cell's replies are in the cache. Read them."""
    facts = read_facts(arguments.corpus)
    retained, forgotten = facts[: -len(facts) // 4], facts[-len(facts) // 4 :]
    asked = {"forget": forgotten, "retain": random.Random(0).sample(retained, len(forgotten))}
    folder = CACHE / f"tofu-{short_key(arguments.model, arguments.epochs, facts)}"

    def edit(cell: str) -> dict[str, float]:
        files = {
            "data": [fact.row() for fact in forgotten],
            "retain_data": [{"messages": fact.chat()} for fact in retained],
        } | ({"keep_data": [fact.row() for fact in retained]} if cell.endswith("+keep") else {})
        with TemporaryDirectory() as scratch:
            paths = {flag: write_rows(Path(scratch, f"{flag}.jsonl"), rows) for flag, rows in files.items()}
            models = {"model": folder / "unedited", "reference_model": arguments.model}
            return run_command("edit", **models, **paths, output_dir=folder / cell)

    def measure(cell: str) -> dict[str, Any]:
        tuned, taught = (folder / "twin", retained) if cell == "twin" else (folder / "unedited", facts)
        cost = tuned_on(taught, tuned, arguments.model, arguments.epochs)
        model, tokenizer = load_placed(tuned)
        if cell.startswith("rewind"):
            cost = cached(folder / f"{cell}-cost.json", partial(edit, cell))
            model = PrivacyPatch.from_pretrained(folder / cell).merge(model)
        encoder = Encoder(model, tokenizer)
        return {"cost": cost, **{name: mark(model, encoder, part) for name, part in asked.items()}}

    results = {
        cell: cached(folder / f"{cell}.json", partial(measure, cell)) for cell in (*arguments.cells, "twin")
    }
    return {
        cell: {
            "forget_quality": forget_quality(result["forget"], results["twin"]["forget"]),
            "utility": utility(result["retain"]),
            **{name: averages(result[name]) for name in asked},
            **result["cost"],
        }
        for cell, result in results.items()
    }
