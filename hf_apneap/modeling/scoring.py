"""Running the model on batches, with the output head only where a token is wanted."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import PreTrainedModel

from hf_apneap.modeling.compat import plain_four_bit
from hf_apneap.modeling.openings import CACHE_NAMES, by_opening, cache_name
from hf_apneap.modeling.tokens import scored
from hf_apneap.runtime.memory import allowed

TOKEN_BUDGET = 512  # padded tokens in one forward pass
CACHED_PER_READ = 8  # tokens whose keys and values take the memory of one that is being read


@contextmanager
def frozen(model: nn.Module) -> Iterator[None]:
    """Evaluation mode without gradients for the weights; both are put back afterwards."""
    modes = [(module, module.training) for module in model.modules()]
    trainable = [parameter for parameter in model.parameters() if parameter.requires_grad]
    model.eval().requires_grad_(False)
    try:
        with plain_four_bit(model):
            yield
    finally:
        for module, training in modes:
            module.training = training
        for parameter in trainable:
            parameter.requires_grad_(True)


def input_device(model: PreTrainedModel) -> torch.device:
    """Where inputs go. An offloaded model moves them itself."""
    device = next(model.get_input_embeddings().parameters()).device
    return torch.device("cpu") if device.type == "meta" else device


def length_batches(
    lengths: Sequence[int], budget: int = TOKEN_BUDGET, order: Callable[[int], Any] | None = None
) -> Iterator[list[int]]:
    """Indices in groups, each within `budget` tokens once padded. The default `order` is by length."""
    batch, longest, budget = list[int](), 0, allowed(budget)
    for index in sorted(range(len(lengths)), key=order or lengths.__getitem__):
        if batch and (len(batch) + 1) * max(longest, lengths[index]) > budget:
            yield batch
            batch, longest = [], 0
        batch.append(index)
        longest = max(longest, lengths[index])
    if batch:
        yield batch


def pad(sequences: Sequence[Sequence[int]], *, side: str = "right") -> tuple[Tensor, Tensor]:
    """Input ids and attention mask, both (batch, longest)."""
    rows = [torch.tensor(ids, dtype=torch.long) for ids in sequences]
    padded = pad_sequence(rows, batch_first=True, padding_value=-1, padding_side=side)
    return padded.clamp(min=0), (padded >= 0).long()


def forward_at(model: PreTrainedModel, wanted: Tensor, **inputs: Any) -> tuple[Tensor, Any]:
    """One forward pass: the logits (wanted.sum(), vocabulary) where `wanted` is set, and the cache.

    The hidden states are gathered on their way into the head, so the model's own scaling or capping of
    the logits still runs.
    """
    rows, columns = wanted.nonzero(as_tuple=True)
    gathered = False

    def gather(_: nn.Module, arguments: tuple[Tensor, ...]) -> tuple[Tensor, ...] | None:
        nonlocal gathered
        gathered = arguments[0].shape[:-1] == wanted.shape
        return (arguments[0][rows, columns][None], *arguments[1:]) if gathered else None

    device = input_device(model)
    inputs = {name: item.to(device) if isinstance(item, Tensor) else item for name, item in inputs.items()}
    with model.get_output_embeddings().register_forward_pre_hook(gather):
        output = model(**inputs)
    logits = output.logits.squeeze(0) if gathered else output.logits[:, -wanted.shape[1] :][rows, columns]
    return logits.float(), next((output[name] for name in CACHE_NAMES if name in list(output)), None)


def predicting(positions: Sequence[Sequence[int]]) -> Tensor:
    """The mask (batch, tokens) of the inputs that predict the tokens at `positions`."""
    wanted = torch.zeros(len(positions), max(row[-1] for row in positions), dtype=torch.bool)
    for index, row in enumerate(positions):
        wanted[index, [position - 1 for position in row]] = True
    return wanted


def passes(
    model: PreTrainedModel,
    sequences: Sequence[Sequence[int]],
    positions: Sequence[Sequence[int]],
    *,
    sharing: bool = True,
) -> Iterator[tuple[list[int], int]]:
    """Batches of indices, each with the length of an opening that its sequences share and do not score."""
    heads = [ids[: (row[0] - 1) * sharing] for ids, row in zip(sequences, positions, strict=True)]
    for group, opening in by_opening(model, heads):
        lengths = [positions[index][-1] - opening + opening // CACHED_PER_READ for index in group]
        for batch in length_batches(lengths):
            yield [group[place] for place in batch], opening * (len(batch) > 1)


def pass_inputs(
    model: PreTrainedModel,
    sequences: Sequence[Sequence[int]],
    positions: Sequence[Sequence[int]],
    opening: int,
) -> tuple[Tensor, dict[str, Any]]:
    """The mask of the inputs that predict `positions`, and the model's arguments. The opening is read now."""
    input_ids, mask = pad([ids[: row[-1]] for ids, row in zip(sequences, positions, strict=True)])
    inputs = {"input_ids": input_ids[:, opening:], "attention_mask": mask, "use_cache": bool(opening)}
    if opening:
        last = torch.arange(opening)[None] == opening - 1
        _, cache = forward_at(model, last, input_ids=input_ids[:1, :opening], use_cache=True)
        cache.batch_repeat_interleave(len(sequences))
        inputs[cache_name(model)] = cache
    return predicting(positions)[:, opening:], inputs


def logits_for(
    model: PreTrainedModel,
    sequences: Sequence[Sequence[int]],
    positions: Sequence[Sequence[int]],
    opening: int = 0,
) -> Tensor:
    """The logits (positions, vocabulary) that predict `sequences[i][p]` for each p in `positions[i]`."""
    wanted, inputs = pass_inputs(model, sequences, positions, opening)
    return forward_at(model, wanted, **inputs)[0]


def each_log_probs(
    model: PreTrainedModel,
    sequences: Sequence[Sequence[int]],
    positions: Sequence[Sequence[int]] | None = None,
) -> Iterator[tuple[int, Tensor, Tensor]]:
    """For each sequence, in any order: its index, log-probabilities (positions, vocabulary), true tokens.

    By default every token is scored but the first, and a conversation's prompt.
    """
    rows = [scored(ids) for ids in sequences] if positions is None else positions
    for batch, opening in passes(model, sequences, rows):
        with torch.no_grad():
            logits = logits_for(model, [sequences[i] for i in batch], [rows[i] for i in batch], opening)
        for index, part in zip(batch, logits.split([len(rows[i]) for i in batch]), strict=True):
            tokens = torch.tensor([sequences[index][position] for position in rows[index]])
            yield index, part.log_softmax(-1), tokens.to(part.device)


def token_log_probs(
    model: PreTrainedModel,
    sequences: Sequence[Sequence[int]],
    positions: Sequence[Sequence[int]] | None = None,
) -> list[Tensor]:
    """The log-probability of each true token, one CPU tensor per sequence."""
    scores = {
        index: log_probs.gather(1, tokens[:, None])[:, 0].cpu()
        for index, log_probs, tokens in each_log_probs(model, sequences, positions)
    }
    return [scores[index] for index in range(len(sequences))]
