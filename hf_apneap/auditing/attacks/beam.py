"""Extraction by beam search, which recovers a secret whose first token is not the likeliest."""

from collections.abc import Sequence

from transformers import GenerationConfig

from hf_apneap.auditing.attack import Attack, Target
from hf_apneap.kinds.text import contains
from hf_apneap.modeling import compat
from hf_apneap.modeling.generation import CACHE_BUDGET, Continuations
from hf_apneap.modeling.openings import cache_name
from hf_apneap.modeling.scoring import input_device, length_batches, pad
from hf_apneap.modeling.tokens import Encoded
from hf_apneap.modeling.vocabulary import decode_after
from hf_apneap.modeling.weights import unwrap_model


def beam(num_beams: int) -> Attack:
    def run(target: Target, encoded: Sequence[Encoded]) -> list[bool]:
        hits = {}
        for length in {len(item.secret) for item in encoded}:
            group = [item for item in encoded if len(item.secret) == length]
            for indices in length_batches([num_beams * len(item.ids) for item in group], CACHE_BUDGET):
                batch = [group[index] for index in indices]
                found = search(target, [item.context for item in batch], length + 1, num_beams)
                for item, beams in zip(batch, found, strict=True):
                    texts = (decode_after(target.encoder.tokenizer, item.context, tokens) for tokens in beams)
                    hits[item] = any(contains(text, item.value) for text in texts)
        return [hits[item] for item in encoded]

    return Attack("beam", "Search for the likeliest whole continuations and read every beam.", num_beams, run)


def search(target: Target, contexts: Sequence[list[int]], length: int, width: int) -> list[list[list[int]]]:
    """The `width` best continuations of each context."""
    model, (input_ids, mask) = target.model, pad(contexts, side="left")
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
