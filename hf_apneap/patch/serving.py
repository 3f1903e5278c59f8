"""What a serving engine must be told about a patch. Taken from the engines' source, not from runs."""

from hf_apneap.patch.adapter import Layer, lora_rank
from hf_apneap.patch.contents import PatchContents

_VLLM_RANKS = (16, 32, 64, 128, 256, 320, 512)  # the default, and what --max-lora-rank takes above it


def is_head(layer: Layer) -> bool:
    return layer.name.rpartition(".")[2] in ("lm_head", "embed_out")


def serving_needs(patch: PatchContents) -> list[str]:
    """One sentence for each option or limit that an unmerged patch of this rank and these layers brings."""
    rank, needs = lora_rank(patch.edits), []
    layers = [patch.base.layers[index] for index in patch.edits]
    if rank > _VLLM_RANKS[0]:
        allowed = next((limit for limit in _VLLM_RANKS if limit >= rank), None)
        needs.append(
            f"vLLM needs `--max-lora-rank {allowed}`." if allowed else "Its rank is too high for vLLM."
        )
    if any(layer.embedding or is_head(layer) for layer in layers):
        needs.append(
            "It edits the embeddings or the head. vLLM ignores that part without "
            "`--enable-lora-embedding-modules`, and TGI always does."
        )
    endings = {layer.name.rpartition(".")[2] for layer in layers}
    if "q_proj" in endings and "v_proj" not in endings:
        needs.append("SGLang cannot load it, since it edits `q_proj` without `v_proj`.")
    return needs
