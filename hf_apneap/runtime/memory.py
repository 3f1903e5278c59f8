"""Trading time for memory: batches that suit what is free, and gradient checkpointing."""

import logging
import math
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
_FOR_A_BATCH, _MOST_DOUBLINGS = 4e9, 4  # the free bytes that a batch's budget is meant for
_scale = ContextVar("scale", default=1.0)


def free_bytes(device: torch.device | None) -> int | None:
    """Of an accelerator, with what torch holds in reserve. None where that is not known, as on a CPU."""
    if device is None or device.type not in ("cuda", "xpu"):
        return None
    own = getattr(torch, device.type)
    return own.mem_get_info(device)[0] + own.memory_reserved(device) - own.memory_allocated(device)


def allowed(budget: int) -> int:
    """What a batch's budget comes to, within `BatchLimit.run`."""
    return int(budget * _scale.get())


class BatchLimit:
    """Batches grow with the device's free memory, and are halved each time that it has run out."""

    def __init__(self, device: torch.device | None = None) -> None:
        self._device, self._halvings = device, 0

    def run(self, work: Callable[[], T]) -> T:
        """`work()`, started again with half the batches whenever memory runs out."""
        at_first = self._halvings
        doublings = min(
            _MOST_DOUBLINGS, int(math.log2(max(1, (free_bytes(self._device) or 0) / _FOR_A_BATCH)))
        )
        while True:
            token = _scale.set(2.0 ** (doublings - self._halvings))
            try:
                return work()
            except (RuntimeError, MemoryError) as error:
                if isinstance(error, OutOfMemory) or not is_out_of_memory(error):
                    raise
            finally:
                _scale.reset(token)
            # Outside the handler, where the traceback no longer holds the failed pass's tensors.
            release_memory()
            if self._halvings >= _MOST_HALVINGS + doublings:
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
