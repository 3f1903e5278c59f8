"""Each layer's MLP output projection, whose input channels are the neurons."""

import inspect
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from hf_apneap.errors import InputError
from hf_apneap.modeling import compat
from hf_apneap.modeling.weights import (
    base_layer,
    is_adapted,
    is_conv1d,
    own_modules,
    read_weight,
    task_delta,
    unwrap_model,
)

# Only modules that mix tokens (attention, state spaces, convolutions) are told about other positions.
_MIXER_ARGUMENT = re.compile("mask|cache|past|position|alibi")
# Settles the one case that shapes cannot: an MLP exactly as wide as the residual stream.
_USUAL_NAMES = ("c_proj", "dense_4h_to_h", "fc2", "fc_out", "down_proj")


@dataclass(frozen=True)
class Projection:
    """One layer's MLP output projection: `width` neurons in, `hidden` channels out.

    `index` is its place among the projections that were found. By default there is one in each block.
    """

    name: str
    index: int
    width: int
    hidden: int
    model: nn.Module = field(repr=False)
    experts: int = 0
    parameter: str = "weight"

    @property
    def block(self) -> int | None:
        """The number of its block, as PEFT's `layers_to_transform` reads it from the name."""
        number = re.search(r"\.(\d+)\.", self.name)
        return int(number[1]) if number else None

    @property
    def module(self) -> nn.Module:
        """Looked up at each use, because adding or removing an adapter replaces the module."""
        return self.model.get_submodule(self.name)

    def columns(self, neurons: Tensor) -> Tensor:
        """What each neuron writes: W[:, neurons] as float32 on the CPU, (hidden, len(neurons)).

        W includes any task adapter, and excludes the patch.
        """
        weight = read_weight(self.module, self.parameter).float().cpu()
        if (delta := task_delta(self.module, self.parameter)) is not None:
            weight = weight + delta.cpu()
        return self.as_matrix(weight)[:, neurons.cpu()]

    def as_matrix(self, weight: Tensor) -> Tensor:
        """The stored weight as (hidden, width)."""
        return weight.T if is_conv1d(self.module) else weight

    def flattened(self, inputs: Tensor) -> Tensor:
        return inputs.reshape(-1, self.width)

    @contextmanager
    def replace_activations(self, change: Callable[[Tensor], Tensor]) -> Iterator[None]:
        """While open, the projection reads `change(activations)`; both are (batch × tokens, width)."""

        def hook(_: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
            changed = change(inputs[0].reshape(-1, self.width))
            return (changed.reshape(inputs[0].shape).to(inputs[0].dtype), *inputs[1:])

        with self.module.register_forward_pre_hook(hook):
            yield

    @contextmanager
    def add_to_output(self, shift: Callable[[Tensor], Tensor]) -> Iterator[None]:
        """While open, `shift(activations)`, (batch × tokens, hidden), is added to the output."""

        def hook(_: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
            return output + shift(self.flattened(inputs[0])).reshape(output.shape).to(output)

        with self.module.register_forward_hook(hook):
            yield


@dataclass(frozen=True)
class FusedExperts(Projection):
    """A layer's experts as one projection: neuron `expert * intermediate + i`, times its routing weight."""

    def as_matrix(self, weight: Tensor) -> Tensor:
        transposed = getattr(base_layer(self.module), "is_transposed", False)
        return (weight.transpose(1, 2) if not transposed else weight).reshape(self.width, self.hidden).T

    def _activations(self, experts: Any, states: Tensor, chosen: Tensor, routing: Tensor) -> Tensor:
        """(tokens, hidden) to (tokens, width). The fused kernels never expose these, so they are redone."""
        states = states.reshape(-1, self.hidden)
        activations = states.new_zeros(len(states), self.experts, self.width // self.experts)
        for expert in chosen.unique().tolist():
            tokens, slots = torch.where(chosen == expert)
            weight = experts.gate_up_proj[expert]
            bias = experts.gate_up_proj_bias[expert] if experts.has_bias else None
            both = functional.linear(states[tokens], weight.T if experts.is_transposed else weight, bias)
            weighted = compat.apply_gate(experts, both) * routing[tokens, slots, None]
            activations[:, expert].index_add_(0, tokens, weighted.to(states.dtype))
        return activations.flatten(1)

    @contextmanager
    def replace_activations(self, change: Callable[[Tensor], Tensor]) -> Iterator[None]:
        def difference(activations: Tensor) -> Tensor:
            # Expert by expert: as one matrix the weight would be a copy, kept until the backward pass.
            experts = base_layer(self.module)
            weight = getattr(experts, self.parameter)
            changed = (change(activations) - activations).to(weight.dtype).unflatten(1, (self.experts, -1))
            return torch.bmm(changed.transpose(0, 1), weight if experts.is_transposed else weight.mT).sum(0)

        with self.add_to_output(difference):
            yield

    @contextmanager
    def add_to_output(self, shift: Callable[[Tensor], Tensor]) -> Iterator[None]:
        def hook(experts: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any], output: Tensor) -> Tensor:
            activations = self._activations(experts, *args, *kwargs.values())
            return output + shift(activations).reshape(output.shape).to(output)

        # On the inner module, since PEFT folds adapters into the experts' weights only while that runs.
        with base_layer(self.module).register_forward_hook(hook, with_kwargs=True):
            yield


def find_projections(model: nn.Module, target_modules: Sequence[str] | None = None) -> list[Projection]:
    """The projections of the text decoder's layers, in order. Names are those of the unwrapped model."""
    model = unwrap_model(model)
    config = model.config.get_text_config()
    if getattr(config, "slow_but_exact", False) and getattr(config, "pretraining_tp", 1) > 1:
        raise InputError(
            "With slow_but_exact this model bypasses adapters. Load it with slow_but_exact=False."
        )
    modules = own_modules(model)
    if target_modules:
        names = _named(modules, target_modules)
    elif model.config.is_encoder_decoder:
        names = []
    else:
        names = _by_structure(model, modules)
    if not names:
        raise InputError(
            f"No MLP output projection was found in {type(model).__name__}, which must be a causal language "
            "model with dense MLPs or fused experts. If it has one, name it in target_modules."
        )
    check_adapters(model, [modules[name] for name in names])
    return [_describe(model, name, index) for index, name in enumerate(names)]


def _describe(model: nn.Module, name: str, index: int) -> Projection:
    module = model.get_submodule(name)
    if shape := linear_shape(module):
        return Projection(name, index, *shape, model)
    experts = base_layer(module)
    if experts.down_proj.is_meta:
        raise InputError("Fused experts that are offloaded cannot take an adapter. Keep them in memory.")
    count, hidden, intermediate = (experts.down_proj.mT if experts.is_transposed else experts.down_proj).shape
    return FusedExperts(name, index, count * intermediate, hidden, model, count, "down_proj")


def linear_shape(module: nn.Module) -> tuple[int, int] | None:
    """Channels in and out, also of a packed weight; `None` for anything but a linear layer."""
    layer = base_layer(module)
    if isinstance(layer, nn.Linear):
        return layer.in_features, layer.out_features
    return (layer.weight.shape[0], layer.weight.shape[1]) if is_conv1d(layer) else None


def _is_fused(module: nn.Module) -> bool:
    layer = base_layer(module)
    weights = [getattr(layer, name, None) for name in ("gate_up_proj", "down_proj")]
    stacked = all(isinstance(weight, Tensor) and weight.ndim == 3 for weight in weights)
    standard = compat.has_gate(layer) and hasattr(layer, "is_transposed")
    return stacked and standard and not getattr(layer, "has_post_expert_norm", False)


def _named(modules: dict[str, nn.Module], endings: Sequence[str]) -> list[str]:
    usable = [name for name, module in modules.items() if linear_shape(module) or _is_fused(module)]
    for ending in endings:
        if not any(f".{name}".endswith(f".{ending}") for name in usable):
            raise InputError(
                f"target_modules names {ending!r}, but no linear layer's name ends so. "
                "See model.named_modules(), or leave target_modules out."
            )
    return [name for name in usable if f".{name}".endswith(tuple(f".{ending}" for ending in endings))]


def _by_structure(model: Any, modules: dict[str, nn.Module]) -> list[str]:
    """One projection for each block that has an MLP, from the stack nearest to the token embeddings.

    Parts with a config of their own, such as a vision tower, are left out.
    """
    embeddings = model.get_input_embeddings()
    path = next((name for name, module in modules.items() if module is embeddings), "").split(".")
    hidden = getattr(model.config.get_text_config(), "hidden_size", None)
    for_images_only = getattr(model.config.get_text_config(), "cross_attention_layers", None) or ()
    parts = (getattr(model.config, key, None) for key in model.config.sub_configs)
    foreign = tuple({type(part) for part in parts if part and part is not model.config.get_text_config()})
    towers = tuple(f"{n}." for n, m in modules.items() if isinstance(getattr(m, "config", None), foreign))
    stacks = [n for n, m in modules.items() if isinstance(m, nn.ModuleList) and not n.startswith(towers)]
    outermost = [name for name in stacks if not name.startswith(tuple(f"{other}." for other in stacks))]
    for depth in reversed(range(len(path))):
        found = [
            [
                name
                for index, block in modules[stack].named_children()
                if int(index) not in for_images_only
                and (name := _block_output(own_modules(block, f"{stack}.{index}"), hidden))
            ]
            for stack in outermost
            if stack.split(".")[:depth] == path[:depth]
        ]
        if found:
            return max(found, key=len)
    return []


def _block_output(modules: dict[str, nn.Module], hidden: int | None) -> str | None:
    """The widest linear layer that maps an expansion of the residual stream back to it, token by token.

    A shared expert counts, and is preferred to routed ones: every token passes through it.
    """
    _, *inner = modules
    skipped = tuple(f"{name}." for name in inner if _mixes_or_routes(modules[name]))
    inner = [name for name in inner if not name.startswith(skipped)]
    shapes = {name: shape for name in inner if (shape := linear_shape(modules[name]))}
    expansions = {out for width, out in shapes.values() if width == hidden}
    widths = {
        name: width
        for name, (width, out) in shapes.items()
        if out == hidden and expansions & {width, 2 * width}
    }
    widest = [name for name, width in widths.items() if width == max(widths.values())]
    if len(widest) > 1:
        widest = [name for name in widest if name.endswith(_USUAL_NAMES)]
    fused = [name for name in inner if _is_fused(modules[name])]
    return next(iter(widest or fused), None)


def _mixes_or_routes(module: nn.Module) -> bool:
    if isinstance(module, nn.ModuleList | nn.ModuleDict):
        # A list of like modules inside a block holds experts, each of which sees only some of the tokens.
        kinds = [type(child) for child in module.children()]
        return len(kinds) > 1 and len(set(kinds)) == 1
    arguments = inspect.signature(type(module).forward).parameters
    return any(_MIXER_ARGUMENT.search(argument) for argument in arguments)


def check_adapters(model: nn.Module, modules: Sequence[Any]) -> None:
    """Refuse the states in which PEFT would skip a further LoRA adapter, or could not add one."""
    for name, config in getattr(model, "peft_config", {}).items():
        if config.peft_type != "LORA":
            raise InputError(f"Adapter {name!r} is not a LoRA. Merge it into the model first.")
        if config.target_parameters and not all(map(_has_adapted_output, filter(_is_fused, modules))):
            raise InputError(
                f"Adapter {name!r} is on other parameters than the experts' down_proj, and PEFT allows only "
                "one set of those. Merge it into the model first."
            )
    if any(is_adapted(module) and (module.merged or module.disable_adapters) for module in modules):
        raise InputError(
            "The model's adapters are disabled or merged in place, so a patch would have no effect. "
            "Enable or unmerge them, or call merge_and_unload() first."
        )


def _has_adapted_output(experts: nn.Module) -> bool:
    return any(getattr(module, "parameter_name", None) == "down_proj" for module in experts.modules())
