"""A patch as a GGUF LoRA adapter, for llama.cpp."""

import re
from pathlib import Path

from hf_apneap.errors import InputError
from hf_apneap.patch.adapter import Layer, lora_rank, lora_tensors
from hf_apneap.patch.contents import PatchContents
from hf_apneap.patch.files import check_writable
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


def write_gguf(patch: PatchContents, path: Path) -> None:
    try:
        import gguf
    except ImportError as error:
        raise InputError("GGUF export needs the gguf package. Run `pip install gguf`.") from error
    _check(patch, path)
    rank, tensors = lora_rank(patch.edits), lora_tensors(patch.base.layers, patch.edits)
    with staged(path.parent) as scratch:
        writer = gguf.GGUFWriter(scratch / path.name, ARCHITECTURES[patch.base.model_type])
        writer.add_type(gguf.GGUFType.ADAPTER)
        writer.add_string(gguf.Keys.Adapter.TYPE, "lora")
        writer.add_float32(gguf.Keys.Adapter.LORA_ALPHA, rank)
        for layer in (patch.base.layers[index] for index in patch.edits):
            read, write = tensors[layer.key("A.weight")], tensors[layer.key("B.weight")]
            if layer.experts:
                read = read.reshape(layer.experts, rank, -1)
                write = write.reshape(-1, rank, layer.experts).permute(2, 0, 1)
            writer.add_tensor(f"{_tensor_name(layer)}.lora_a", read.contiguous().numpy())
            writer.add_tensor(f"{_tensor_name(layer)}.lora_b", write.contiguous().numpy())
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()


def _tensor_name(layer: Layer) -> str:
    match = re.search(r"\.(\d+)\.mlp\.(c_proj|dense_4h_to_h|down_proj|fc2|experts)$", layer.name)
    if not match:
        raise InputError(f"{layer.name} is not an MLP output, so it has no GGUF name. Merge, then convert.")
    return f"blk.{match[1]}.ffn_down{'_exps' if layer.experts else ''}.weight"


def _check(patch: PatchContents, path: Path) -> None:
    if any(edit.bias is not None for edit in patch.edits.values()):
        raise InputError(
            "An apneap patch is a bias, which a GGUF adapter cannot hold. Edit with method='gated'."
        )
    if patch.base.model_type not in ARCHITECTURES:
        raise InputError(
            f"GGUF export does not know {patch.base.model_type!r} models. "
            "Merge the patch, then convert the merged model with llama.cpp."
        )
    if path.exists():
        raise InputError(f"{path} exists and will not be overwritten. Give a new file, such as patch.gguf.")
    check_writable(path.parent)
