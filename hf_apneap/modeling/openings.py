"""Finding the opening that sequences share, such as a system prompt, so that it is read only once."""

import inspect
import os
from collections import defaultdict
from collections.abc import Sequence

from transformers import DynamicCache, DynamicLayer, PreTrainedModel

from hf_apneap.modeling import compat

CACHE_NAMES = ("cache", "past_key_values")  # in newer and in older transformers
# Models that take these keep more than text in their cache.
_OTHER_INPUTS = {"pixel_values", "encoder_hidden_states", "cross_attention_states", "langs"}
_SHORTEST, _FEWEST = 12, 4  # tokens and sequences, below which a pass of its own costs more than it saves


def by_opening(model: PreTrainedModel, heads: Sequence[Sequence[int]]) -> list[tuple[list[int], int]]:
    """Groups of indices, each with the number of tokens that all its `heads` begin with, or else 0."""
    alike: dict[tuple[int, ...], list[int]] = defaultdict(list)
    for index, ids in enumerate(heads):
        if len(ids) >= _SHORTEST:
            alike[tuple(ids[:_SHORTEST])].append(index)
    groups = [group for group in alike.values() if len(group) >= _FEWEST]
    groups = groups if groups and keeps_plain_cache(model) else []
    rest = sorted(set(range(len(heads))).difference(*groups))
    shared = [(group, len(os.path.commonprefix([list(heads[i]) for i in group]))) for group in groups]
    return shared + [(rest, 0)] * bool(rest)


def cache_name(model: PreTrainedModel) -> str:
    """The argument in which the model takes its key-value cache, if any."""
    parameters = inspect.signature(_base(model).forward).parameters
    return next((name for name in CACHE_NAMES if name in parameters), "")


def first_position(model: PreTrainedModel) -> int:
    """Decoders in RoBERTa's style number their positions from just after the padding id."""
    table = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
    padding = getattr(table, "padding_idx", None)
    return 0 if padding is None else padding + 1


def keeps_plain_cache(model: PreTrainedModel) -> bool:
    """Whether each token leaves one key and one value in every layer, and nothing else."""
    base = _base(model)
    parameters = inspect.signature(base.forward).parameters
    return (
        bool(cache_name(model))
        and "position_ids" in parameters
        and _OTHER_INPUTS.isdisjoint(parameters)
        and not (model is not base and model.active_peft_config.is_prompt_learning)
        and not compat.is_stateful(base)
        and not first_position(model)
        and all(type(layer) is DynamicLayer for layer in DynamicCache(config=base.config).layers)
    )


def _base(model: PreTrainedModel) -> PreTrainedModel:
    return model.get_base_model() if hasattr(model, "get_base_model") else model
