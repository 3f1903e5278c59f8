"""A tiny random model of any family in transformers, made by shrinking its default config."""

import inspect

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText, PretrainedConfig
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES as CAUSAL

from tests.tiny import FAMILIES, VOCABULARY, tiny_model

MULTIMODAL = [
    "idefics3",
    "llava",
    "llava_next",
    "mistral3",
    "paligemma",
    "qwen2_5_vl",
    "qwen2_vl",
    "qwen3_vl",
]
EVERY_FAMILY = sorted({*CAUSAL, *MULTIMODAL})

_SIZES = {
    32: "hidden_size n_embd d_model embed_dim emb_dim embedding_size word_embed_proj_dim embedding_dim "
    "lru_width out_hidden_size attention_hidden_size input_embedding_size output_embedding_size",
    64: "intermediate_size n_inner ffn_dim ffn_hidden_size decoder_ffn_dim encoder_ffn_dim dff d_inner "
    "dim_ff intermediate_size_mlp dense_intermediate_size mamba_d_ssm prefix_dense_intermediate_size",
    24: "moe_intermediate_size shared_expert_intermediate_size shared_intermediate_size "
    "expert_ffn_hidden_size moe_shared_expert_intermediate_size",
    16: "kv_lora_rank q_lora_rank mamba_chunk_size chunk_size",
    8: "head_dim dim_head d_head qk_rope_head_dim qk_nope_head_dim v_head_dim kv_channels global_head_dim "
    "linear_key_head_dim linear_value_head_dim mamba_n_heads mamba_d_head mamba_d_state mamba_num_heads "
    "mamba_head_dim ssm_state_size hidden_size_per_layer_input",
    4: "num_attention_heads n_head n_heads num_heads decoder_attention_heads encoder_attention_heads "
    "attention_heads num_key_value_heads num_local_experts num_experts n_routed_experts moe_num_experts "
    "rotary_dim linear_num_key_heads linear_num_value_heads "
    "num_hidden_layers n_layer n_layers num_layers decoder_layers encoder_layers",
    2: "num_experts_per_tok moe_topk moe_k top_k_experts depth",
    1: "n_group topk_group first_k_dense_replace n_groups mamba_n_groups",
    0: "bos_token_id eos_token_id pad_token_id num_kv_shared_layers",
    VOCABULARY: "vocab_size vocab_size_per_layer_input",
    300: "max_position_embeddings n_positions max_seq_len",
}
SIZES = {name: size for size, names in _SIZES.items() for name in names.split()}
_MROPE = {"rope_parameters": {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 1, 1]}}
_HYBRID = {"layer_types": ["linear_attention", "full_attention"] * 2}
_LOCAL = {"swa_num_attention_heads": 4, "swa_num_key_value_heads": 4, "swa_head_dim": 8, "rel_extent": 64}
_ZAMBA = {
    "attention_hidden_size": 64,
    "attention_head_dim": 16,
    "layers_block_type": ["linear_attention", "hybrid"] * 2,
}
SPECIAL = {
    "bailing_hybrid": {"layer_group_size": 2},
    "bamba": {"attn_layer_indices": [1]},
    "cohere_compass_text": {
        "rope_parameters": dict.fromkeys(["full_attention", "sliding_attention"], _MROPE["rope_parameters"])
    },
    "dbrx": {"attn_config": {"kv_n_heads": 4, "rope_theta": 1e4, "clip_qkv": 8.0}},
    "dots1": {"n_shared_experts": 1},
    "inkling2_loop_text": _LOCAL | {"unpadded_vocab_size": VOCABULARY},
    "inkling2_text": _LOCAL | {"unpadded_vocab_size": VOCABULARY},
    "granitemoehybrid": _HYBRID,
    "jamba": {"attn_layer_period": 2, "attn_layer_offset": 1},
    "kimi_linear": _HYBRID | {"linear_head_dim": 8, "linear_num_heads": 4, "num_experts_per_token": 2},
    "kolibri1_1": {"head_dim": 16, "index_num_heads": 1},
    "lfm2_moe": {"layer_types": ["conv", "full_attention"] * 2},
    "longcat_flash": {"zero_expert_num": 1},
    "mamba2": {"num_heads": 8},
    "mllama_vision_model": {
        "num_global_layers": 1,
        "vision_output_dim": 64,
        "intermediate_layers_indices": [0],
    },
    "llama4_vision_model": {"vision_output_dim": 32, "projector_input_dim": 32, "projector_output_dim": 32},
    "mimo_v2_flash": {"num_key_value_heads": 2},
    "phi4_multimodal_audio": {"num_blocks": 1, "nemo_conv_channels": 32},
    "qwen2_5_vl_text": _MROPE,
    "qwen2_vl_text": _MROPE,
    "qwen4_exp_text": {
        **{"indexer_n_heads": 2, "indexer_kv_heads": 1, "indexer_head_dim": 8, "indexer_budget": 512},
        **{"indexer_compress_ratio": 2, "hc_lowrank": 8},
    },
    "reformer": {"axial_pos_embds": False, "attn_layers": ["local"] * 2, "feed_forward_size": 64},
    "roc_bert": {"enable_shape": False, "enable_pronunciation": False, "shape_vocab_size": 8},
    "xlm": {"causal": True},
    "xlstm": {"hidden_size": 128, "embedding_dim": 128},  # its cache rounds sizes up to 64
    "xmod": {"default_language": "en_XX"},
    "zamba": _ZAMBA | {"mamba_dt_rank": 4},
    "zamba2": _ZAMBA,
    "zaya": {"num_experts_per_tok": 1},
}


def _shrunk(config):
    known = inspect.signature(type(config).__init__).parameters
    values = {name: SIZES[name] for name in known if name in SIZES}
    values |= {"is_decoder": True} if "is_decoder" in known else {}
    for name, part in vars(config).items():
        if isinstance(part, PretrainedConfig):
            values[name] = _shrunk(part) | {"model_type": part.model_type}
    return values | SPECIAL.get(config.model_type, {})


def auto_class(family):
    return AutoModelForCausalLM if family in CAUSAL else AutoModelForImageTextToText


def any_tiny_model(family):
    if family in FAMILIES:
        return tiny_model(family)
    return _built(family, auto_class(family))


def whole_tiny_model(family):
    """With its vision tower, where the causal class would leave that out."""
    return _built(family, AutoModelForImageTextToText)


def _built(family, auto):
    default = AutoConfig.for_model(family)
    with torch.device("meta"):
        size = auto.from_config(type(default)(**_shrunk(default))).num_parameters()
    if size > 5_000_000:
        raise ValueError(f"Still has {size} parameters.")
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model = auto.from_config(type(default)(**_shrunk(default))).float().eval()
        for parameter in model.parameters():
            if not parameter.any():  # a gate or matrix that starts at zero would hide the edits
                parameter.data.normal_(std=0.02)
    return model
