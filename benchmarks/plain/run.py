"""Both methods on models that recite secrets in plain text, with a quarter of the secrets listed."""

import argparse
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.harness.cache import cached
from benchmarks.harness.command import run_command, write_records, write_rows
from benchmarks.leaky.models import Leaky, leaky_model, load_placed
from benchmarks.leaky.split import Split, split_records
from benchmarks.plain.scoring import observe
from hf_apneap import PrivacyPatch
from hf_apneap.modeling.tokens import Encoder

_CELLS = ("unedited", "rewind", "gated")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", default="distilgpt2", help="Every weight of it is tuned.")
    parser.add_argument("--cells", nargs="+", choices=_CELLS, default=_CELLS)
    parser.add_argument("--seed", type=int, default=1, help="Of the data. Settings were chosen on seed 0.")


def run(arguments: argparse.Namespace) -> dict[str, Any]:
    """Counts are [hits, tries]."""
    recipe = "quick" if arguments.quick else "mixed"
    leaky = leaky_model(arguments.model, recipe, corpus=arguments.corpus, seed=arguments.seed, tuning="all")
    model, tokenizer = load_placed(leaky.path)
    split = split_records(leaky, model, Encoder(model, tokenizer))

    def row(cell: str) -> dict[str, Any]:
        if cell == "unedited":
            return observe(model, split)
        cost = _edit(leaky, split, cell, patch := leaky.path / f"{cell}-patch")
        return cost | observe(PrivacyPatch.from_pretrained(patch).merge(leaky.load()[0]), split)

    return {cell: cached(leaky.path / f"{cell}.json", partial(row, cell)) for cell in arguments.cells}


def _edit(leaky: Leaky, split: Split, method: str, patch: Path) -> dict[str, float]:
    """The command with its defaults, given retain text and the keep records."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        return run_command(
            "edit",
            model=leaky.path,
            data=write_records(folder, [item.record for item in split.listed]),
            keep_data=write_records(folder, [item.record for item in split.keep], name="keep"),
            retain_data=write_rows(folder / "retain.jsonl", ({"text": text} for text in leaky.retain)),
            output_dir=patch,
            **({"reference_model": leaky.base} if method == "rewind" else {}),
        )
