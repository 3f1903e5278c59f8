"""Reading many sequences, and a beginning that several of them share only once."""

import copy
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedModel

from hf_apneap.modeling.openings import cache_name, keeps_plain_cache
from hf_apneap.modeling.scoring import CACHED_PER_READ, forward_at, length_batches, pad, token_log_probs
from hf_apneap.modeling.tokens import Encoded

CACHE_BUDGET = 12288  # tokens in the key-value cache at one time
_PASS = 32  # tokens that cost as much as one more pass


class Tree:
    """Each distinct beginning is a node, and `paths` has those of each sequence."""

    def __init__(self, sequences: Sequence[Sequence[int]]) -> None:
        self._sequences, self.paths = sequences, list[list[int]]()
        self._rounds: dict[int, list[tuple[int, int]]] = defaultdict(list)  # sequences, and their new tokens
        self._round_of, self._stored = list[int](), list[Tensor]()
        nodes: dict[tuple[int, int], int] = {}
        for index, ids in enumerate(sequences):
            path = [-1]
            for token in ids:
                path.append(nodes.setdefault((path[-1], token), len(nodes)))
            self.paths.append(path[1:])
            if new := len(nodes) - len(self._round_of):
                due = self._round_of[path[-new - 1]] + 1 if new < len(ids) else 0
                self._round_of += [due] * new
                self._rounds[due].append((index, new))

    def pays(self, model: PreTrainedModel) -> bool:
        saved = sum(map(len, self.paths)) - len(self._round_of)
        return saved > _PASS * len(self._rounds) and keeps_plain_cache(model)

    def read(self, model: PreTrainedModel, wanted: Container[int]) -> Iterator[tuple[int, Tensor]]:
        """Each wanted node, with the logits (vocabulary,) that follow it."""
        for _, branches in sorted(self._rounds.items()):
            for alike in _evenly_long(branches):
                lengths = [new + len(self.paths[index]) // CACHED_PER_READ for index, new in alike]
                for batch in length_batches(lengths):
                    yield from self._read(model, [alike[at] for at in batch], wanted)

    def cache(self, nodes: Tensor) -> Any:
        """A key-value cache that holds these nodes, which are (rows, tokens)."""
        cache, parts = copy.deepcopy(self._empty), iter(self._stored)
        for layer in cache.layers:
            layer.keys, layer.values = (
                p[nodes.to(p.device)].transpose(1, 2) for p in (next(parts), next(parts))
            )
        return cache

    @torch.no_grad()
    def _read(
        self, model: PreTrainedModel, branches: Sequence[tuple[int, int]], wanted: Container[int]
    ) -> list[tuple[int, Tensor]]:
        """The rows are padded on the left. One with fewer new tokens than the others reads some again."""
        input_ids, mask = pad([self._sequences[index] for index, _ in branches], side="left")
        nodes, _ = pad([self.paths[index] for index, _ in branches], side="left")
        counts = torch.tensor([[new] for _, new in branches])
        known = nodes.shape[1] - int(counts.max())
        new = torch.arange(int(counts.max()), 0, -1) <= counts
        due = new & torch.tensor([[node in wanted for node in row] for row in nodes[:, known:].tolist()])
        due[0, -1] = True  # Not every head takes an empty input.
        inputs = {
            "input_ids": input_ids[:, known:],
            "attention_mask": mask,
            "position_ids": (mask.cumsum(1) - 1).clamp(min=0)[:, known:],
            cache_name(model): self.cache(nodes[:, :known]) if known else None,
        }
        logits, cache = forward_at(model, due, use_cache=True, **inputs)
        parts = [part.transpose(1, 2) for layer in cache.layers for part in (layer.keys, layer.values)]
        self._stored = self._stored or [p.new_zeros(len(self._round_of), *p.shape[2:]) for p in parts]
        for stored, part in zip(self._stored, parts, strict=True):
            stored[nodes[:, known:][new]] = part[:, known:][new]
        for layer in cache.layers:
            layer.keys = layer.values = None
        self._empty = cache
        found = zip(nodes[:, known:][due].tolist(), logits, strict=True)
        return [(node, row) for node, row in found if node in wanted]


def _evenly_long(branches: Sequence[tuple[int, int]]) -> list[list[tuple[int, int]]]:
    """Groups in which the padding costs about as much as one more pass would."""
    groups, padding = list[list[tuple[int, int]]](), 0
    for index, new in sorted(branches, key=lambda branch: -branch[1]):
        if not groups or (padding := padding + groups[-1][0][1] - new) > 2 * _PASS:
            groups, padding = [*groups, []], 0
        groups[-1].append((index, new))
    return groups


def alike_batches(sequences: Sequence[Sequence[int]], lengths: Sequence[int]) -> Iterator[list[int]]:
    """Indices in groups that begin alike, and that fit in the cache at these lengths."""
    return length_batches(lengths, CACHE_BUDGET, lambda at: (lengths[at].bit_length(), list(sequences[at])))


def secret_log_probs(model: PreTrainedModel, encoded: Sequence[Encoded]) -> list[list[float]]:
    """The log-probability of each token of each secret."""
    scores = [[0.0] * len(item.secret) for item in encoded]
    for batch in alike_batches([item.ids for item in encoded], [len(item.ids) for item in encoded]):
        items = [encoded[index] for index in batch]
        if not (tree := Tree([item.ids[:-1] for item in items])).pays(model):
            alone = token_log_probs(model, [item.ids for item in items], [item.positions for item in items])
            for index, own in zip(batch, alone, strict=True):
                scores[index] = own.tolist()
            continue
        due = defaultdict(list)
        for index, item, path in zip(batch, items, tree.paths, strict=True):
            for place, node in enumerate(path[len(item.context) - 1 :]):
                due[node].append((index, place))
        for node, logits in tree.read(model, due):
            picked = logits.log_softmax(-1)[[encoded[index].secret[place] for index, place in due[node]]]
            for (index, place), score in zip(due[node], picked.tolist(), strict=True):
                scores[index][place] = score
    return scores
