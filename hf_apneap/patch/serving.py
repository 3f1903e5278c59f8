"""Which serving engines take a patch unmerged. Taken from their source, not from runs."""

from typing import Any, NamedTuple

from hf_apneap.modeling.loading import is_text_part
from hf_apneap.patch.adapter import Layer, lora_rank
from hf_apneap.patch.contents import PatchContents

ON_EXPERTS = (
    "This patch is on fused experts. SGLang would skip it and serve the leaky model without an error, and "
    "vLLM refuses it. For those, ship the merged model (`hf-apneap merge`)."
)
TEXT_ONLY = (
    "This patch was made on the text decoder alone. It is applied here, but stock load_adapter and serving "
    "engines would ignore it on this class. Merge it, or edit again."
)
_TEXT_PART = (
    "This is only the text decoder of a multimodal checkpoint, and its patch would do nothing on the "
    "checkpoint's own class. Merge it, or give the model by name and edit again."
)
_VLLM_RANKS = (16, 32, 64, 128, 256, 320, 512)  # the default, and what --max-lora-rank takes above it
_NOT_IN_VLLM = ("gpt2", "bloom", "falcon")
_IN_TGI = ("llama", "mistral", "qwen2", "gemma2", "gemma3", "gemma3_text", "starcoder2")


class Engine(NamedTuple):
    """`faults` stand against serving the patch there. `options` are needed if there is none."""

    name: str
    faults: list[str]
    options: list[str]

    def __str__(self) -> str:
        if self.faults:
            return f"{self.name}: no. {' '.join(self.faults)} Use `hf-apneap merge`."
        return f"{self.name}: yes" + f", with `{' '.join(self.options)}`" * bool(self.options) + "."


def silently_skipped(patch: PatchContents, model: Any) -> list[str]:
    """Where the patch would load without an error, and protect nobody."""
    found = {ON_EXPERTS: any(layer.experts for layer in patch.base.layers), _TEXT_PART: is_text_part(model)}
    return [finding for finding, applies in found.items() if applies]


def is_head(layer: Layer) -> bool:
    return layer.name.rpartition(".")[2] in ("lm_head", "embed_out")


def engines(patch: PatchContents) -> list[Engine]:
    rank, family = lora_rank(patch.edits), patch.base.model_type
    layers = [patch.base.layers[index] for index in patch.edits]
    endings = {layer.name.rpartition(".")[2] for layer in layers}
    experts = any(layer.experts for layer in patch.base.layers)
    ends = any(layer.embedding or is_head(layer) for layer in layers)
    allowed = next((limit for limit in _VLLM_RANKS if limit >= rank), None)
    shared = {
        "It does not apply the patch's bias.": any(edit.bias is not None for edit in patch.edits.values()),
        "It takes one adapter a request, and the patch lacks the task adapter.": patch.base.has_task_adapter,
    }
    faults = {
        "vLLM": {
            "It refuses a patch on fused experts.": experts,
            "It has no LoRA for this family.": family in _NOT_IN_VLLM,
            "The rank is too high for it.": allowed is None,
        },
        "SGLang": {
            "It skips a patch on fused experts, and serves the leaky model without an error.": experts,
            "It cannot load `q_proj` without `v_proj`.": "q_proj" in endings and "v_proj" not in endings,
        },
        "TGI": {
            "It has no LoRA for this family.": family not in _IN_TGI,
            "It ignores the part on the embeddings or the head.": ends,
        },
    }
    options = [f"--max-lora-rank {allowed}"] * (rank > _VLLM_RANKS[0]) + [
        "--enable-lora-embedding-modules"
    ] * ends
    return [
        Engine(
            name, [fault for fault, applies in (own | shared).items() if applies], options * (name == "vLLM")
        )
        for name, own in faults.items()
    ]
