"""Every use of a dependency's private API. None is touched until it is needed."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib.metadata import version
from typing import Any
from unittest.mock import patch

from torch import Tensor, nn

from hf_apneap.errors import RunError

_FAST_KERNEL = "support_avx512bf16_for_cpu"


@contextmanager
def _private(package: str, what: str) -> Iterator[None]:
    try:
        yield
    except (AttributeError, ImportError) as error:
        raise RunError(
            f"{package} {version(package)} has moved what hf-apneap uses to {what}. "
            f"Upgrade hf-apneap, or install an earlier {package}."
        ) from error


def check_peft() -> None:
    """transformers asks for a newer peft than pip knows of, and says so only once an adapter is loaded."""
    with _private("transformers", "check the version of peft"):
        from transformers.integrations.peft import MIN_PEFT_VERSION
        from transformers.utils import check_peft_version
    try:
        check_peft_version(MIN_PEFT_VERSION)
    except ValueError:
        raise RunError(
            f"transformers {version('transformers')} loads no adapter with peft {version('peft')}. "
            f"Run `pip install 'peft>={MIN_PEFT_VERSION}'`."
        ) from None


@contextmanager
def adapters_unseen() -> Iterator[None]:
    """While open, `from_pretrained` leaves off an adapter that lies beside the model's own weights."""
    with ExitStack() as stack:
        with _private("transformers", "load a model without the adapter beside it"):
            for module in ("models.auto.auto_factory", "integrations.peft"):
                stack.enter_context(
                    patch(f"transformers.{module}.find_adapter_config_file", return_value=None)
                )
        yield


def uncompiled(model: nn.Module) -> nn.Module | None:
    """The model inside what `torch.compile` returned."""
    if type(model).__name__ != "OptimizedModule":
        return None
    with _private("torch", "unwrap a compiled model"):
        return model.get_submodule("_orig_mod")


def offloaded_device(layer: Any) -> Any:
    with _private("accelerate", "find an offloaded layer's device"):
        return layer._hf_hook.execution_device


def is_stateful(model: Any) -> bool:
    """Whether the model keeps a state that cannot be forked. Most models have no such mark."""
    return getattr(model, "_is_stateful", False)


def has_gate(experts: nn.Module) -> bool:
    return hasattr(experts, "_apply_gate")


def apply_gate(experts: Any, gate_and_up: Tensor) -> Tensor:
    with _private("transformers", "compute fused experts' activations"):
        return experts._apply_gate(gate_and_up)


def key_when_loaded(model: nn.Module, key: str) -> str:
    """What transformers, which renames old checkpoints' keys, makes of this one."""
    with _private("transformers", "check an adapter's keys"):
        from transformers.conversion_mapping import get_model_conversion_mapping
        from transformers.core_model_loading import WeightRenaming

        for rule in get_model_conversion_mapping(model):
            if isinstance(rule, WeightRenaming):
                key = rule.rename_source_key(key)[0]
    return key


def forget_key_renamings(model: Any) -> None:
    """`load_adapter` leaves the adapter's renamings on the model, and saving would apply them to it."""
    model._weight_conversions = None


def mark_adapted(model: Any, adapted: bool) -> None:
    """Set what `load_adapter` sets, so that `disable_adapters` and its siblings work."""
    with _private("transformers", "mark a model as having adapters"):
        if model._hf_peft_config_loaded != adapted:
            model._hf_peft_config_loaded = adapted


def is_tuner(module: nn.Module) -> bool:
    with _private("peft", "recognise a model with adapters"):
        from peft.tuners.tuners_utils import BaseTuner
    return isinstance(module, BaseTuner)


def is_tuner_layer(module: nn.Module) -> bool:
    return isinstance(module, _peft_layer_types()[0])


def is_trained_copy(module: nn.Module) -> bool:
    """Whether this is PEFT's wrapper for `modules_to_save` or trainable tokens."""
    return isinstance(module, _peft_layer_types()[1])


@cache
def _peft_layer_types() -> tuple[type, type]:
    with _private("peft", "recognise an adapter's layers"):
        from peft.tuners.tuners_utils import BaseTunerLayer
        from peft.utils.other import AuxiliaryTrainingWrapper
    return BaseTunerLayer, AuxiliaryTrainingWrapper


def holds_adapters(layer: Any) -> bool:
    with _private("peft", "take an adapter off"):
        return bool(layer._all_available_adapter_names())


def dequantised(layer: nn.Module) -> Tensor:
    with _private("peft", "read quantised weights"):
        from peft.utils.integrations import dequantize_module_weight
    return dequantize_module_weight(layer)


@contextmanager
def plain_four_bit(model: nn.Module) -> Iterator[None]:
    """While open, 4-bit layers keep their usual layout.

    On a CPU with AVX512-BF16, bitsandbytes reorders their weights at the first inference, for a kernel that
    passes no gradient. Its own dequantisation then misreads them. It reorders them again when this closes.
    """
    layers: list[Any] = [item for item in model.modules() if getattr(item, _FAST_KERNEL, False)]
    try:
        for layer in layers:
            setattr(layer, _FAST_KERNEL, False)
            if getattr(layer.weight.quant_state, "packing_format_for_cpu", False):
                _restore_layout(layer.weight)
        yield
    finally:
        for layer in layers:
            setattr(layer, _FAST_KERNEL, True)


def _restore_layout(weight: Any) -> None:
    with _private("bitsandbytes", "read reordered 4-bit weights"):
        from bitsandbytes.functional import _convert_weight_packed_for_cpu_inverse

    # The library's inverse leaves plain scales transposed, and rounds nested ones a second time.
    state = weight.quant_state
    state.original_nested = False
    weight.data, _ = _convert_weight_packed_for_cpu_inverse(weight.data, state)
    state.absmax = state.absmax.T.flatten().float()


def mend_eight_bit(model: nn.Module) -> None:
    """PEFT moves a layer when it adds an adapter. An 8-bit one that has already run then loses its scales."""
    layer: Any
    for layer in model.modules():
        if type(layer).__name__ == "Linear8bitLt" and not is_tuner_layer(layer):
            with _private("bitsandbytes", "put an adapter on 8-bit weights"):
                if layer.weight.CB is not None and layer.weight.SCB is None:
                    layer.weight.SCB = layer.state.SCB
