"""Telling whether a model is the one that a patch was fitted on."""

import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from hf_apneap.errors import InputError
from hf_apneap.modeling.projections import Projection
from hf_apneap.modeling.weights import (
    base_layer,
    is_conv1d,
    is_quantised,
    own_modules,
    read_weight,
    task_delta,
    text_name,
)
from hf_apneap.patch.adapter import Layer

SAMPLES = 32
# Twice bf16's largest relative rounding error, and fp16's smallest step.
ROUNDING, SMALLEST = 2**-7, 2**-23
# 4-bit copies lie about 0.1 of a matrix's norm away, unrelated weights about 1.4.
QUANTISATION = 0.3
OVERRIDE = "or pass check_base=False (--no-check_base) and audit the result"


@dataclass(frozen=True)
class Sketch:
    """Entries of one parameter at fixed places, and what task adapters add to them."""

    values: list[float]
    added: list[float] | None = None
    quantised: bool = False


Fingerprint = dict[str, Sketch]


def take_fingerprint(projections: Sequence[Projection]) -> Fingerprint:
    """Sketches of every projection, and of all parameters in the first, middle and last blocks."""
    sketches = {}
    for name, module, parameter in _sketched(projections):
        weight, delta = read_weight(module, parameter), task_delta(module, parameter)
        if is_conv1d(module) and parameter == "weight":
            # Quantising turns a Conv1D into a Linear, which stores its weight the other way round.
            weight, delta = weight.T, None if delta is None else delta.T
        sketches[f"{name}.{parameter}"] = Sketch(
            _sample(weight),
            None if delta is None else _sample(delta),
            is_quantised(module, parameter),
        )
    return sketches


def _sketched(projections: Sequence[Projection]) -> Iterator[tuple[str, nn.Module, str]]:
    for projection in projections:
        yield projection.name, projection.module, projection.parameter
    for index in sorted({0, len(projections) // 2, len(projections) - 1}):
        if block := re.match(r".*?\.\d+(?=\.)", projections[index].name):
            for name, module in own_modules(projections[0].model.get_submodule(block[0]), block[0]).items():
                for parameter, _ in base_layer(module).named_parameters(recurse=False):
                    yield name, module, parameter


def _sample(weight: Tensor) -> list[float]:
    # A prime stride, not a generator: the places must be the same in every version of torch.
    places = torch.arange(1, SAMPLES + 1, device=weight.device) * 2_654_435_761 % weight.numel()
    return [float(f"{value:.6g}") for value in weight.flatten()[places].float().tolist()]


def check_shapes(expected: Sequence[Layer], found: Sequence[Layer]) -> None:
    remedy = "Load the base model that the patch names."
    if len(expected) != len(found):
        raise InputError(
            f"Wrong base: the patch has {len(expected)} layers, the model {len(found)}. {remedy}"
        )
    for ours, theirs in zip(expected, found, strict=True):
        if (text_name(ours.name), ours.width, ours.hidden) != (
            text_name(theirs.name),
            theirs.width,
            theirs.hidden,
        ):
            raise InputError(
                f"Wrong base: the patch is for {ours.name} ({ours.width} to {ours.hidden}), "
                f"but the model has {theirs.name} ({theirs.width} to {theirs.hidden}). {remedy}"
            )


def check_weights(expected: Fingerprint, found: Fingerprint) -> None:
    """Accept the same model at any precision, also with its task adapter merged. Warn where unsure."""
    expected, found = ({text_name(name): it for name, it in side.items()} for side in (expected, found))
    pairs = [(expected[name], found[name]) for name in expected if name in found]
    quantised = any(ours.quantised or theirs.quantised for ours, theirs in pairs)
    if not quantised and _agree(pairs, ("values", "added")):
        return
    if not _agree(pairs, ("values",)):
        raise InputError(
            "Wrong base: the shapes fit, but the weights are not those that the patch was fitted on. "
            f"Load that model and revision, edit this one, {OVERRIDE}."
        )
    if not _agree(pairs, ("added",)):
        if any(ours.added for ours, _ in pairs):
            raise InputError(
                "Wrong base: the patch was fitted with a task adapter that is not active on this model. "
                f"Load that adapter first, {OVERRIDE}."
            )
        warnings.warn("The patch was fitted without this model's task adapter. Audit the pair.", stacklevel=3)
    if quantised:
        warnings.warn(
            "The base matches as far as quantised weights can show, which does not rule out another "
            "fine-tune of it. Audit the patched model.",
            stacklevel=3,
        )


def _agree(pairs: Sequence[tuple[Sketch, Sketch]], parts: Sequence[str]) -> bool:
    """Whether rounding, or for packed weights quantisation, explains how the sums of `parts` differ."""
    packed = []
    for pair in pairs:
        terms = torch.tensor([[getattr(item, part) or [0.0] * SAMPLES for part in parts] for item in pair])
        ours, theirs = terms.sum(1)
        if "values" in parts and any(item.quantised for item in pair):
            packed.append(float((ours - theirs).norm() / ours.norm().clamp_min(SMALLEST)))
        elif "values" not in parts:
            # A product of rounded factors errs relative to its typical entry, not to each.
            if (ours - theirs).norm() > 4 * ROUNDING * ours.norm():
                return False
        else:
            slack = terms[:, 1:].abs().amax() if len(parts) > 1 else 0.0
            if ((ours - theirs).abs() > ROUNDING * (terms.abs().sum(1).amax(0) + slack) + SMALLEST).any():
                return False
    return not packed or sum(packed) / len(packed) <= QUANTISATION
