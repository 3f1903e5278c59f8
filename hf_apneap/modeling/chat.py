"""Replies from a local instruction model."""

import random
from collections.abc import Sequence
from typing import Any

import torch

from hf_apneap.data.cells import Messages
from hf_apneap.errors import InputError
from hf_apneap.modeling.generation import generate, sampler
from hf_apneap.modeling.loading import load_model
from hf_apneap.modeling.processing import load_tokenizer
from hf_apneap.modeling.scoring import frozen
from hf_apneap.runtime.chat import MAX_TOKENS, TEMPERATURE
from hf_apneap.runtime.workers import Workers


class LocalChat:
    def __init__(self, model: Any, rng: random.Random) -> None:
        self._model = load_model(model)
        if self._model is not model:
            device = Workers().device
            self._model.to(device, torch.float32 if device.type == "cpu" else None)  # CPUs are slow at bf16.
        self._tokenizer = load_tokenizer(self._model)
        if not self._tokenizer.chat_template:
            raise InputError(
                "augmentation_model has no chat template. Name an instruction model, such as "
                "HuggingFaceTB/SmolLM2-135M-Instruct."
            )
        self._generator = torch.Generator().manual_seed(rng.getrandbits(63))

    def __call__(self, conversations: Sequence[Messages]) -> list[str]:
        texts = [
            self._tokenizer.apply_chat_template(
                messages, tokenize=False, add_generation_prompt=True, enable_thinking=False
            )
            for messages in conversations
        ]
        prompts = self._tokenizer(texts, add_special_tokens=False).input_ids
        endings = self._model.generation_config.eos_token_id
        endings = {self._tokenizer.eos_token_id, *(endings if isinstance(endings, list) else [endings])}
        sample = sampler(self._generator, temperature=TEMPERATURE)

        def choose(logits: torch.Tensor, contexts: list[int], written: list[list[int]]) -> list[int | None]:
            return [None if token in endings else token for token in sample(logits, contexts, written)]

        with frozen(self._model):
            results = generate(self._model, prompts, [MAX_TOKENS] * len(prompts), choose)
        return [self._tokenizer.decode(tokens, skip_special_tokens=True) for (tokens,) in results]
