"""Sharing work among the processes that accelerate finds."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import torch
from accelerate import PartialState
from accelerate.utils import broadcast, broadcast_object_list, gather_object, parse_flag_from_env, reduce
from torch import Tensor
from transformers import PreTrainedModel

from hf_apneap.runtime.memory import BatchLimit

T = TypeVar("T")
R = TypeVar("R")


def cpu_has_bf16() -> bool:
    """Such a CPU is twice as quick in bfloat16 as in float32. Others take many times longer."""
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


class Workers:
    """The processes of one run. Each holds the whole model and all the records, and works on its share.

    All of them must make the same calls in the same order. Figures pass between them, never text.
    """

    def __init__(self) -> None:
        # accelerate joins CPU processes only when told to. Left apart, they would all write the same files.
        # Nor does it join them on a Mac's GPU.
        device = torch.accelerator.current_accelerator(check_available=True)
        several_on_cpu = int(os.environ.get("WORLD_SIZE", 1)) > 1 and (device is None or device.type == "mps")
        self._state = PartialState(cpu=several_on_cpu or parse_flag_from_env("ACCELERATE_USE_CPU"))
        self.count: int = self._state.num_processes
        self.is_main: bool = self._state.is_main_process
        self.device: torch.device = self._state.device
        self.run = BatchLimit(self.device).run

    def place(self, model: PreTrainedModel) -> None:
        """Move a model to this process's device, unless it has been placed or quantised."""
        placed = getattr(model, "hf_device_map", None) or getattr(model, "is_quantized", False)
        if not placed and model.device.type == "cpu":
            model.to(self._state.device)

    def share(self, items: Sequence[T]) -> Sequence[T]:
        return items[self._state.process_index :: self.count]

    def map(self, work: Callable[[Sequence[T]], Sequence[R]], items: Sequence[T]) -> list[R]:
        """`work(items)`, which gives one result for each item, with each process doing its share."""
        own = self.share(items)
        shares = gather_object([self.run(lambda: work(own)) if own else []])
        return [shares[index % self.count][index // self.count] for index in range(len(items))]

    def each(self, work: Callable[[T], R], tasks: Sequence[T]) -> Iterator[R]:
        """The result of each task in turn, with one task in each process at a time."""
        for start in range(0, len(tasks), self.count):
            yield from self.map(lambda own: [work(own[0])], tasks[start : start + self.count])

    def add_up(self, tensors: Iterable[Tensor]) -> None:
        """Replace each tensor by its sum over the processes."""
        self._exchange(list(tensors), lambda flat: reduce(flat, "sum"))

    def follow_main(self, tensors: Iterable[Tensor]) -> None:
        """Replace each tensor by the main process's, from which it may differ by rounding."""
        self._exchange(list(tensors), broadcast)

    def from_main(self, value: T) -> T:
        return broadcast_object_list([value])[0]

    def least(self, count: int) -> int:
        return min(gather_object([count]))

    def any(self, flag: bool) -> bool:
        return any(gather_object([flag]))

    def wait(self) -> None:
        self._state.wait_for_everyone()

    @torch.no_grad()
    def _exchange(self, tensors: list[Tensor], collective: Callable[[Tensor], Tensor]) -> None:
        if self.count > 1 and tensors:
            flat = collective(torch.cat([tensor.flatten().to(self._state.device) for tensor in tensors]))
            for tensor, part in zip(tensors, flat.split([t.numel() for t in tensors]), strict=True):
                tensor.copy_(part.view(tensor.shape))
