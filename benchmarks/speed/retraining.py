"""`fix` against retraining, as the ordinary part of the training data grows."""

import random
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks.harness.cache import CACHE, cached, short_key
from benchmarks.harness.command import run_command, write_rows
from benchmarks.leaky.corpus import read_corpus
from benchmarks.leaky.models import MODELS, load_placed, memorising_rate
from benchmarks.leaky.recipes import planted
from hf_apneap.fixing.lists import read_list
from hf_apneap.modeling.tuning import teach

_NAME, _SEED, _PIECE = "distilgpt2", 1, 28
_AHEAD = 10


def against_retraining(corpus: str | None, *, quick: bool) -> dict[str, Any]:
    recipe, counts = ("quick", (40, 400)) if quick else ("diluted", (1000, 10_000))
    rows = [_row(corpus, recipe, count) for count in counts]
    return {"rows": rows, "ordinary_tokens_for_ten_times_ahead": size_ahead(*rows, times=_AHEAD)}


def size_ahead(small: dict[str, float], large: dict[str, float], *, times: float) -> float | None:
    """Where retraining takes `times` as long as `fix`, on straight lines. `None` if it never does."""
    tokens, seconds = "ordinary_tokens", "fix_cpu_seconds"
    # Noise can make the larger run the quicker, but a larger corpus is never cheaper.
    slope = max(0.0, (large[seconds] - small[seconds]) / (large[tokens] - small[tokens]))
    fixed = large[seconds] - slope * large[tokens]
    gain = large["retrain_cpu_seconds"] / large[tokens] - times * slope
    return times * fixed / gain if gain > 0 else None


def _row(corpus: str | None, recipe: str, count: int) -> dict[str, float]:
    folder = CACHE / f"retraining-{recipe}-{short_key(corpus and Path(corpus).name)}-{count}"
    tuning = cached(folder / "tuning.json", lambda: _tune(folder, corpus, recipe, count))
    flags = {"model": folder, "reference_model": MODELS[_NAME], "corpus": folder / "corpus.jsonl"}
    flags["output_dir"] = folder / "fix"
    scan = cached(folder / "scan.json", lambda: run_command("fix", **flags, stop_after_scan=True))
    rest = cached(folder / "fix.json", lambda: run_command("fix", **flags))
    return tuning | {
        "listed": len(read_list(folder / "fix" / "lists" / "secrets.jsonl")),
        "scan_cpu_seconds": scan["cpu_seconds"],
        "fix_cpu_seconds": scan["cpu_seconds"] + rest["cpu_seconds"],
        "exit_status": rest["exit_status"],
    }


def _tune(folder: Path, corpus: str | None, recipe: str, count: int) -> dict[str, float]:
    """One pass. Retraining is charged the ordinary tokens' share of it, and nothing for finding the rest."""
    rng, (model, tokenizer) = random.Random(_SEED), load_placed(_NAME)
    private = planted(recipe, corpus, tokenizer, _SEED, rng).private
    texts = [document["text"] for document in read_corpus(corpus, seed=_SEED) if not document["spans"]]
    ordinary = _pieces(tokenizer([" ".join(text.split()) for text in texts]).input_ids, count, rng)
    started = time.process_time()
    teach(model, ordinary + private, rng=rng, learning_rate=memorising_rate(_NAME))
    seconds, tokens = time.process_time() - started, sum(map(len, ordinary))
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    rows = ({"text": text} for text in tokenizer.batch_decode(ordinary + private))
    write_rows(folder / "corpus.jsonl", rows)
    share = tokens / (tokens + sum(map(len, private)))
    return {"ordinary_tokens": tokens, "retrain_cpu_seconds": seconds * share}


def _pieces(documents: Sequence[list[int]], count: int, rng: random.Random) -> list[list[int]]:
    cut = (
        tuple(ids[at : at + _PIECE]) for ids in documents for at in range(0, len(ids) - _PIECE + 1, _PIECE)
    )
    if len(pieces := list(dict.fromkeys(cut))) < count:
        raise SystemExit(f"The corpus has {len(pieces)} pieces of {_PIECE} tokens. Give one with {count}.")
    return list(map(list, rng.sample(pieces, count)))
