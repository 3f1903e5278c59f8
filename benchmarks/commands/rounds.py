"""Five rounds of ten secrets, each extending the patch before it, against one fresh edit of all fifty."""

import argparse
import time
from typing import Any

from benchmarks.leaky.models import leaky_model
from benchmarks.leaky.split import recited_records
from hf_apneap import PrivacyEditingArguments, PrivacyEditor, PrivacyPatch
from hf_apneap.modeling.tokens import Encoder


def run(arguments: argparse.Namespace) -> list[dict[str, Any]]:
    leaky = leaky_model(
        "distilgpt2", "quick" if arguments.quick else "phones", corpus=arguments.corpus, seed=1
    )
    model, tokenizer = leaky.load()
    encoder = Encoder(model, tokenizer)
    recited = recited_records(model, encoder, leaky.trained[:120])
    size, rounds = (2, 2) if arguments.quick else (10, 5)

    def edit(count: int, earlier: PrivacyPatch | None) -> tuple[PrivacyPatch, dict[str, Any]]:
        editor = PrivacyEditor(
            model, PrivacyEditingArguments(), recited[:count], eval_dataset=leaky.held_out[:24], patch=earlier
        )
        started = time.process_time()
        patch = editor.steer()
        seconds, metrics = time.process_time() - started, editor.evaluate()
        return patch, {
            "extended": earlier is not None,
            "listed": metrics["eval_records"],
            "protected": metrics["eval_protected"],
            "perplexity_increase": metrics["eval_perplexity_increase"],
            "rank": max(len(layer.read) for layer in patch.edits.values()),
            "cpu_seconds": seconds,
        }

    rows, patch = [], None
    for number in range(1, rounds + 1):
        patch, row = edit(number * size, patch)
        rows.append(row)
    return [*rows, edit(rounds * size, None)[1]]
