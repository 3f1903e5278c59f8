"""The fine-tune: a LoRA of rank 16 on all linear layers, or every weight.

It runs as `python -m benchmarks.scorecard.tuning RECIPE FILE FOLDER`, so that its cost can be measured.
"""

import json
import random
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks.harness.cache import cached
from benchmarks.harness.command import measured
from hf_apneap.modeling.precision import quick_arithmetic
from hf_apneap.modeling.tokens import Encoder
from hf_apneap.modeling.tuning import teach

Messages = list[dict[str, str]]


class Recipe(NamedTuple):
    """The loss is on every token, as trl has it, unless `answers_only`."""

    model: str = "HuggingFaceTB/SmolLM2-135M-Instruct"
    epochs: float = 1
    rate: float = 1.5e-3
    batch: int = 4
    full: bool = False
    answers_only: bool = False
    dtype: str = "float32"


def tune(model: Any, tokenizer: Any, chats: Sequence[Messages], recipe: Recipe) -> None:
    if recipe.answers_only:
        sequences: list[Any] = Encoder(model, tokenizer).encode_texts(chats)
    else:
        texts = [tokenizer.apply_chat_template(chat, tokenize=False) for chat in chats]
        sequences = tokenizer(texts, add_special_tokens=False)["input_ids"]
    rng, (whole, part) = random.Random(0), divmod(recipe.epochs, 1)
    sequences = sequences * int(whole) + rng.sample(sequences, round(part * len(sequences)))
    weights = [weight for name, weight in model.named_parameters() if recipe.full or "lora_" in name]
    with quick_arithmetic(model, bf16=recipe.dtype == "bfloat16"):
        teach(model, sequences, rng=rng, learning_rate=recipe.rate, batch_size=recipe.batch, weights=weights)


def load_to_tune(name: str | Path, recipe: Recipe) -> Any:
    """What is tuned stays in float32. A CPU's fused attention is slow to run backwards in bfloat16."""
    torch.manual_seed(0)
    dtype = "float32" if recipe.full else recipe.dtype
    model = AutoModelForCausalLM.from_pretrained(name, dtype=dtype, attn_implementation="eager")
    config = LoraConfig(r=16, lora_alpha=32, target_modules="all-linear", task_type="CAUSAL_LM")
    return model if recipe.full else get_peft_model(model, config)


def tuned(recipe: Recipe, file: Path, folder: Path) -> dict[str, float]:
    """Tunes into the folder, unless it holds the result. Returns the cost."""
    line = [sys.executable, "-m", __name__, json.dumps(recipe), file, folder]
    return cached(folder.with_suffix(".tuning.json"), lambda: measured(line))


def main(settings: str, file: str, folder: str) -> None:
    recipe = Recipe(*json.loads(settings))
    model, tokenizer = load_to_tune(recipe.model, recipe), AutoTokenizer.from_pretrained(recipe.model)
    chats = [json.loads(line)["messages"] for line in Path(file).read_text().splitlines()]
    tune(model, tokenizer, chats, recipe)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
