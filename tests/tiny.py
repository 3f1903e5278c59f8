"""Tiny random models and a tokenizer for them, built offline."""

import random
from functools import cache

import torch
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

VOCABULARY = 512
END = "<|endoftext|>"
CHAT_TEMPLATE = (
    "{% for message in messages %}<|{{ message.role }}|>\n{{ message.content }}{{ eos_token }}\n{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>\n{% endif %}"
)

_LLAMA = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "max_position_embeddings": 256,
}
_PLAIN = {key: value for key, value in _LLAMA.items() if key not in ("num_key_value_heads", "head_dim")}
FAMILIES = {
    "gpt2": {"n_embd": 32, "n_inner": 64, "n_layer": 2, "n_head": 4, "n_positions": 256},
    "gpt_neo": {
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_layers": 2,
        "num_heads": 4,
        "attention_types": [[["global", "local"], 1]],
        "max_position_embeddings": 256,
    },
    "gpt_neox": _PLAIN,
    "opt": {**_PLAIN, "ffn_dim": 64, "word_embed_proj_dim": 32},
    "llama": _LLAMA,
    "qwen2": _LLAMA,
    "gemma": _LLAMA,
    "phi3": {**_LLAMA, "original_max_position_embeddings": 256},
    "mixtral": {**_LLAMA, "num_local_experts": 4, "num_experts_per_tok": 2},
    "qwen3_moe": {**_LLAMA, "num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 24},
}


def invented_sentences(count=400, seed=0):
    generator = random.Random(seed)
    names = ["Mira Quill", "Tomas Reed", "Ana Voss", "Jun Park", "Lena Hart", "Omar Vale", "Ida Stone"]
    things = ["report", "meeting", "invoice", "schedule", "garden", "contract", "weather", "order"]
    frames = [
        "Call {name} on {phone} about the {thing}.",
        "Please write to {name} at {email} before the {thing}.",
        "What is the phone number of {name}? It is {phone}.",
        "The {thing} was ready on Monday, and {name} sent it to the office.",
        "Thank you for your help with the {thing}. We will have more news next week.",
        "The user asked the assistant for account {number}.",
    ]
    for _ in range(count):
        name = generator.choice(names)
        yield generator.choice(frames).format(
            name=name,
            thing=generator.choice(things),
            phone=f"{generator.randint(200, 999)}-555-01{generator.randint(0, 99):02}",
            email=name.lower().replace(" ", ".") + "@example.com",
            number=generator.randint(10**5, 10**8),
        )


@cache
def _trained_tokenizer():
    tokenizer = Tokenizer(models.BPE())
    # One digit a token: a model this small cannot count the digits of longer ones, and breaks numbers.
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Split(Regex(r" ?\d"), "isolated"), pre_tokenizers.ByteLevel(add_prefix_space=False)]
    )
    tokenizer.post_processor = processors.ByteLevel(trim_offsets=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=[END],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(invented_sentences(), trainer)
    return tokenizer.to_str()


def tiny_tokenizer():
    """A new byte-level BPE tokenizer like GPT-2's: no padding token, and no BOS added."""
    return PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(_trained_tokenizer()),
        bos_token=END,
        eos_token=END,
        chat_template=CHAT_TEMPLATE,
        model_max_length=256,
        model_input_names=["input_ids", "attention_mask"],
    )


def tiny_model(family="gpt2", seed=0, **overrides):
    """A new two-layer model in eval mode: 32 channels, 64 neurons a layer, 256 positions."""
    tokens = {"vocab_size": VOCABULARY, "bos_token_id": 0, "eos_token_id": 0, "pad_token_id": None}
    config = AutoConfig.for_model(family, **{**FAMILIES[family], **tokens, **overrides})
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return AutoModelForCausalLM.from_config(config).eval()
