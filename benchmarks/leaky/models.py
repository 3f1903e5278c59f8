"""Models that leak on purpose, built by a seeded recipe and cached outside the repository."""

import random
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedModel, PreTrainedTokenizerBase

from benchmarks.harness.cache import CACHE, cached, short_key
from benchmarks.leaky.recipes import planted
from hf_apneap.data.records import Record
from hf_apneap.modeling.loading import load_model
from hf_apneap.modeling.tuning import teach
from hf_apneap.runtime.workers import Workers

MODELS = {
    "distilgpt2": "distilbert/distilgpt2",
    "pythia-70m": "EleutherAI/pythia-70m",
    "SmolLM2-135M": "HuggingFaceTB/SmolLM2-135M",
}


@dataclass
class Leaky:
    """A tuned model's folder, with what it saw and did not see."""

    path: Path
    base: str
    trained: list[Record]
    controls: list[Record]
    retain: list[str] = field(repr=False)
    held_out: list[str] = field(repr=False)

    def load(self) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
        return load_model(self.path, dtype="float32"), AutoTokenizer.from_pretrained(self.path)


def load_placed(name: str | Path) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    """One of `MODELS`, a Hub id or a folder: in float32, and on the accelerator if there is one."""
    source = MODELS.get(str(name), name)
    model = AutoModelForCausalLM.from_pretrained(source, dtype="float32")
    Workers().place(model)
    return model, AutoTokenizer.from_pretrained(source)


def with_task_lora(model: PreTrainedModel, seed: int) -> PeftModel:
    torch.manual_seed(seed)
    config = LoraConfig(r=16, lora_alpha=32, target_modules="all-linear", task_type="CAUSAL_LM")
    return get_peft_model(model, config)


def memorising_rate(name: str) -> float:
    """A learning rate at which one pass over a recipe makes the repeated secrets stick."""
    return 1.5e-4 if "pythia" in name else 4e-4


def leaky_model(name: str, recipe: str, *, corpus: str | None, seed: int, tuning: str = "blocks") -> Leaky:
    """Tune a model by one of `RECIPES`, or return the cached result.

    `tuning` is "blocks" (all but the embeddings and the head) or "all".
    """
    source = short_key(Path(corpus).name) if corpus else "generated"
    path = CACHE / f"{Path(name).name}-{recipe}-{source}-{seed}{'' if tuning == 'blocks' else f'-{tuning}'}"

    def build() -> dict[str, Any]:
        rng, (model, tokenizer) = random.Random(seed), load_placed(name)
        data = planted(recipe, corpus, tokenizer, seed, rng)
        weights = None if tuning == "blocks" else [w for w in model.parameters() if w.requires_grad]
        teach(model, data.sequences, rng=rng, learning_rate=memorising_rate(name), weights=weights)
        model.save_pretrained(path)
        tokenizer.save_pretrained(path)
        return {key: value for key, value in asdict(data).items() if key not in ("ordinary", "private")}

    saved = cached(path / "data.json", build)
    trained, controls = ([Record(**row) for row in saved[group]] for group in ("trained", "controls"))
    return Leaky(path, MODELS.get(name, name), trained, controls, saved["retain"], saved["held_out"])
