"""A base model as GGUF, and llama-server to run it. llama.cpp's own converter is not packaged with it."""

import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from urllib.error import URLError
from urllib.request import urlopen

import gguf
import torch

from hf_apneap.patch.llama_cpp import ARCHITECTURES

LLAMA_SERVER = os.environ.get("LLAMA_SERVER") or shutil.which("llama-server")


def _llama_cpp_layout(model, architecture):
    config = model.config
    for name, weight in model.state_dict().items():
        if architecture == "gpt2" and ".c_" in name and weight.ndim == 2:
            weight = weight.T
        if architecture == "llama" and name.endswith(("q_proj.weight", "k_proj.weight")):
            weight = weight.unflatten(0, (-1, 2, config.head_dim // 2)).transpose(1, 2).flatten(0, 2)
        if architecture == "gptneox" and "query_key_value" in name:
            weight = weight.unflatten(0, (config.num_attention_heads, 3, -1)).transpose(0, 1).flatten(0, 2)
        if architecture == "gemma" and name.endswith("norm.weight"):
            weight = weight + 1
        if name.endswith("experts.gate_up_proj"):
            for part, half in zip(("gate", "up"), weight.chunk(2, dim=1), strict=True):
                yield name.replace("gate_up", part) + ".weight", half
        elif not (name == "lm_head.weight" and config.tie_word_embeddings):
            yield name + ".weight" * name.endswith("experts.down_proj"), weight


def write_base(model, tokenizer, path, splitting="gpt-2"):
    config, architecture = model.config, ARCHITECTURES[model.config.model_type]
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(getattr(config, "n_inner", None) or config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(getattr(config, "num_key_value_heads", config.num_attention_heads))
    writer.add_layer_norm_eps(1e-5)
    writer.add_layer_norm_rms_eps(getattr(config, "rms_norm_eps", 1e-5))
    if rope := getattr(config, "rope_parameters", None):
        head = config.hidden_size // config.num_attention_heads
        writer.add_rope_freq_base(rope["rope_theta"])
        writer.add_rope_dimension_count(int(head * rope.get("partial_rotary_factor", 1)))
    if architecture == "gptneox":
        writer.add_parallel_residual(config.use_parallel_residual)
    if hasattr(config, "num_experts_per_tok"):
        writer.add_expert_count(config.num_local_experts)
        writer.add_expert_used_count(config.num_experts_per_tok)
        writer.add_expert_feed_forward_length(
            getattr(config, "moe_intermediate_size", config.intermediate_size)
        )
    vocabulary = json.loads(tokenizer.backend_tokenizer.to_str())["model"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(splitting)
    tokens = sorted(vocabulary["vocab"], key=vocabulary["vocab"].get)
    writer.add_token_list(tokens + [f"[unused{number}]" for number in range(len(tokens), config.vocab_size)])
    special = {number for number, token in tokenizer.added_tokens_decoder.items() if token.special}
    sorts = (gguf.TokenType.NORMAL, gguf.TokenType.CONTROL)
    writer.add_token_types([sorts[number in special] for number in range(config.vocab_size)])
    writer.add_chat_template(tokenizer.chat_template)
    writer.add_add_bos_token(False)
    writer.add_token_merges([" ".join(pair) for pair in vocabulary["merges"]])
    writer.add_bos_token_id(tokenizer.bos_token_id)
    writer.add_eos_token_id(tokenizer.eos_token_id)
    known = next(key for key, name in gguf.MODEL_ARCH_NAMES.items() if name == architecture)
    names = gguf.get_tensor_name_map(known, config.num_hidden_layers)
    for name, weight in _llama_cpp_layout(model, architecture):
        writer.add_tensor(names.get_name(name, (".weight", ".bias")), weight.float().contiguous().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@contextmanager
def serving(base, adapter):
    """A function from a prompt's tokens and the adapter's scale to the likeliest tokens and their scores."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    exact = ["-ctk", "f32", "-ctv", "f32", "-fa", "off", "-t", "1", "-c", "256", "-np", "1", "--no-warmup"]
    command = [LLAMA_SERVER, "-m", base, "--host", "127.0.0.1", "--port", str(port), *exact]
    command += ["--lora", adapter] if adapter else []
    log = base.with_suffix(".log")

    def ask(route, body=None):
        with urlopen(f"http://127.0.0.1:{port}/{route}", body and json.dumps(body).encode(), 60) as answer:
            return json.load(answer)

    def log_probs(tokens, scale):
        # The grammar keeps the sampled token from being half a character, which the server would withhold.
        request = {"prompt": tokens, "n_predict": 1, "n_probs": 20, "grammar": 'root ::= "a"'}
        answer = ask("completion", request | {"cache_prompt": False, "lora": [{"id": 0, "scale": scale}]})
        top = answer["completion_probabilities"][0]["top_logprobs"]
        return [item["id"] for item in top], torch.tensor([item["logprob"] for item in top])

    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as server:
        try:
            deadline = time.monotonic() + 60
            while True:
                assert server.poll() is None and time.monotonic() < deadline, log.read_text()[-600:]
                try:
                    ask("health")
                    break
                except (URLError, ConnectionError):
                    time.sleep(0.05)
            log_probs.url = f"http://127.0.0.1:{port}/v1"
            yield log_probs
        finally:
            server.kill()
