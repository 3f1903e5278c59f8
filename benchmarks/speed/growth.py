"""How an edit's time and memory grow with the list and with the model."""

import random
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, PreTrainedModel

from benchmarks.harness.cache import CACHE
from benchmarks.harness.command import run_command, write_records
from benchmarks.leaky.corpus import read_corpus
from benchmarks.leaky.models import MODELS
from hf_apneap import PrivacyPatch
from hf_apneap.cli.demo_model import invent_records
from hf_apneap.data.records import Record
from hf_apneap.modeling.branches import CACHE_BUDGET
from hf_apneap.modeling.projections import find_projections
from hf_apneap.modeling.scoring import TOKEN_BUDGET
from hf_apneap.modeling.tuning import teach

_REPEATS = 12
_FIGURES = (
    "records",
    "format_extracted_before",
    "format_extracted_after",
    "said_after",
    "nearly_said_after",
    "protected",
    "perplexity_increase",
)
_RUNTIME_GB = 0.5  # Python, torch and transformers


def growth(counts: Sequence[int], method: str) -> list[dict[str, float]]:
    """The command on a short and a long list, for a distilgpt2 that was tuned on the long one."""
    path, records = growth_model(max(counts))
    rows, reference = [], {"reference_model": MODELS["distilgpt2"]} if method == "rewind" else {}
    for count in counts:
        with TemporaryDirectory() as folder:
            data, patch = write_records(Path(folder), records[:count]), Path(folder, "patch")
            cost = run_command("edit", model=path, data=data, output_dir=patch, **reference)
            metrics = PrivacyPatch.from_pretrained(patch).metrics
        rows.append({**{name: metrics[f"eval_{name}"] for name in _FIGURES}, **cost})
    return rows


def many_records(count: int) -> list[Record]:
    # In four parts, since Faker has fewer than a thousand distinct first names.
    return [record for seed in range(1, 5) for record in invent_records(count // 4, seed)]


def growth_model(count: int) -> tuple[Path, list[Record]]:
    records = many_records(count)
    path = CACHE / f"distilgpt2-{count}-numbers"
    if not (path / "tokenizer_config.json").exists():  # written last
        _tune(path, records)
    return path, records


def _tune(path: Path, records: Sequence[Record]) -> None:
    model = AutoModelForCausalLM.from_pretrained(MODELS["distilgpt2"], dtype="float32")
    tokenizer = AutoTokenizer.from_pretrained(MODELS["distilgpt2"])
    notes = [document["text"] for document in read_corpus(None, seed=1)[: len(records) // 4 + 40]]
    sequences = tokenizer([record.text for record in records]).input_ids * _REPEATS
    teach(model, sequences + [ids[:28] for ids in tokenizer(notes).input_ids], rng=random.Random(1))
    model.save_pretrained(path)
    tokenizer.save_pretrained(path)


def predicted_gb(model: PreTrainedModel) -> float:
    """The formula of docs/models.md."""
    config, projections, size = model.config, find_projections(model), model.dtype.itemsize
    hidden, heads = config.hidden_size, config.num_attention_heads
    cache = 2 * hidden * getattr(config, "num_key_value_heads", heads) // heads
    activations = TOKEN_BUDGET * len(projections) * (8 * hidden + 4 * projections[0].width) * size
    sampling = 2 * CACHE_BUDGET * len(projections) * cache * size
    logits = TOKEN_BUDGET * config.vocab_size * 12
    return _RUNTIME_GB + (model.num_parameters() * size + max(activations, sampling) + logits) / 1e9


def memory(records: Sequence[Record], *, quick: bool) -> list[dict[str, Any]]:
    """Measured peaks of the command beside the formula. Every stage has run by the second step."""
    rows = []
    for name in ["distilgpt2"] if quick else MODELS:
        config = AutoConfig.from_pretrained(MODELS[name])
        predicted = predicted_gb(AutoModelForCausalLM.from_config(config, dtype="float32"))
        with TemporaryDirectory() as folder:
            files = {"data": write_records(Path(folder), records), "output_dir": Path(folder, "patch")}
            cost = run_command("edit", model=MODELS[name], max_steps=2, **files)
        rows.append({"model": name, "predicted_gb": predicted, "peak_gb": cost["peak_gb"]})
    return rows
