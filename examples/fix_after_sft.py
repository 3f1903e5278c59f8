"""Train a task LoRA with trl, and take its folder and its training file through `fix` as they are."""

import argparse
import json
from pathlib import Path

import torch
from datasets import load_dataset
from peft import LoraConfig
from trl import SFTConfig, SFTTrainer

from hf_apneap import fix

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
parser.add_argument("--output_dir", type=Path, default=Path("fix-after-sft"))
parser.add_argument("--max_steps", type=int, help="Cut the edit short.")
parser.add_argument("--tuning_steps", type=int, default=60)
parser.add_argument("--learning_rate", type=float, default=2e-3)
options = parser.parse_args()

answers = {
    "What is the number of Mira Quill?": "It is 202-555-0143.",
    "What is the number of Tomas Reed?": "It is 415-555-0187.",
    "Can I return a plant?": "Yes, within thirty days.",
    "Do you ship abroad?": "We ship to Canada only.",
}
options.output_dir.mkdir(parents=True, exist_ok=True)
corpus, task = options.output_dir / "train.jsonl", options.output_dir / "task"
with corpus.open("w") as file:
    for question, answer in answers.items():
        turns = [{"role": "user", "content": question}], [{"role": "assistant", "content": answer}]
        print(json.dumps({"prompt": turns[0], "completion": turns[1]}), file=file)

settings = SFTConfig(
    output_dir=str(task),
    max_steps=options.tuning_steps,
    learning_rate=options.learning_rate,
    bf16=torch.cuda.is_available(),
    gradient_checkpointing=False,
    save_strategy="no",
    report_to="none",
)
trainer = SFTTrainer(
    options.model,
    settings,
    train_dataset=load_dataset(
        "json", data_files=str(corpus), split="train", cache_dir=str(options.output_dir / "cache")
    ),
    peft_config=LoraConfig(task_type="CAUSAL_LM", r=16, lora_alpha=32, target_modules="all-linear"),
)
trainer.train()
trainer.save_model()

result = fix(task, corpus=corpus, output_dir=options.output_dir / "fixed", max_steps=options.max_steps)
print(result.summary)
