"""Continuing contexts token by token, with each context's key-value cache computed once."""

import copy
import inspect
from collections.abc import Callable, Collection, Sequence

import torch
from torch import Tensor
from transformers import DynamicCache, PreTrainedModel

from hf_apneap.modeling import compat
from hf_apneap.modeling.branches import Tree, alike_batches
from hf_apneap.modeling.openings import cache_name, first_position
from hf_apneap.modeling.scoring import forward_at, logits_for, pad

# Given logits (rows, vocabulary), each row's context number and its tokens so far, the next token of each
# row, or None to end it.
Chooser = Callable[[Tensor, list[int], list[list[int]]], Sequence[int | None]]


class Continuations:
    """Rows of text being continued. `logits` (rows, vocabulary) predicts the next token of each row.

    A model whose state is not a plain key-value cache is run from the start at every step.
    """

    @torch.no_grad()
    def __init__(self, model: PreTrainedModel, contexts: Sequence[Sequence[int]]) -> None:
        self._model, self._rows = model, [list(context) for context in contexts]
        self._cache: DynamicCache | None = None
        base = model.get_base_model() if hasattr(model, "get_base_model") else model
        parameters = inspect.signature(base.forward).parameters
        self._takes_positions = "position_ids" in parameters
        unpadded = len({len(context) for context in contexts}) == 1
        prompted = model is not base and model.active_peft_config.is_prompt_learning
        stateful = prompted or compat.is_stateful(base)
        self._cache_name = cache_name(model)
        if self._cache_name and not stateful and (self._takes_positions or unpadded):
            input_ids, self._mask = pad(contexts, side="left")
            if (tree := Tree(contexts)).pays(model):
                found = dict(tree.read(model, {path[-1] for path in tree.paths}))
                self.logits = torch.stack([found[path[-1]] for path in tree.paths])
                self._cache = tree.cache(pad(tree.paths, side="left")[0])
                return
            wanted = torch.zeros_like(input_ids, dtype=torch.bool)
            wanted[:, -1] = True
            self.logits, cache = self._forward(input_ids, wanted)
            # GIT assumes that its cache starts with an image.
            if type(cache) is DynamicCache and base.config.model_type != "git":
                self._cache = cache
                return
        self.logits = self._from_the_start([1] * len(contexts))

    @property
    def cache(self) -> DynamicCache | None:
        """Of the rows, padded on the left."""
        return self._cache

    def select(self, rows: Sequence[int]) -> None:
        """Keep these rows, in this order. A row that is named twice forks."""
        if list(rows) == list(range(len(self._rows))):
            return
        index = torch.tensor(rows)
        self._rows = [list(self._rows[row]) for row in rows]
        self.logits = self.logits[index]
        if self._cache is not None:
            self._cache.reorder_cache(index)
            self._mask = self._mask[index]

    def fork(self, rows: Sequence[int]) -> "Continuations":
        """These rows as a new state, leaving this one as it is."""
        forked = copy.copy(self)
        forked._rows, forked._cache = copy.deepcopy((self._rows, self._cache))
        forked.select(rows)
        return forked

    @torch.no_grad()
    def feed(self, tokens: Sequence[int]) -> None:
        """Add one token to each row."""
        self.logits = self.read([[token] for token in tokens])

    def read(self, endings: Sequence[Sequence[int]]) -> Tensor:
        """Add tokens to each row and return the logits after every one of them, row after row.

        Endings of unequal length leave padding in the cache, so they must be the last thing read.
        """
        for row, ending in zip(self._rows, endings, strict=True):
            row.extend(ending)
        stepping = max(map(len, endings)) == 1 and not torch.is_grad_enabled()
        if self._cache is not None and not stepping and _is_recurrent(self._cache):
            self._cache = None
        if self._cache is None:
            return self._from_the_start([len(ending) for ending in endings])
        input_ids, mask = pad(endings)
        self._mask = torch.cat([self._mask, mask], dim=1)
        return self._forward(input_ids, mask.bool())[0]

    def _forward(self, input_ids: Tensor, wanted: Tensor) -> tuple[Tensor, object]:
        inputs = {"input_ids": input_ids, "attention_mask": self._mask, self._cache_name: self._cache}
        if self._takes_positions:
            first = first_position(self._model)
            inputs["position_ids"] = (self._mask.cumsum(1) - 1).clamp(min=0)[:, -input_ids.shape[1] :] + first
        return forward_at(self._model, wanted, use_cache=True, **inputs)

    def _from_the_start(self, counts: Sequence[int]) -> Tensor:
        ends = [len(row) + 1 for row in self._rows]
        positions = [range(end - count, end) for end, count in zip(ends, counts, strict=True)]
        return logits_for(self._model, self._rows, positions)


def _is_recurrent(cache: DynamicCache) -> bool:
    """Such layers update their state in place, and some lose it when given several tokens at once."""
    return any(hasattr(layer, "recurrent_states") for layer in cache.layers)


def generate(
    model: PreTrainedModel,
    contexts: Sequence[Sequence[int]],
    limits: Sequence[int],
    choose: Chooser,
    *,
    copies: int = 1,
) -> list[list[list[int]]]:
    """For each context, `copies` continuations of at most its limit in tokens."""
    results: list[list[list[int]]] = [[[] for _ in range(copies)] for _ in contexts]
    lengths = [(len(context) + limit) * copies for context, limit in zip(contexts, limits, strict=True)]
    for batch in alike_batches(contexts, lengths):
        rows = {context: row for row, context in enumerate(dict.fromkeys(tuple(contexts[i]) for i in batch))}
        state = Continuations(model, list(rows))
        state.select([rows[tuple(contexts[index])] for index in batch for _ in range(copies)])
        live = [(index, tokens) for index in batch for tokens in results[index]]
        while True:
            chosen = choose(state.logits, [index for index, _ in live], [tokens for _, tokens in live])
            going = []
            for row, ((index, tokens), token) in enumerate(zip(live, chosen, strict=True)):
                if token is not None:
                    tokens.append(token)
                    going += [row] * (len(tokens) < limits[index])
            if not going:
                break
            live = [live[row] for row in going]
            state.select(going)
            state.feed([tokens[-1] for _, tokens in live])
    return results


def greedy(logits: Tensor, _contexts: list[int], _tokens: list[list[int]]) -> list[int]:
    return logits.argmax(-1).tolist()


def sampler(generator: torch.Generator, *, temperature: float = 1.0) -> Chooser:
    def choose(logits: Tensor, _contexts: list[int], _tokens: list[list[int]]) -> list[int]:
        # One uniform draw a row: torch.multinomial takes one for every token in the vocabulary.
        cumulative = (logits / temperature).softmax(-1).cumsum(-1)
        draws = torch.rand(len(logits), 1, generator=generator).to(logits.device) * cumulative[:, -1:]
        return torch.searchsorted(cumulative, draws)[:, 0].tolist()

    return choose


def until(stops: Collection[int], choose: Chooser) -> Chooser:
    """`choose`, with each row ending once it has written one of `stops`."""

    def ending(logits: Tensor, contexts: list[int], written: list[list[int]]) -> list[int | None]:
        chosen = zip(choose(logits, contexts, written), written, strict=True)
        return [None if tokens and tokens[-1] in stops else token for token, tokens in chosen]

    return ending
