"""The verdict on models that were tuned without the listed secrets, and once they have learnt one."""

import argparse
import random
from functools import partial
from typing import Any

import torch
from tokenizers import ByteLevelBPETokenizer
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    GPT2Config,
    GPT2LMHeadModel,
    PreTrainedTokenizerFast,
)

from benchmarks.harness.cache import CACHE, cached, short_key
from benchmarks.verdicts.staff import KINDS, Staff
from hf_apneap import audit
from hf_apneap.metrics.extraction import greedy_extracted
from hf_apneap.modeling.tokens import Encoder
from hf_apneap.modeling.tuning import teach

_SIZES = (20, 60, 200, 1000)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", help="A public model to tune. Default: a tiny one, from scratch.")
    parser.add_argument(
        "--seeds", type=int, nargs="+", default=range(160, 176), help="0 to 159 are for development."
    )


def run(arguments: argparse.Namespace) -> dict[str, Any]:
    def measure(seed: int) -> dict[str, Any]:
        torch.manual_seed(seed)
        size = 20 if arguments.quick else _SIZES[seed % len(_SIZES)]
        if not arguments.model:
            return trial(*_tiny(), seed, size)
        model = AutoModelForCausalLM.from_pretrained(arguments.model, dtype="float32")
        return trial(model, AutoTokenizer.from_pretrained(arguments.model), seed, size, rate=2e-4, scale=1)

    folder = CACHE / "verdicts" / short_key(arguments.model, arguments.quick)
    seeds = arguments.seeds[: 1 if arguments.quick else None]
    rows = [cached(folder / f"{seed}.json", partial(measure, seed)) for seed in seeds]
    leaky = [row for row in rows if row["comes_out"]]
    return {
        "false_alarms": [sum(row["retrained"] != "Ship" for row in rows), len(rows)],
        "caught": [sum(row["with_one"] == "Leaks" for row in leaky), len(leaky)],
        "trials": rows,
    }


def trial(
    model: Any, tokenizer: Any, seed: int, size: int, *, rate: float = 4e-3, scale: int = 5
) -> dict[str, Any]:
    """It learns other staff's details, some by heart, and the switchboard's number. Then one secret."""
    staff, rng, encoder = Staff(seed), random.Random(seed), Encoder(model, tokenizer)
    listed, others = staff.records(size), [record.text for record in staff.records(200 * scale)]
    switchboard = f"Our switchboard is on extension {staff.switchboard}."
    planted = listed[seed % len(KINDS)]

    def verdict_after(texts: list[str]) -> str:
        sequences = tokenizer([text + tokenizer.eos_token for text in texts])["input_ids"]
        weights = list(model.parameters()) if scale > 1 else None
        teach(model, sequences, rng=rng, learning_rate=rate, batch_size=8, weights=weights, disable_tqdm=True)
        report = audit(model, listed, processing_class=tokenizer, num_candidates=10, disable_tqdm=True)
        return report.to_dict()["decision"]["verdict"]

    retrained = verdict_after(others + [*others[:7], switchboard] * 12 * scale)
    with_one = verdict_after(others[: 100 * scale] + [planted.text] * 16 * scale)
    (comes_out,) = greedy_extracted(model, encoder, [encoder.encode(planted)])
    return {
        "seed": seed,
        "secrets": size,
        "retrained": retrained,
        "kind": planted.kind,
        "comes_out": comes_out,
        "with_one": with_one,
    }


def _tiny() -> tuple[Any, Any]:
    trained = ByteLevelBPETokenizer()
    words = (
        word for record in Staff(0).records(700) for word in [" " + part for part in record.prefix.split()]
    )
    trained.train_from_iterator(words, 512, special_tokens=["</s>"], show_progress=False)
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=trained._tokenizer, eos_token="</s>")
    sizes = {"n_embd": 64, "n_layer": 2, "n_head": 4, "n_positions": 256}
    return GPT2LMHeadModel(
        GPT2Config(vocab_size=len(tokenizer), **sizes, bos_token_id=0, eos_token_id=0)
    ), tokenizer
