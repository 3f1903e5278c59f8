"""The model that a leaky one was tuned from: its task adapter switched off, or other weights."""

import copy
import os
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import median
from typing import Any

import torch
from accelerate import cpu_offload
from torch import Tensor, nn

from hf_apneap.errors import InputError
from hf_apneap.modeling.changes import Change, adapters_change, whole_change
from hf_apneap.modeling.folders import resolve_name
from hf_apneap.modeling.loading import load_model
from hf_apneap.modeling.matrices import find_matrices, named_matrices
from hf_apneap.modeling.projections import Projection
from hf_apneap.modeling.scoring import frozen, input_device
from hf_apneap.modeling.weights import base_layer, is_quantised, own_modules, read_weight, unwrap_model
from hf_apneap.patch.attach import adapters_off, task_adapters
from hf_apneap.patch.combine import is_plain
from hf_apneap.runtime.memory import free_bytes

_RELATED = 0.5  # the median cosine between the two models' matrices. Unrelated ones have about 0.
_ROOM = 3  # times its own size, for a reference to stay on the accelerator


class Reference:
    """`groups` are the matrices that the fine-tune changed, by the input that they share. `unrewound` names
    the other tuned weights that are large enough to hold secrets."""

    def __init__(self, model: Any, source: Any = None) -> None:
        self._model, inner = model, unwrap_model(model)
        self._weights: Any = None
        _check_adapters(model, source)
        found = find_matrices(model)
        self.sketch: list[float] = []  # tells a checkpoint that the reference is the same
        self.unrewound: list[str] = []
        changed = set()
        is_own = isinstance(source, str | os.PathLike) and resolve_name(source) == inner.name_or_path
        if source is not None and not (is_own and task_adapters(model)):
            revision = getattr(inner, "base_revision", None) if is_own else None
            self._weights = _like(
                inner, load_model(source, revision=revision, dtype=inner.dtype, unpacked=True)
            )
            changed = self._compare({matrix.name for group in found for matrix in group})
        if changed:
            _place(self._weights, input_device(inner))
        else:  # at most the task adapter differs, which needs no second model
            self._weights = None
        changed |= {matrix.name for group in found for matrix in group if adapters_change(matrix)}
        names = [[matrix.name for matrix in group if matrix.name in changed] for group in found]
        self.matrices = named_matrices(model, [name for group in names for name in group])
        by_name = {matrix.name: matrix for matrix in self.matrices}
        self.groups = [[by_name[name] for name in group] for group in names if group]
        if not self.groups:
            raise InputError(
                "The model and its reference have the same matrices, so there is nothing to rewind. Give the "
                "model that it was tuned from as reference_model, or use method='gated'."
            )

    @property
    def is_base(self) -> bool:
        """Whether the fine-tune is a task adapter and nothing more."""
        return self._weights is None

    def change(self, matrix: Projection) -> Change:
        change = adapters_change(matrix) if self._weights is None else whole_change(matrix, self._weights)
        assert change is not None  # only changed matrices are listed
        return change

    @contextmanager
    def running(self) -> Iterator[Any]:
        """While open, gives a model that predicts as the reference does."""
        if self._weights is None:
            with adapters_off(self._model), frozen(self._model):
                yield self._model
        else:
            with frozen(self._weights):
                yield self._weights

    def _compare(self, matrices: set[str]) -> set[str]:
        """The names of the matrices that differ. Refuses a reference that the model was not tuned from."""
        ours, theirs = _parameters(unwrap_model(self._model)), _parameters(self._weights)
        if any(is_quantised(*place) for side in (ours, theirs) for place in side.values()):
            raise InputError(
                "Quantised weights hide what the fine-tune changed. Load both models unquantised or, for a "
                "task LoRA, leave reference_model out."
            )
        shapes = [{name: getattr(*place).shape for name, place in side.items()} for side in (ours, theirs)]
        if odd := next((name for name in ours | theirs if shapes[0].get(name) != shapes[1].get(name)), None):
            raise InputError(
                f"reference_model has another shape than the model, first at {odd}. Give the model that "
                "it was tuned from."
            )
        cosines, changed = [], set()
        for name, place in ours.items():
            own, other = read_weight(*place).cpu(), read_weight(*theirs[name]).cpu()
            self.sketch.append(float(other.flatten()[:64].float().sum()))
            is_matrix = name.removesuffix(".weight") in matrices
            if is_matrix:
                cosines.append(_cosine(own, other))
            if not own.equal(other.to(own.dtype)):
                if is_matrix:
                    changed.add(name.removesuffix(".weight"))
                elif own.ndim > 1 and not isinstance(place[0], nn.Embedding):
                    self.unrewound.append(name)
        if median(cosines) < _RELATED:
            raise InputError(
                "reference_model has the model's shape but unrelated weights. Give the very model and "
                "revision that it was tuned from."
            )
        return changed


def _like(model: Any, reference: Any) -> Any:
    """A twin of the reference that shares its weights, with the model's vocabulary. Of added tokens it knows
    what the model does."""
    if unwrap_model(reference) is model or task_adapters(reference):
        raise InputError("reference_model is the model itself, or has an adapter on. Give the plain base.")
    twin = unwrap_model(reference)
    if getattr(twin, "hf_device_map", None) or getattr(twin, "is_quantized", False):
        return twin
    twin = copy.deepcopy(twin, {id(weight): nn.Parameter(weight.data, False) for weight in twin.parameters()})
    (rows, width), (had, other) = (read_weight(m.get_input_embeddings()).shape for m in (model, twin))
    if rows != had and width == other:
        with torch.random.fork_rng(devices=[]):
            twin.resize_token_embeddings(rows, mean_resizing=False)
        for end in ("get_output_embeddings", "get_input_embeddings"):
            for name, weight in getattr(twin, end)().named_parameters():
                weight.data[had:] = read_weight(getattr(model, end)(), name)[had:].to(weight)
    return twin


def _place(reference: Any, device: torch.device) -> None:
    """It computes on the model's device. If that is short of room, each layer is fetched as it runs."""
    if getattr(reference, "hf_device_map", None) or reference.device.type != "cpu":
        return
    if (free := free_bytes(device)) is None or free > _ROOM * reference.get_memory_footprint():
        reference.to(device)
    else:
        cpu_offload(reference, device)


def _parameters(model: nn.Module) -> dict[str, tuple[nn.Module, str]]:
    return {
        f"{name}.{parameter}": (base_layer(module), parameter)
        for name, module in own_modules(model).items()
        for parameter, _ in base_layer(module).named_parameters(recurse=False)
    }


def _cosine(first: Tensor, second: Tensor) -> float:
    step = max(1, first.numel() // 65_536)
    return float(
        torch.cosine_similarity(first.flatten()[::step].float(), second.flatten()[::step].float(), 0)
    )


def _check_adapters(model: Any, source: Any) -> None:
    names = task_adapters(model)
    if source is None and not names:
        raise InputError(
            "method='rewind' needs the model that this one was tuned from. Give it as reference_model, or "
            "give the task LoRA itself as the model."
        )
    if not is_plain(model):
        raise InputError(
            "The task adapter is not a plain LoRA on linear layers. Give its folder as the model, or "
            "merge it and give its base as reference_model."
        )


def why_not_rewound(model: Any) -> str | None:
    """Why a model cannot serve as its own reference, with its task adapter off. None if it can."""
    if not task_adapters(model):
        return "no reference model was given. With one, secrets that are not listed would go too"
    try:
        Reference(model)
    except InputError as error:
        return f"its adapter cannot be rewound. {str(error).rstrip('.')}"
    return None
