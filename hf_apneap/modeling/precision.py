"""Quicker arithmetic for the passes whose rounding does not reach a reported figure."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import PreTrainedModel

from hf_apneap.modeling.scoring import TOKEN_BUDGET, input_device

_SPELT_OUT = ("NewGELUActivation", "FastGELUActivation")


@contextmanager
def quick_arithmetic(model: PreTrainedModel, *, bf16: bool) -> Iterator[None]:
    """While open, a GELU that is spelt out in eight operations runs as torch's one.

    With `bf16`, the model's own passes also run under autocast. Sums, losses and the optimiser do not.
    """
    with ExitStack() as undo, ExitStack() as in_pass:

        def begin(*_: object) -> None:
            in_pass.enter_context(torch.autocast(input_device(model).type, torch.bfloat16))

        for module in model.modules():
            if type(module).__name__ in _SPELT_OUT and "forward" not in vars(module):
                module.forward = partial(torch.nn.functional.gelu, approximate="tanh")
                undo.callback(delattr, module, "forward")
        if bf16:
            undo.enter_context(model.register_forward_pre_hook(begin))
            undo.enter_context(model.register_forward_hook(lambda *_: in_pass.close(), always_call=True))
        yield


def quick_backwards(model: PreTrainedModel, longest: int) -> AbstractContextManager[None]:
    """A CPU's fused attention is slow to run backwards in half precision, and short texts can do without."""
    slow = input_device(model).type == "cpu" and model.dtype.itemsize < 4 and longest <= TOKEN_BUDGET
    return sdpa_kernel(SDPBackend.MATH) if slow else nullcontext()
