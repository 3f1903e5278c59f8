"""Checking that what was written predicts as the patched model does, when loaded as its users load it."""

import copy
import logging
import warnings
from pathlib import Path
from typing import Any

import torch

from hf_apneap.errors import RunError, is_out_of_memory
from hf_apneap.modeling import compat
from hf_apneap.modeling.scoring import frozen, logits_for
from hf_apneap.modeling.weights import child, execution_device, own_modules, unwrap_model
from hf_apneap.patch.attach import flags_kept, task_adapters

logger = logging.getLogger(__name__)

# What rounding may move the logits by, relative to their spread.
_FULL_PRECISION, _HALF_PRECISION = 2e-4, 0.1
_DOUBTFUL = 3  # up to so many times that, it may be a deep model's rounding or a router's near tie
_NAME = "written"
_WRAPPED = ("base_layer", "original_module", "token_adapter")  # where PEFT keeps the model's own layer


class Predictions:
    """A model's logits on fixed tokens."""

    @torch.no_grad()
    def __init__(self, model: Any) -> None:
        inner = unwrap_model(model)
        size, generator = (
            min(inner.config.get_text_config().vocab_size, 2000),
            torch.Generator().manual_seed(0),
        )
        tokens = torch.randint(size // 8, size, (2, 16), generator=generator).tolist()
        with frozen(model):
            logits = logits_for(model, tokens, [range(1, 16)] * 2).cpu().nan_to_num(neginf=0)
        self.logits = logits - logits.mean(1, keepdim=True)
        exact = inner.dtype == torch.float32 and not getattr(inner, "is_quantized", False)
        self.rounding = _FULL_PRECISION if exact else _HALF_PRECISION

    def distance(self, other: "Predictions") -> float:
        if self.logits.shape != other.logits.shape:
            return torch.inf
        return float((self.logits - other.logits).norm() / self.logits.norm().clamp(min=1e-12))

    def check(self, model: Any, what: str, remedy: str) -> None:
        found = Predictions(model)
        distance, rounding = self.distance(found), max(self.rounding, found.rounding)
        if not distance <= _DOUBTFUL * rounding:
            raise RunError(f"{what.capitalize()} does not predict as the patched model does. {remedy}")
        if distance > rounding:
            logger.warning(
                "The logits of %s are off by %.2f%%, perhaps by rounding. Audit it.", what, 100 * distance
            )


def check_adapter(model: Any, folder: Path, expected: Predictions, *, alone: bool) -> None:
    """Stock `load_adapter` on a twin of the unpatched model. With `alone`, without its task adapters."""
    what, remedy = "the saved adapter", "Do not deploy it. Ship the merged model (`hf-apneap merge`)."
    if any(parameter.is_meta for parameter in model.parameters()):
        logger.warning("The model is offloaded, so the saved adapter was not loaded again. Audit it.")
        return
    inner, beside = unwrap_model(model), [] if alone else task_adapters(model)
    with flags_kept(model), torch.random.fork_rng(devices=[]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Already found a `peft_config`")  # the task adapter's
        shared = {id(tensor): tensor for tensor in (*inner.parameters(), *inner.buffers())}
        twin = copy.deepcopy(inner, dict(shared))  # no weight is copied
        if not beside:
            _strip(twin)
        compat.mark_adapted(twin, bool(beside))
        try:
            twin.load_adapter(str(folder), _NAME)
            twin.set_adapter([*beside, _NAME] if beside else _NAME)
        except (ValueError, TypeError, RuntimeError, KeyError) as error:
            if is_out_of_memory(error) or not beside:
                raise RunError(
                    f"transformers could not load {what} ({type(error).__name__}). {remedy}"
                ) from error
            logger.warning("Stock load_adapter cannot put the patch beside this task adapter. Merge the two.")
            return
        for layer in filter(compat.is_tuner_layer, twin.modules()):
            for weight in (weight for weight in layer.parameters() if id(weight) not in shared):
                weight.data = weight.data.to(execution_device(layer))
        compat.mend_eight_bit(twin)
        expected.check(twin, what, remedy)


def _strip(model: Any) -> None:
    for name, layer in own_modules(model).items():
        plain = layer
        while inner := next(filter(None, (child(plain, part) for part in _WRAPPED)), None):
            plain = inner
        if plain is not layer:
            model.set_submodule(name, plain)
    vars(model).pop("peft_config", None)
