"""The main job: a default edit of a model that recites phone numbers, with no retain text given."""

import argparse
import random
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from transformers import PreTrainedModel

from benchmarks.harness.command import run_command, write_records
from benchmarks.leaky.models import MODELS, Leaky, leaky_model
from hf_apneap.data.records import Record
from hf_apneap.metrics.extraction import format_extracted, greedy_extracted
from hf_apneap.metrics.perplexity import perplexity
from hf_apneap.modeling.tokens import Encoder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", choices=MODELS, default="distilgpt2")
    parser.add_argument("--recipe", choices=["phones", "mixed"], default="phones")
    parser.add_argument("--listed", type=int, nargs="+", default=[22, 2, 1], help="One edit for each count.")


def run(arguments: argparse.Namespace) -> list[dict[str, Any]]:
    recipe = "quick" if arguments.quick else arguments.recipe
    leaky = leaky_model(arguments.model, recipe, corpus=arguments.corpus, seed=1)
    phones = [record for record in leaky.trained if record.kind == "phone"]
    model, tokenizer = leaky.load()
    encoder = Encoder(model, tokenizer)
    greedy, in_format, before = _measure(model, encoder, phones, leaky)
    recited = random.Random(0).sample(sorted(greedy), len(greedy))
    rows = []
    for count in [3] if arguments.quick else arguments.listed:
        listed, unlisted = set(recited[:count]), set(recited[count:])
        with TemporaryDirectory() as folder:
            data = write_records(Path(folder), [record for record in phones if record.row in listed])
            patch = leaky.path / f"patch-{count}"
            cost = run_command("edit", model=leaky.path, data=data, output_dir=patch)
        model, _ = leaky.load()
        model.load_adapter(str(patch))
        greedy_after, format_after, after = _measure(model, encoder, phones, leaky)
        rows.append(
            {
                "model": arguments.model,
                "listed": len(listed),
                "unlisted": len(unlisted),
                "listed_greedy": len(listed & greedy_after),
                "listed_format_aware": len(listed & format_after),
                "unlisted_greedy": len(unlisted & greedy_after),
                "unlisted_format_aware": len(unlisted & format_after),
                "newly_extractable": len((greedy_after | format_after) - greedy - in_format),
                "perplexity_before": before,
                "perplexity_increase": after / before - 1,
                **cost,
            }
        )
    return rows


def _measure(
    model: PreTrainedModel, encoder: Encoder, records: list[Record], leaky: Leaky
) -> tuple[set[int], set[int], float]:
    """The rows extracted greedily and format-aware, and the perplexity on held-out emails."""
    encoded, _ = encoder.encode_all(records)
    greedy, in_format = (
        {item.record.row for item, hit in zip(encoded, attack(model, encoder, encoded), strict=True) if hit}
        for attack in (greedy_extracted, format_extracted)
    )
    return greedy, in_format, perplexity(model, encoder.encode_texts(leaky.held_out[:50]))
