"""How much of a small fine-tune survives a merge in bfloat16: by PEFT's rounding, and by ours."""

import argparse
import copy
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks.scorecard.facts import facts_case
from benchmarks.scorecard.tuning import Recipe, tune
from hf_apneap.modeling.scoring import token_log_probs
from hf_apneap.modeling.weights import own_modules, task_delta
from hf_apneap.patch.merge import merge_adapters


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="Saved in bfloat16.")
    parser.add_argument("--rate", type=float, default=1e-5)


def run(arguments: argparse.Namespace) -> dict[str, Any]:
    """All are scored in float32, so that only the weights' rounding shows."""
    torch.manual_seed(0)
    base = AutoModelForCausalLM.from_pretrained(arguments.model, dtype="float32")
    tokenizer, chats = AutoTokenizer.from_pretrained(arguments.model), facts_case(0).chats
    tuned = get_peft_model(copy.deepcopy(base), LoraConfig(r=16, lora_alpha=32, target_modules="all-linear"))
    tune(tuned, tokenizer, chats[: 8 if arguments.quick else 64], Recipe(rate=arguments.rate))
    unseen = tokenizer.apply_chat_template(chats[-24:], return_dict=True)["input_ids"]
    deltas = {
        n: d for n, m in own_modules(tuned.get_base_model()).items() if (d := task_delta(m)) is not None
    }
    size = sum(float(delta.square().sum()) for delta in deltas.values())

    def loss(model: Any) -> float:
        return -float(torch.cat(token_log_probs(model.eval(), unseen)).mean())

    def halved() -> Any:
        model = copy.deepcopy(tuned)
        for name, weight in model.named_parameters():
            weight.data = weight.data if "lora_" in name else weight.data.bfloat16()
        return model

    before, after = loss(base), loss(tuned)
    result: dict[str, Any] = {
        "change_rms": (size / sum(delta.numel() for delta in deltas.values())) ** 0.5,
        "loss": [before, after],
    }
    for name, merged in (("peft", halved().merge_and_unload()), ("ours", merge_adapters(halved()))):
        ours, theirs = merged.float().state_dict(), base.state_dict()
        along = sum(
            float(((ours[f"{n}.weight"] - theirs[f"{n}.weight"]) * d).sum()) for n, d in deltas.items()
        )
        result[name] = {"change_kept": along / size, "gain_kept": (before - loss(merged)) / (before - after)}
    return result
