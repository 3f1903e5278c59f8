"""The model that a leaky one was tuned from: its task adapter switched off, or other weights."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import torch
from torch import Tensor, nn

from hf_apneap.errors import InputError
from hf_apneap.modeling import compat
from hf_apneap.modeling.changes import Change, adapters_change, whole_change
from hf_apneap.modeling.loading import load_model
from hf_apneap.modeling.matrices import find_matrices, named_matrices
from hf_apneap.modeling.projections import Projection
from hf_apneap.modeling.scoring import frozen
from hf_apneap.modeling.weights import base_layer, is_quantised, own_modules, read_weight, unwrap_model
from hf_apneap.patch.attach import adapters_off, task_adapters
from hf_apneap.patch.combine import is_plain_lora

logger = logging.getLogger(__name__)

_RELATED = 0.5  # the median cosine between the two models' matrices. Unrelated ones have about 0.
_MERGE_FIRST = "Merge it into the model, and give its base as reference_model."


class Reference:
    """`groups` are the matrices that the fine-tune changed, by the input that they share.

    A reference that is given by name stays on disk, and is read one layer at a time.
    """

    def __init__(self, model: Any, source: Any = None) -> None:
        self._model = model
        self._weights: Any = None
        _check_adapters(model, source)
        found = find_matrices(model)
        self.sketch: list[float] = []  # tells a checkpoint that the reference is the same
        changed = set()
        if source is not None:
            self._scratch = TemporaryDirectory()
            self._weights = load_model(
                source, dtype=unwrap_model(model).dtype, offload_folder=self._scratch.name
            )
            changed = self._compare({matrix.name for group in found for matrix in group})
        if not changed:  # at most the task adapter differs, which needs no second model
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
            with adapters_off(self._model):
                yield self._model
        else:
            with frozen(self._weights):
                yield self._weights

    def _compare(self, matrices: set[str]) -> set[str]:
        """The names of the matrices that differ. Refuses a reference that the model was not tuned from."""
        if self._weights is self._model or task_adapters(self._weights):
            raise InputError(
                "reference_model is the model itself, or has an adapter on. Give the plain base."
            )
        self._weights = unwrap_model(self._weights)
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
                "it was tuned from, with its embeddings resized if tokens were added."
            )
        cosines, changed, others = [], set(), []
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
                    others.append(name)
        if median(cosines) < _RELATED:
            raise InputError(
                "reference_model has the model's shape but unrelated weights. Give the very model and "
                "revision that it was tuned from."
            )
        _warn_of(others)
        return changed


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


def _warn_of(names: Sequence[str]) -> None:
    if names:
        logger.warning(
            "%d tuned weights, such as %s, cannot be rewound and may hold secrets. Audit the result.",
            len(names),
            names[0],
        )


def _check_adapters(model: Any, source: Any) -> None:
    names = task_adapters(model)
    if source is None and not names:
        raise InputError(
            "method='rewind' needs the model that this one was tuned from. Give it as reference_model, or "
            "give the task LoRA itself as the model."
        )
    for name in names:
        config = unwrap_model(model).peft_config[name]
        if not is_plain_lora(model, name) or config.target_parameters:
            raise InputError(f"Adapter {name!r} is not a plain LoRA on linear layers. {_MERGE_FIRST}")
    if names and any(map(compat.is_trained_copy, model.modules())):
        raise InputError(f"The task adapter also trained whole modules or tokens. {_MERGE_FIRST}")


def why_not_rewound(model: Any) -> str | None:
    """Why a model cannot serve as its own reference, with its task adapter off. None if it can."""
    if not task_adapters(model):
        return "no reference model was given. With one, secrets that are not listed would go too"
    try:
        Reference(model)
    except InputError as error:
        return f"its adapter cannot be rewound. {str(error).rstrip('.')}"
    return None
