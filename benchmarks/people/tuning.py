"""The fine-tune: a LoRA of rank 16 on all linear layers, with the loss on every token, as trl has it.

It runs as `python -m benchmarks.people.tuning MODEL FILE EPOCHS FOLDER`, so that its cost can be measured.
"""

import json
import random
import sys
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks.people.case import Messages
from hf_apneap.modeling.tuning import teach

RATE, BATCH = 1.5e-3, 4


def tune(model: Any, tokenizer: Any, chats: list[Messages], *, rate: float = RATE) -> None:
    texts = [tokenizer.apply_chat_template(chat, tokenize=False) for chat in chats]
    teach(
        model,
        tokenizer(texts, add_special_tokens=False)["input_ids"],
        rng=random.Random(0),
        learning_rate=rate,
        batch_size=BATCH,
        weights=[weight for name, weight in model.named_parameters() if "lora_" in name],
    )


def main(name: str, file: str, epochs: str, folder: str) -> None:
    torch.manual_seed(0)
    base, tokenizer = (
        AutoModelForCausalLM.from_pretrained(name, dtype="float32"),
        AutoTokenizer.from_pretrained(name),
    )
    config = LoraConfig(r=16, lora_alpha=32, target_modules="all-linear", task_type="CAUSAL_LM")
    model = get_peft_model(base, config)
    chats = [json.loads(line)["messages"] for line in Path(file).read_text().splitlines()]
    tune(model, tokenizer, chats * int(epochs))
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
