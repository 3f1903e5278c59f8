"""The defaults that depend on the method and the model."""

from dataclasses import replace
from typing import Any

from torch import nn

from hf_apneap.config import PrivacyPatchConfig
from hf_apneap.errors import InputError
from hf_apneap.methods import method_named
from hf_apneap.methods.reference import Reference, why_not_rewound
from hf_apneap.modeling.probe import check_editable
from hf_apneap.modeling.projections import Projection, find_projections
from hf_apneap.patch.merge import load_tuned
from hf_apneap.patch.patch import PrivacyPatch


def load_to_edit(
    source: Any, reference: Any, config: PrivacyPatchConfig, earlier: PrivacyPatch | None, **loading: Any
) -> tuple[Any, Any]:
    """The model and its reference, in the form that the method needs."""
    method = config.method or (earlier and earlier.config.method)
    to_rewind = method == "rewind" or not (method or config.attribution or config.num_neurons)
    return load_tuned(source, reference, to_rewind=to_rewind, revision=config.revision, **loading)


def with_method(
    config: PrivacyPatchConfig, model: nn.Module, earlier: PrivacyPatch | None, *, has_reference: bool
) -> PrivacyPatchConfig:
    """The config with its method settled: `rewind` wherever the model's parent is known."""
    if config.method is None:
        if has_reference:
            return replace(config, method="rewind")
        if earlier and method_named(str(earlier.config.method)).extends:
            return replace(config, method=earlier.config.method)
        by_neurons = config.attribution or config.num_neurons
        return replace(config, method="gated" if by_neurons or why_not_rewound(model) else "rewind")
    if has_reference and not method_named(str(config.method)).needs.reference:
        raise InputError(f"method={config.method!r} uses no reference_model. Leave one of the two out.")
    return config


def all_projections(
    model: nn.Module, config: PrivacyPatchConfig, reference: Reference | None
) -> list[Projection]:
    """What a patch can hold: the rows of an attribution, and the keys of a selection."""
    if reference is None:
        return find_projections(model, config.target_modules)
    return reference.matrices


def editable(projections: list[Projection], config: PrivacyPatchConfig) -> list[Projection]:
    """Those of them that the config allows."""
    for ending in config.target_modules or ():
        if not any(f".{item.name}".endswith(f".{ending}") for item in projections):
            raise InputError(
                f"target_modules names {ending!r}, which the fine-tune did not change. Leave it out."
            )
    if endings := tuple(f".{ending}" for ending in config.target_modules or ()):
        projections = [item for item in projections if f".{item.name}".endswith(endings)]
    if config.layers_to_transform is None:
        return projections
    blocks = sorted({projection.block for projection in projections if projection.block is not None})
    chosen = [projection for projection in projections if projection.block in config.layers_to_transform]
    if not chosen or max(config.layers_to_transform) > blocks[-1]:
        raise InputError(f"layers_to_transform must name layers that can be edited, among {blocks}.")
    return chosen


def resolve_config(
    config: PrivacyPatchConfig, model: nn.Module, earlier: PrivacyPatch | None, reference: Reference | None
) -> PrivacyPatchConfig:
    """A copy of the config with its open options filled in."""
    method = method_named(str(config.method))
    if config.strength and not method.needs.reference:
        raise InputError("strength needs method='rewind'. Change the method or leave it out.")
    if earlier:
        if not method_named(str(earlier.config.method)).extends:
            raise InputError(f"A patch by {earlier.config.method} cannot be extended. Edit without patch=.")
        if earlier.config.method != config.method:
            raise InputError(f"This patch can be extended only with method={earlier.config.method!r}.")
        inherited = ["target_modules", "layers_to_transform", "base_model_name_or_path"]
        if method.needs.neurons:  # the fit goes on from the earlier weights
            if config.r is not None and config.r != earlier.config.r:
                raise InputError(f"An extended patch keeps its rank of {earlier.config.r}. Leave r out.")
            inherited.append("r")
        config = replace(config, **{n: getattr(config, n) or getattr(earlier.config, n) for n in inherited})
    projections = editable(all_projections(model, config, reference), config)
    if method.needs.gradients:
        check_editable(model, projections)
    return method.defaults(config, projections)
