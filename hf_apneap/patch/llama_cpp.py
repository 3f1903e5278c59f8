"""A patch as a GGUF LoRA adapter, for llama.cpp."""

import re
from pathlib import Path
from typing import Any

from torch import Tensor

from hf_apneap.errors import InputError, RunError
from hf_apneap.patch.adapter import Layer, lora_rank, lora_tensors
from hf_apneap.patch.contents import Base, PatchContents
from hf_apneap.patch.files import check_writable
from hf_apneap.patch.serving import is_head
from hf_apneap.runtime.atomic import staged

# llama.cpp refuses an adapter whose architecture is not its base's, and has its own names for them.
ARCHITECTURES = {
    **{name: name for name in ("bloom", "falcon", "gemma", "gemma2", "gemma3", "gpt2", "granite", "llama")},
    **{name: name for name in ("olmo", "olmo2", "olmoe", "phi3", "qwen2", "qwen3", "smollm3", "starcoder2")},
    "gemma3_text": "gemma3",
    "gpt_bigcode": "starcoder",
    "gpt_neox": "gptneox",
    "mistral": "llama",
    "mixtral": "llama",
    "phi": "phi2",
    "qwen3_moe": "qwen3moe",
}
_INTERLEAVED_ROTARY = ("llama", "granite", "olmo", "smollm3")
_TENSORS = {
    "ffn_down": r"mlp\.(c_proj|dense_4h_to_h|down_proj|fc2)",
    "ffn_down_exps": r"mlp\.experts",
    "ffn_up": r"mlp\.(c_fc|dense_h_to_4h|up_proj|gate_up_proj|fc1)",
    "ffn_gate": r"mlp\.gate_proj",
    "attn_qkv": r"\w+\.(c_attn|query_key_value|qkv_proj)",
    "attn_output": r"attn\.c_proj|\w+\.(dense|o_proj)",
    **{f"attn_{part}": rf"self_attn\.{part}_proj" for part in "qkv"},
}


def write_gguf(patch: PatchContents, path: Path) -> None:
    try:
        import gguf
    except ImportError as error:
        raise InputError("GGUF export needs the gguf package. Run `pip install gguf`.") from error
    _check(patch, path)
    rank, tensors = lora_rank(patch.edits), lora_tensors(patch.base.layers, patch.edits)
    with staged(path.parent) as scratch:
        (scratch / path.name).touch(0o600 if patch.config.rewinds else 0o666)
        writer = gguf.GGUFWriter(scratch / path.name, ARCHITECTURES[patch.base.model_type])
        writer.add_type(gguf.GGUFType.ADAPTER)
        writer.add_string(gguf.Keys.Adapter.TYPE, "lora")
        writer.add_float32(gguf.Keys.Adapter.LORA_ALPHA, rank)
        written: dict[str, Any] = {}
        for layer in (patch.base.layers[index] for index in patch.edits):
            read, write = tensors[layer.key("A.weight")], tensors[layer.key("B.weight")]
            if layer.experts:
                read = read.reshape(layer.experts, rank, -1)
                write = write.reshape(-1, rank, layer.experts).permute(2, 0, 1)
            if layer.embedding:  # llama.cpp looks rows up in A
                read = read.T
            name = _tensor_name(layer)
            write = _in_its_order(write, name, patch.base)
            written |= {
                f"{name}.lora_a": read.contiguous().numpy(),
                f"{name}.lora_b": write.contiguous().numpy(),
            }
        for name, array in written.items():
            writer.add_tensor(name, array)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        stored = {tensor.name: tensor.data for tensor in gguf.GGUFReader(scratch / path.name).tensors}
        if stored.keys() != written.keys() or any((stored[k] != written[k]).any() for k in written):
            raise RunError("The GGUF file does not hold what was written to it. Check the disk.")
        del stored  # which maps the file


def _tensor_name(layer: Layer) -> str:
    if layer.embedding or is_head(layer):
        return "token_embd.weight" if layer.embedding else "output.weight"
    if match := re.search(r"\.(\d+)\.(.+)$", layer.name):
        for name, pattern in _TENSORS.items():
            if re.fullmatch(pattern, match[2]):
                return f"blk.{match[1]}.{name}.weight"
    raise InputError(f"{layer.name} has no GGUF name. Merge, then convert.")


def _in_its_order(write: Tensor, name: str, base: Base) -> Tensor:
    """B's rows, (hidden, rank), as llama.cpp's converter reorders those of the weight."""
    architecture, kind = ARCHITECTURES[base.model_type], name.split(".")[-2]
    if kind in ("attn_q", "attn_k") and architecture in _INTERLEAVED_ROTARY:
        return write.unflatten(0, (-1, 2, int(base.head_width or 0) // 2)).transpose(1, 2).flatten(0, 2)
    if kind == "attn_qkv" and architecture in ("gptneox", "bloom"):
        return write.unflatten(0, (base.attention_heads, 3, -1)).transpose(0, 1).flatten(0, 2)
    return write


def gguf_support(patch: PatchContents) -> str:
    try:
        _check_layers(patch)
    except InputError:
        return "llama.cpp: no. Use `hf-apneap merge`, then convert the result."
    beside = ", beside the task adapter" * patch.base.has_task_adapter
    return f"llama.cpp: yes, after `hf-apneap export --format gguf`{beside}."


def _check_layers(patch: PatchContents) -> None:
    if any(edit.bias is not None for edit in patch.edits.values()):
        raise InputError(
            "An apneap patch is a bias, which a GGUF adapter cannot hold. Edit with method='gated'."
        )
    if patch.base.model_type not in ARCHITECTURES:
        raise InputError(
            f"GGUF export does not know {patch.base.model_type!r} models. "
            "Merge the patch, then convert the merged model with llama.cpp."
        )
    if patch.base.tied_embeddings and any(layer.embedding or is_head(layer) for layer in patch.base.layers):
        raise InputError(
            "This patch edits tied embeddings, which a GGUF base holds as one matrix. Merge, then convert."
        )
    for index in patch.edits:
        name = _tensor_name(patch.base.layers[index])
        if "attn_qkv" in name and patch.base.model_type == "falcon":
            raise InputError("GGUF export does not know Falcon's attention layout. Merge, then convert.")


def _check(patch: PatchContents, path: Path) -> None:
    _check_layers(patch)
    if path.exists():
        raise InputError(f"{path} exists and will not be overwritten. Give a new file, such as patch.gguf.")
    check_writable(path.parent)
