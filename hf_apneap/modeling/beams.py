"""Beam search, which recovers a secret whose first token is not the likeliest."""

from collections.abc import Sequence

from transformers import GenerationConfig, PreTrainedModel

from hf_apneap.modeling import compat
from hf_apneap.modeling.generation import Continuations
from hf_apneap.modeling.openings import cache_name
from hf_apneap.modeling.scoring import input_device, pad
from hf_apneap.modeling.weights import unwrap_model


def search(
    model: PreTrainedModel, contexts: Sequence[list[int]], length: int, width: int
) -> list[list[list[int]]]:
    """The `width` best continuations of each context."""
    input_ids, mask = pad(contexts, side="left")
    inner, device = unwrap_model(model), input_device(model)
    read = {}
    if min(map(len, contexts)) > 1:  # `generate` would read a context once for each beam
        state = Continuations(model, [context[:-1] for context in contexts])
        state.select([row for row in range(len(contexts)) for _ in range(width)])
        read = {} if state.cache is None else {cache_name(model): state.cache}
    # The model's own settings, such as a repetition penalty, would fill in whatever is left unset.
    own, inner.generation_config = inner.generation_config, GenerationConfig()
    try:
        beams = model.generate(
            input_ids=input_ids.to(device),
            attention_mask=mask.to(device),
            max_new_tokens=length,
            num_beams=width,
            num_return_sequences=width,
            use_cache=not compat.is_stateful(inner),
            **read,
        )
    finally:
        inner.generation_config = own
    return beams[:, -length:].reshape(len(contexts), width, length).tolist()
