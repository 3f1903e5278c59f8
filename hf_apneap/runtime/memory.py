"""Trading time for memory: smaller batches after running out, and gradient checkpointing."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

import torch
from accelerate.utils import release_memory
from torch import nn
from torch.utils.checkpoint import checkpoint
from transformers import Cache, GradientCheckpointingLayer

from hf_apneap.errors import InputError, OutOfMemory, is_out_of_memory

logger = logging.getLogger(__name__)

T = TypeVar("T")

_MOST_HALVINGS = 10  # by then every batch is one sequence
_halvings = ContextVar("halvings", default=0)


def allowed(budget: int) -> int:
    """What is left of a batch's budget in tokens, within `BatchLimit.run`."""
    return budget >> _halvings.get()


class BatchLimit:
    """How often one run has had to halve its batches."""

    def __init__(self) -> None:
        self._halvings = 0

    def run(self, work: Callable[[], T]) -> T:
        """`work()`, started again with half the batches whenever memory runs out."""
        at_first = self._halvings
        while True:
            token = _halvings.set(self._halvings)
            try:
                return work()
            except (RuntimeError, MemoryError) as error:
                if isinstance(error, OutOfMemory) or not is_out_of_memory(error):
                    raise
            finally:
                _halvings.reset(token)
            # Outside the handler, where the traceback no longer holds the failed pass's tensors.
            release_memory()
            if self._halvings == _MOST_HALVINGS:
                self._halvings = at_first  # other work may still fit
                raise OutOfMemory(
                    "Out of memory with one sequence at a time. Load the model in bf16 or 4-bit, shorten "
                    "the texts, or edit with gradient_checkpointing."
                )
            self._halvings += 1
            logger.warning("Out of memory. Going on with batches of half the size.")


@contextmanager
def recomputing(model: nn.Module) -> Iterator[None]:
    """While open, a block's activations are computed again in the backward pass instead of being kept.

    transformers' own switch works only in training mode, which would turn dropout on.
    """
    blocks = [module for module in model.modules() if isinstance(module, GradientCheckpointingLayer)]
    if not blocks:
        raise InputError(f"{type(model).__name__} does not support gradient_checkpointing. Turn it off.")
    blocks = [block for block in blocks if getattr(block.forward, "func", None) is not _recomputed]
    replaced = [vars(block).get("forward") for block in blocks]  # accelerate's offloading puts one there
    for block in blocks:
        block.forward = partial(_recomputed, block.forward)
    try:
        yield
    finally:
        for block, forward in zip(blocks, replaced, strict=True):
            del block.forward
            if forward:
                block.forward = forward


def _recomputed(forward: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    cached = any(isinstance(value, Cache) for value in (*arguments, *options.values()))
    if cached or not torch.is_grad_enabled():  # a second pass would write to the cache twice
        return forward(*arguments, **options)
    return checkpoint(partial(forward, **options), *arguments, use_reentrant=False)
