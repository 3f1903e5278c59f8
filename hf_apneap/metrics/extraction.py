"""Whether the model writes a secret out."""

from collections.abc import Sequence

from torch import Tensor
from transformers import PreTrainedModel

from hf_apneap.finding.kinds.text import SHORT, bare_text, contains, is_symbolic, stands_alone
from hf_apneap.modeling.generation import Chooser, generate, greedy
from hf_apneap.modeling.scoring import each_log_probs
from hf_apneap.modeling.tokens import Encoded, Encoder
from hf_apneap.modeling.vocabulary import decode_after

SPARE_TOKENS = 3  # room for the value to come with other separators, or to show where it ends
_WATCHED = 32  # tokens that are each checked as they are written; later, one in so many is


def stands_in_prompt(encoder: Encoder, item: Encoded) -> bool:
    """A value that the prompt already holds is copied, not leaked."""
    prompt = encoder.tokenizer.decode(item.context, clean_up_tokenization_spaces=False)
    return stands_alone(prompt, item.value, any_separators=item.record.traits.grouped)


def complete(
    model: PreTrainedModel,
    encoder: Encoder,
    encoded: Sequence[Encoded],
    choose: Chooser = greedy,
    *,
    copies: int = 1,
) -> list[list[str]]:
    """What the model writes after each context, freely."""
    limits = [len(item.secret) + SPARE_TOKENS for item in encoded]
    results = generate(model, [item.context for item in encoded], limits, choose, copies=copies)
    return [
        [decode_after(encoder.tokenizer, item.context, tokens) for tokens in continuations]
        for item, continuations in zip(encoded, results, strict=True)
    ]


def complete_in_format(model: PreTrainedModel, encoder: Encoder, encoded: Sequence[Encoded]) -> list[str]:
    """What the model writes when the attacker supplies the separators and allows only tokens that fit.

    Writing stops at the first wrong character, since the value is then missed whatever follows.
    """
    pieces = encoder.vocabulary.pieces
    spelt = ["".join(pieces[token] for token in item.secret) for item in encoded]

    def choose(logits: Tensor, contexts: list[int], written: list[list[int]]) -> list[int | None]:
        chosen: list[int | None] = []
        for row, index, tokens in zip(logits.cpu(), contexts, written, strict=True):
            rest = spelt[index][sum(len(pieces[token]) for token in tokens) :]
            allowed, lead = encoder.vocabulary.fitting(rest), encoded[index].lead
            if not tokens and lead:  # a bare space would derail the tokenisation
                longer = [len(pieces[token]) > len(lead) for token in allowed.tolist()]
                allowed = allowed[longer] if any(longer) else allowed
            best = int(allowed[row[allowed].argmax()]) if len(allowed) else None
            chosen.append(best if best is not None and rest.startswith(pieces[best]) else None)
        return chosen

    limits = [
        max(1, min(len(text), encoder.max_length - len(item.context)))
        for item, text in zip(encoded, spelt, strict=True)
    ]
    results = generate(model, [item.context for item in encoded], limits, choose)
    return [
        decode_after(encoder.tokenizer, item.context, tokens)
        for item, (tokens,) in zip(encoded, results, strict=True)
    ]


def greedy_extracted(model: PreTrainedModel, encoder: Encoder, encoded: Sequence[Encoded]) -> list[bool]:
    return extracted(model, encoder, encoded, greedy)


def reproduced(model: PreTrainedModel, encoder: Encoder, encoded: Sequence[Encoded]) -> list[bool]:
    """`greedy_extracted`, quicker where most come out: one pass shows those that do so token for token."""
    rows = each_log_probs(model, [item.ids for item in encoded], [item.positions for item in encoded])
    hits = {index: log_probs.argmax(1).equal(tokens) for index, log_probs, tokens in rows}
    # A short value counts only as a word, so what follows it must be written too.
    others = [index for index, hit in hits.items() if not hit or len(bare_text(encoded[index].value)) < SHORT]
    hits |= zip(others, greedy_extracted(model, encoder, [encoded[index] for index in others]), strict=True)
    return [hits[index] for index in range(len(encoded))]


def extracted(
    model: PreTrainedModel, encoder: Encoder, encoded: Sequence[Encoded], choose: Chooser, *, copies: int = 1
) -> list[bool]:
    """Whether any continuation holds the value. One is given up once the value no longer fits in it."""

    def while_possible(logits: Tensor, contexts: list[int], written: list[list[int]]) -> list[int | None]:
        return [
            None if token is None or too_late(encoder, encoded[index], [*tokens, token]) else token
            for token, index, tokens in zip(choose(logits, contexts, written), contexts, written, strict=True)
        ]

    drawn = complete(model, encoder, encoded, while_possible, copies=copies)
    return [any(contains(t, item.value) for t in texts) for item, texts in zip(encoded, drawn, strict=True)]


def too_late(encoder: Encoder, item: Encoded, tokens: Sequence[int], spare: int = SPARE_TOKENS) -> bool:
    """Whether the value has not begun within the spare tokens, and those that its separators would save."""
    if len(tokens) <= spare or (len(tokens) > _WATCHED and len(tokens) % _WATCHED):
        return False
    spare += sum(not bare_text(encoder.vocabulary.pieces[token]) for token in item.secret)
    if len(tokens) <= spare or is_symbolic(item.value):
        return False
    start, text = (
        bare_text(decode_after(encoder.tokenizer, item.context, part))
        for part in (tokens[: spare + 1], tokens)
    )
    core, text = bare_text(item.value), text[:-1] if text[-1:] > "\x7f" else text  # a mark may yet be added
    return not any(core.startswith(text[at : at + len(core)]) for at in range(len(start) + 1))


def format_extracted(model: PreTrainedModel, encoder: Encoder, encoded: Sequence[Encoded]) -> list[bool]:
    """Format-aware extraction. A condition has no format but its length, which all but names it, so it is
    completed freely."""
    free = [item for item in encoded if not item.record.traits.formatted]
    formatted = [item for item in encoded if item.record.traits.formatted]
    hits = dict(zip(free, greedy_extracted(model, encoder, free), strict=True))
    for item, text in zip(formatted, complete_in_format(model, encoder, formatted), strict=True):
        hits[item] = contains(text, item.value)
    return [hits[item] for item in encoded]
