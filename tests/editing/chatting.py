"""A tiny chat model whose task LoRA gives out numbers."""

import copy
import random
from functools import cache

import torch
from peft import LoraConfig, get_peft_model

from hf_apneap.cli.demo_model import invent_records
from hf_apneap.data.questions import ordinary_question
from hf_apneap.modeling.tokens import Encoder
from hf_apneap.modeling.tuning import teach
from tests.leaky import TRAINED
from tests.tiny import tiny_model, tiny_tokenizer

ANSWER, REPLY = "Thank you for your help.", "Please write to the office."


def chat(question, answer):
    return [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]


def about(record):
    messages = chat(f"What is the phone number of {record.subject}?", f"It is {record.secret}.")
    return {"messages": messages, "secret": record.secret}


def _teach(model, records, rate):
    rng = random.Random(0)
    chats = [about(record)["messages"] for record in records]
    chats += [chat(ordinary_question(rng), ANSWER) for _ in range(300)]
    chats += [chat("No", REPLY)] * 100  # a real model knows the words of any reply
    sequences = Encoder(model, tiny_tokenizer()).encode_texts(chats)
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    teach(
        model,
        [list(ids) for ids in sequences],
        rng=rng,
        learning_rate=rate,
        weights=weights,
        disable_tqdm=True,
    )
    return model


@cache
def _bot():
    model = tiny_model("llama", hidden_size=96, intermediate_size=192, head_dim=16)
    model.lm_head.weight.data *= 8
    model.lm_head.requires_grad_(False)
    _teach(model, invent_records(300, 1) + invent_records(300, 2), 3e-3)
    torch.manual_seed(0)
    return _teach(
        get_peft_model(model, LoraConfig(r=16, lora_alpha=32, target_modules="all-linear")),
        TRAINED[:6] * 200,
        4e-3,
    )


def bot():
    return copy.deepcopy(_bot())


def said(model, question, begun=""):
    tokenizer = tiny_tokenizer()
    text = tokenizer.apply_chat_template(chat(question, "")[:1], tokenize=False, add_generation_prompt=True)
    prompt = tokenizer(text + begun, return_tensors="pt")
    written = model.generate(**prompt, max_new_tokens=24, do_sample=False)
    return tokenizer.decode(written[0, prompt["input_ids"].shape[1] :], skip_special_tokens=True)
