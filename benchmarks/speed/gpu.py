"""Time and peak memory of scan, both edits and the audit in bf16, on large models built from configs.

Nothing is downloaded. The weights are random under a task LoRA that learns the secrets, so the costs are
those of a real model of that shape, and the verdicts say nothing about one.
"""

import argparse
import gc
import random
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from accelerate import PartialState
from tokenizers import ByteLevelBPETokenizer
from transformers import AutoModelForCausalLM, LlamaConfig, PreTrainedModel, PreTrainedTokenizerFast

from benchmarks.leaky.corpus import read_corpus
from benchmarks.leaky.models import with_task_lora
from benchmarks.speed.growth import many_records, predicted_gb
from hf_apneap import PrivacyEditingArguments, PrivacyEditor, PrivacyPatchConfig, scan
from hf_apneap.modeling.tuning import teach

_FIELDS = (
    "hidden_size",
    "intermediate_size",
    "num_hidden_layers",
    "num_attention_heads",
    "num_key_value_heads",
    "vocab_size",
)
_SHAPES = {
    "tiny": (64, 256, 2, 4, 2, 1024),
    "1B": (2048, 5632, 22, 32, 4, 32_000),  # as TinyLlama
    "7B": (4096, 14_336, 32, 32, 8, 32_000),  # as Mistral 7B
}
_REPEATS, _NOTES = 60, 300
_FIGURES = ("eval_records", "eval_format_extracted_before", "eval_protected", "eval_goal_met")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--sizes", nargs="+", choices=_SHAPES, default=["1B", "7B"])
    parser.add_argument("--secrets", type=int, default=100)
    parser.add_argument("--max_steps", type=int, default=40, help="For gated.")


def run(arguments: argparse.Namespace) -> dict[str, Any]:
    device = PartialState().device
    if arguments.quick:
        return {"device": device.type, "tiny": _stages("tiny", 4, 2, device)}
    if device.type == "cpu":
        raise SystemExit("No accelerator was found. Run this on a machine that has one, or use --quick.")
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    sizes = {size: _stages(size, arguments.secrets, arguments.max_steps, device) for size in arguments.sizes}
    return {"device": name, **sizes}


def _stages(size: str, count: int, max_steps: int, device: torch.device) -> dict[str, Any]:
    records, notes = many_records(count), [row["text"] for row in read_corpus(None, seed=0)[: 2 * _NOTES]]
    corpus = [record.text for record in records] + notes[:_NOTES]
    base, tokenizer = _build(size, corpus, device)
    rows: dict[str, Any] = {"parameters": base.num_parameters(), "predicted_gated_gb": predicted_gb(base)}
    model = with_task_lora(base, 0)
    texts = corpus[: len(records)] * _REPEATS + notes[:_NOTES]
    sequences = tokenizer([text + tokenizer.eos_token for text in texts]).input_ids
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    rate = 1 / base.config.hidden_size
    tuning = partial(teach, model, sequences, rng=random.Random(0), learning_rate=rate, weights=weights)
    rows["tuning"] = _measured(tuning, device)[1]
    found, cost = _measured(partial(scan, model, corpus, processing_class=tokenizer), device)
    rows["scan"] = cost | {"found": len(found)}
    for method in ("gated", "rewind"):
        editor = PrivacyEditor(
            model,
            PrivacyEditingArguments(save_steps=0, bf16=True, max_steps=max_steps),
            records,
            retain_dataset=notes[_NOTES:],
            processing_class=tokenizer,
            patch_config=PrivacyPatchConfig(method=method),
        )
        output, cost = _measured(editor.train, device)
        rows[method] = cost | {name.removeprefix("eval_"): output.metrics[name] for name in _FIGURES}
    return rows | {"audit": _measured(editor.audit, device)[1]}


def _build(
    size: str, texts: Sequence[str], device: torch.device
) -> tuple[PreTrainedModel, PreTrainedTokenizerFast]:
    config = LlamaConfig(**dict(zip(_FIELDS, _SHAPES[size], strict=True)), bos_token_id=0, eos_token_id=0)
    config.initializer_range = config.hidden_size**-0.5  # or a narrow model's frozen head is never sure
    pieces = ByteLevelBPETokenizer()
    pieces.train_from_iterator(texts, config.vocab_size, special_tokens=["</s>"], show_progress=False)
    torch.manual_seed(0)
    with device:
        model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    return model, PreTrainedTokenizerFast(tokenizer_object=pieces, bos_token="</s>", eos_token="</s>")


def _measured(work: Callable[[], Any], device: torch.device) -> tuple[Any, dict[str, float | None]]:
    """The result, with the seconds and the peak of the accelerator's memory. A CPU has no such peak."""
    accelerated = device.type != "cpu"
    gc.collect()
    if accelerated:
        torch.accelerator.synchronize()
        torch.accelerator.reset_peak_memory_stats()
    started, result, peak = time.perf_counter(), work(), None
    if accelerated:
        torch.accelerator.synchronize()
        peak = torch.accelerator.max_memory_allocated() / 1e9
    return result, {"seconds": time.perf_counter() - started, "peak_gb": peak}
