"""The model under a scan. It loads when it is first needed, so that bad input is reported without waiting."""

import copy
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

from hf_apneap.data.cells import Messages
from hf_apneap.data.shapes import Form

if TYPE_CHECKING:
    from hf_apneap.methods.reference import Reference
    from hf_apneap.modeling.framing import Framer
    from hf_apneap.modeling.tokens import Encoder


class Scanned:
    def __init__(
        self,
        model: Any,
        processing_class: Any,
        loading: dict[str, Any],
        reference_model: Any,
        *,
        to_rewind: bool = False,
    ) -> None:
        self._source, self._processing_class, self._loading = model, processing_class, loading
        self._reference_model, self._to_rewind = reference_model, to_rewind

    @cached_property
    def model(self) -> Any:
        return self._loaded[0]

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        from hf_apneap.patch.merge import load_tuned

        return load_tuned(self._source, self._reference_model, to_rewind=self._to_rewind, **self._loading)

    def to_merge(self, dtype: Any) -> Any:
        """A copy of the model, unquantised. By name, it has the precision that it was saved in."""
        from hf_apneap.modeling.loading import load_model

        if self.model is self._source:
            return copy.deepcopy(self.model)
        return load_model(self._source, base=self._reference_model, dtype=dtype or "auto", unpacked=True)

    @cached_property
    def encoder(self) -> "Encoder":
        from hf_apneap.modeling.processing import load_tokenizer
        from hf_apneap.modeling.tokens import Encoder

        return Encoder(self.model, load_tokenizer(self.model, self._processing_class))

    @cached_property
    def given_reference(self) -> "Reference | None":
        from hf_apneap.methods.reference import Reference

        return None if self._loaded[1] is None else Reference(*self._loaded)

    @cached_property
    def reference(self) -> Callable[[], AbstractContextManager[Any]] | None:
        """Opens the model that this one was tuned from, if that is known."""
        from hf_apneap.patch.attach import adapters_off, task_adapters

        @contextmanager
        def without_adapters() -> Iterator[Any]:
            with adapters_off(self.model):
                yield self.model

        if self.given_reference:
            return self.given_reference.running
        return without_adapters if task_adapters(self.model) else None

    def fingerprint(self) -> list[Any]:
        """Equal only if the model, its tokenizer and its reference are, whatever their names."""
        from hf_apneap.modeling.processing import tokenizer_fingerprint

        # The files add what the loaded weights lack: the settings, and the layers that are offloaded.
        models = (self.model, self._source, self._reference_model)
        return [*map(_identity, models), tokenizer_fingerprint(self.encoder.tokenizer)]

    def framed(self, form: Form) -> list[Messages]:
        """Gives a chat with its tool calls and reasoning, as a trainer shows it to the model."""
        return self._framer(form)

    @cached_property
    def _framer(self) -> "Framer":
        from hf_apneap.modeling.framing import Framer

        return Framer(self.encoder.tokenizer)


def _identity(model: Any) -> Any:
    from hf_apneap.modeling.folders import files_fingerprint, find
    from hf_apneap.modeling.weights import model_fingerprint

    if isinstance(model, str | os.PathLike):
        return files_fingerprint(find(model))
    if not hasattr(model, "modules"):
        return None
    scales = [module.scaling for module in model.modules() if hasattr(module, "lora_A")]
    return [model_fingerprint(model, adapters=True), scales]
