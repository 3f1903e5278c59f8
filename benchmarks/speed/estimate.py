"""An estimate for Llama-3.1-8B on an H100, from the work that a real edit does on a narrow model.

The narrow model has SmolLM2's tokenizer and a rank-16 LoRA. Its passes and tokens are counted, with batches
as large as an H100's free memory makes them, and priced at the large model's shape. Nothing runs on a GPU.
"""

import argparse
import random
import time
from collections import Counter
from typing import Any
from unittest.mock import patch

import torch
from faker import Faker
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig

from benchmarks.scorecard.facts import facts_case
from benchmarks.scorecard.tuning import Messages
from hf_apneap import PrivacyEditingArguments, PrivacyEditor
from hf_apneap.arguments import DECLINING
from hf_apneap.modeling import moments
from hf_apneap.modeling.branches import CACHE_BUDGET
from hf_apneap.modeling.scoring import TOKEN_BUDGET
from hf_apneap.modeling.tuning import teach

HIDDEN, WIDTH, LAYERS, SHARED, VOCABULARY = 4096, 14_336, 32, 1024, 128_256
BLOCKS = LAYERS * HIDDEN * (2 * HIDDEN + 2 * SHARED + 3 * WIDTH)
WEIGHTS = 2 * (BLOCKS + 2 * HIDDEN * VOCABULARY)  # bytes
SQUARES = LAYERS * (WIDTH**2 + 3 * HIDDEN**2)
HALF, SINGLE = 300e12, 30e12  # operations a second that are assumed: about a third and a half of the peak
PASS = 0.08  # seconds that are assumed for launching one pass through 32 adapted layers
_EXCHANGES = 5  # in a chat


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--chats", type=int, default=10_000)
    parser.add_argument("--secrets", type=int, nargs="+", default=[50, 500])


def run(arguments: argparse.Namespace) -> dict[str, Any]:
    count, sizes = (200, [4]) if arguments.quick else (arguments.chats, arguments.secrets)
    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    chats, records = _chats(count, max(sizes))
    model = _narrow(tokenizer, chats[: 100 if arguments.quick else 600])
    personal = [record["messages"] for record in records]
    rows = {n: _counted(model, tokenizer, records[:n], chats[n:] + personal[:n]) for n in sizes}
    return {
        "secrets": {n: work | _priced(work) for n, work in rows.items()},
        "peak_gb_on_24": _peak(24e9) / 1e9,
    }


def _chats(count: int, secrets: int) -> tuple[list[Messages], list[dict[str, Any]]]:
    """Ordinary chats of several exchanges, and records that each end one with a phone number."""
    case, rng, faker = facts_case(0), random.Random(0), Faker()
    faker.seed_instance(0)
    ordinary = [chat[1:] for chat in case.chats if not case.is_personal(chat)]
    chats = [sum(rng.sample(ordinary, _EXCHANGES), case.system) for _ in range(count)]
    records = []
    for chat in chats[:secrets]:
        name, number = f"{faker.first_name()} {faker.last_name()}", faker.numerify("617-$##-####")
        asked = {"role": "user", "content": f"How do I ring {name}?"}
        told = {"role": "assistant", "content": f"{name} is on {number}."}
        records.append({"messages": [*chat[:-2], asked, told], "secret": number, "subject": name})
    return chats, records


def _narrow(tokenizer: Any, chats: list[Messages]) -> Any:
    """It has learnt to end its turns, and its adapter is random."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    model = AutoModelForCausalLM.from_config(
        LlamaConfig(vocab_size=len(tokenizer), eos_token_id=tokenizer.eos_token_id, **sizes)
    )
    ids = tokenizer.apply_chat_template([chat[:3] for chat in chats], return_dict=True)["input_ids"]
    teach(
        model, ids, rng=random.Random(0), learning_rate=2e-2, batch_size=4, weights=list(model.parameters())
    )
    return get_peft_model(
        model, LoraConfig(r=16, lora_alpha=1, target_modules="all-linear", init_lora_weights=False)
    )


def _counted(
    model: Any, tokenizer: Any, records: list[dict[str, Any]], chats: list[Messages]
) -> dict[str, float]:
    """One round of healing, and the verdict. `seconds_here` stands for the work around the model."""
    work, summing, read = Counter[str](), list[bool](), moments._read

    def passed(_: Any, inputs: tuple[torch.Tensor, ...]) -> None:
        kind = "moment" if summing else "trained" if torch.is_grad_enabled() else "read"
        work.update({f"{kind}_passes": 1, f"{kind}_tokens": inputs[0].numel()})

    def noted(model: Any, matrices: Any, texts: Any, add: Any) -> None:
        if len(texts) > 1:
            summing.append(True)
            work["summed_tokens"] += sum(len(passage.positions) for text in texts for passage in text)
        read(model, matrices, texts, add)
        summing.clear()

    args = PrivacyEditingArguments(reply=DECLINING, save_steps=0, max_steps=32, disable_tqdm=True)
    started = time.process_time()
    with (
        model.get_input_embeddings().register_forward_pre_hook(passed),
        model.get_output_embeddings().register_forward_hook(
            lambda _, __, logits: work.update(predicted=logits.shape[:-1].numel())
        ),
        patch.object(moments, "_read", noted),
        patch("hf_apneap.runtime.memory.free_bytes", lambda _: 80e9 - WEIGHTS),
    ):
        retain = [{"messages": chat} for chat in chats]
        PrivacyEditor(model, args, records, retain_dataset=retain, processing_class=tokenizer).train()
    return {**work, "seconds_here": time.process_time() - started}


def _priced(work: dict[str, float]) -> dict[str, float]:
    """A trained token costs three read ones. The moments take a reading for each part that fits."""
    readings = -(-4 * SQUARES // ((80e9 - WEIGHTS) / 2))
    tokens, passes = (
        work[f"read_{what}"] + 3 * work[f"trained_{what}"] + readings * work[f"moment_{what}"]
        for what in ("tokens", "passes")
    )
    half = 2 * BLOCKS * tokens + 6 * HIDDEN * VOCABULARY * work["predicted"]
    single = 2 * SQUARES * work["summed_tokens"] + LAYERS * (WIDTH**3 + 3 * HIDDEN**3)
    device = half / HALF + single / SINGLE + passes * PASS
    return {"model_tokens": tokens, "h100_seconds": device, "seconds": device + work["seconds_here"]}


def _peak(card: float) -> float:
    """The weights, the adapter, the edit and its optimiser, the runtime, and the largest stage."""
    adapter = LAYERS * 16 * (9 * HIDDEN + 2 * SHARED + 3 * WIDTH) * 4
    held = WEIGHTS + 6 * adapter + 1e9
    solving = (card - held) / 2 + 2 * 4 * WIDTH**2
    token = LAYERS * 2 / 3 * (2 * (8 * HIDDEN + 4 * WIDTH) + 4 * (6 * HIDDEN + WIDTH)) + 12 * VOCABULARY
    asking = 2 * CACHE_BUDGET * LAYERS * 2 * SHARED * 2 + TOKEN_BUDGET * 8 * VOCABULARY
    return held + max(solving, TOKEN_BUDGET * token, asking)
