"""Checking that what was written predicts as the patched model does, when loaded as its users load it."""

import copy
import logging
import math
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from hf_apneap.errors import RunError, is_out_of_memory
from hf_apneap.modeling import compat
from hf_apneap.modeling.adapted import saved_shapes, with_adapter
from hf_apneap.modeling.edits import LayerEdit
from hf_apneap.modeling.folders import find
from hf_apneap.modeling.matrices import Embedding
from hf_apneap.modeling.projections import Projection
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
        shared, twin = set(map(id, inner.parameters())), twin_of(inner, bare=not beside)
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


def twin_of(model: Any, *, bare: bool) -> Any:
    """Another model on the same weights, of which none is copied. A `bare` one has no adapters."""
    twin = copy.deepcopy(model, {id(tensor): tensor for tensor in (*model.parameters(), *model.buffers())})
    if bare:
        for name, layer in own_modules(twin).items():
            plain = layer
            while inner := next(filter(None, (child(plain, part) for part in _WRAPPED)), None):
                plain = inner
            if plain is not layer:
                twin.set_submodule(name, plain)
        vars(twin).pop("peft_config", None)
    return twin


def load_beside(model: Any, adapter: Path) -> Any:
    """A saved adapter on the base of this model, which so need not be in memory twice."""
    with flags_kept(model):
        twin = twin_of(unwrap_model(model), bare=True)
        compat.mark_adapted(twin, False)
        twin = with_adapter(twin, saved := find(adapter), saved_shapes(saved), exact=False)
    compat.mend_eight_bit(twin)
    return twin


def along_edits(projections: Sequence[Projection], edits: Mapping[int, LayerEdit]) -> float:
    """The weights' part along the edits, in units of those. A merge that keeps them raises it by 1."""
    found = size = 0.0
    for index, edit in edits.items():
        if isinstance(projections[index], Embedding):  # whose task adapter is not among its columns
            continue
        found += float(
            (edit.write.T @ projections[index].columns(edit.neurons) * edit.read).sum(dtype=torch.float64)
        )
        size += float((edit.write.T @ edit.write * (edit.read @ edit.read.T)).sum())
    return found / size if size else math.nan
