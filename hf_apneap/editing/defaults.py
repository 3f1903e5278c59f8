"""The defaults that depend on the method and the model."""

from dataclasses import replace

from torch import nn

from hf_apneap.config import PrivacyPatchConfig
from hf_apneap.errors import InputError
from hf_apneap.methods import method_named
from hf_apneap.modeling.probe import check_editable
from hf_apneap.modeling.projections import Projection, find_projections
from hf_apneap.patch.patch import PrivacyPatch


def editable_projections(model: nn.Module, config: PrivacyPatchConfig) -> list[Projection]:
    projections = find_projections(model, config.target_modules)
    if config.layers_to_transform is None:
        return projections
    blocks = sorted({projection.block for projection in projections if projection.block is not None})
    chosen = [projection for projection in projections if projection.block in config.layers_to_transform]
    if not chosen or max(config.layers_to_transform) > blocks[-1]:
        raise InputError(f"layers_to_transform must name layers that can be edited, among {blocks}.")
    return chosen


def resolve_config(
    config: PrivacyPatchConfig, model: nn.Module, earlier: PrivacyPatch | None
) -> PrivacyPatchConfig:
    """A copy of the config with its open options filled in."""
    method = method_named(config.method)
    if earlier:
        if not method_named(earlier.config.method).extends:
            raise InputError(f"A patch by {earlier.config.method} cannot be extended. Edit without patch=.")
        if earlier.config.method != config.method:
            raise InputError(f"This patch can be extended only with method={earlier.config.method!r}.")
        if config.r is not None and config.r != earlier.config.r:
            raise InputError(f"An extended patch keeps its rank of {earlier.config.r}. Leave r out.")
        inherited = ("r", "target_modules", "layers_to_transform", "base_model_name_or_path")
        config = replace(config, **{n: getattr(config, n) or getattr(earlier.config, n) for n in inherited})
    projections = editable_projections(model, config)
    if method.needs.gradients:
        check_editable(model, projections)
    return method.defaults(config, projections)
