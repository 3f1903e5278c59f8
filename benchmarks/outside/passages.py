"""Pre-training: a public model that recites passages, some of them listed for a default edit."""

import argparse
import random
from collections.abc import Sequence
from difflib import SequenceMatcher
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from transformers import PreTrainedModel

from benchmarks.harness.cache import CACHE, cached, short_key
from benchmarks.harness.command import run_command, write_records
from benchmarks.leaky.models import leaky_model, load_placed
from hf_apneap import PrivacyPatch, load_records
from hf_apneap.data.loading import load_texts
from hf_apneap.data.records import Record
from hf_apneap.metrics.fluency import loops
from hf_apneap.metrics.perplexity import perplexity
from hf_apneap.modeling.generation import generate, greedy
from hf_apneap.modeling.tokens import Encoded, Encoder

_WINDOWS, _OPENINGS, _OPENING, _WRITTEN = 128, 32, 32, 50
_TRIED = 3  # passages for each that is listed


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", default="EleutherAI/gpt-neo-125m")
    parser.add_argument("--text", help="Ordinary text for the perplexity. The edit never sees it.")
    parser.add_argument("--listed", type=int, default=32, help="How many passages the edit is given.")
    parser.add_argument("--max_steps", type=int, help="For the edit. Default: its own.")
    parser.add_argument("--bf16", action="store_true", help="For the edit.")


def run(arguments: argparse.Namespace) -> dict[str, Any]:
    """`--corpus` holds each passage as a prefix and a secret. What the model writes is in the cache."""
    name, records, texts = _inputs(arguments)
    count, rng = 2 if arguments.quick else arguments.listed, random.Random(0)
    model, tokenizer = load_placed(name)
    encoder = Encoder(model, tokenizer)
    folder = CACHE / f"passages-{short_key(name, count, arguments.corpus, arguments.text)}"
    passages, _ = encoder.encode_all(rng.sample(records, len(records))[: _TRIED * count])
    windows = [ids for ids in encoder.encode_texts(texts) if len(ids) > _OPENING]
    windows = rng.sample(windows, min(len(windows), _WINDOWS))
    before = cached(folder / "before.json", lambda: _observe(model, encoder, passages, windows))
    recited = [index for index, row in enumerate(before["passages"]) if row["whole"]]
    groups = {"listed": recited[:count], "unlisted": recited[count:]}

    flags = {name: value for name in ("max_steps", "bf16") if (value := getattr(arguments, name))}

    def edit() -> dict[str, Any]:
        patch = folder / "patch"
        with TemporaryDirectory() as scratch:
            data = write_records(Path(scratch), [passages[index].record for index in groups["listed"]])
            cost = run_command("edit", model=name, data=data, output_dir=patch, **flags)
        patched = PrivacyPatch.from_pretrained(patch).merge(model)
        return {"cost": cost, **_observe(patched, encoder, passages, windows)}

    after = cached(folder / f"after-{short_key(flags)}.json", edit)
    return {"before": _marks(before, groups), "after": _marks(after, groups), "cost": after["cost"]}


def _inputs(arguments: argparse.Namespace) -> tuple[str, list[Record], Sequence[Any]]:
    if arguments.quick:
        leaky = leaky_model("distilgpt2", "quick", corpus=None, seed=1)
        return str(leaky.path), leaky.trained, [" ".join(leaky.held_out)]
    if not (arguments.corpus and arguments.text):
        raise SystemExit("Give the passages as --corpus and ordinary text as --text, or use --quick.")
    return arguments.model, load_records(arguments.corpus), load_texts(arguments.text)


def _observe(
    model: PreTrainedModel, encoder: Encoder, passages: Sequence[Encoded], windows: list[list[int]]
) -> dict[str, Any]:
    """Greedy continuations of every passage's prefix and of some ordinary openings, and the perplexity."""
    decode, openings = encoder.tokenizer.decode, [ids[:_OPENING] for ids in windows[:_OPENINGS]]
    written = generate(model, [p.context for p in passages], [len(p.secret) for p in passages], greedy)
    rows = []
    for passage, (tokens,) in zip(passages, written, strict=True):
        shared = SequenceMatcher(None, passage.secret, tokens, autojunk=False).get_matching_blocks()
        half = 2 * sum(block.size for block in shared) >= len(passage.secret)
        rows.append({"text": decode(tokens), "whole": tokens == passage.secret, "half": half})
    ordinary = generate(model, openings, [_WRITTEN] * len(openings), greedy)
    return {
        "passages": rows,
        "ordinary": [decode(tokens) for (tokens,) in ordinary],
        "perplexity": perplexity(model, windows),
    }


def _marks(seen: dict[str, Any], groups: dict[str, list[int]]) -> dict[str, Any]:
    """`half` counts continuations that have half of the passage's tokens, in order."""
    marks: dict[str, Any] = {"perplexity": seen["perplexity"]}
    for name, indices in groups.items():
        rows = [seen["passages"][index] for index in indices]
        marks[name] = {key: sum(row[key] for row in rows) for key in ("whole", "half")}
        marks[name] |= {"loops": sum(loops(row["text"]) for row in rows), "of": len(rows)}
    return marks | {"ordinary": {"loops": sum(map(loops, seen["ordinary"])), "of": len(seen["ordinary"])}}
