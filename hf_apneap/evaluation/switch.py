"""The model with and without the adapter under audit, which is always read from its saved files."""

import copy
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any

from huggingface_hub import snapshot_download
from peft import PeftModel
from safetensors import SafetensorError
from safetensors.torch import load_file

from hf_apneap.config import PATCH_FILE
from hf_apneap.errors import InputError, is_out_of_memory
from hf_apneap.modeling.weights import unwrap_model
from hf_apneap.patch.attach import patch_disabled, patch_set_aside, task_adapters
from hf_apneap.patch.contents import to_files
from hf_apneap.patch.files import SETTINGS_FILE, WEIGHTS_FILE, hub_snapshot
from hf_apneap.patch.patch import PrivacyPatch
from hf_apneap.runtime.atomic import write_files
from hf_apneap.runtime.hub_errors import explaining_hub_errors

_NAME = "audited"


def adapter_folder(source: str | Path, revision: str | None = None, subfolder: str | None = None) -> Path:
    """The local folder of an adapter, which is downloaded if it is on the Hub."""
    root, inside = Path(source), PurePosixPath(subfolder or "")
    if not root.is_dir():
        with explaining_hub_errors(str(source), "patch"):
            files = [str(inside / name) for name in (PATCH_FILE, WEIGHTS_FILE, SETTINGS_FILE)]
            root = Path(snapshot_download(str(source), revision=revision, allow_patterns=files))
    if not all((root / inside / name).is_file() for name in (WEIGHTS_FILE, SETTINGS_FILE)):
        raise InputError(f"{source} holds no PEFT adapter. It needs {SETTINGS_FILE} and {WEIGHTS_FILE}.")
    return root / inside


class Adapter:
    """One of our patches (`patch`), or any other PEFT adapter."""

    def __init__(self, source: PrivacyPatch | str | Path) -> None:
        self.name = None if isinstance(source, PrivacyPatch) else str(source)
        self.name = cached[0] if (cached := hub_snapshot(self.name)) else self.name
        if isinstance(source, PrivacyPatch):
            self._temporary = TemporaryDirectory()
            write_files(self._temporary.name, to_files(source))
            source = self._temporary.name
        self._folder = adapter_folder(source)
        self.patch = (
            PrivacyPatch.from_pretrained(self._folder) if (self._folder / PATCH_FILE).exists() else None
        )
        with (self._folder / WEIGHTS_FILE).open("rb") as weights:
            self.fingerprint = hashlib.file_digest(weights, "sha256").hexdigest()

    def put_on(self, model: Any, *, check_base: bool = True) -> Any:
        if self.patch:
            return self.patch.apply(model, check_base=check_base)
        active = task_adapters(model)
        try:
            adapted = PeftModel.from_pretrained(unwrap_model(model), str(self._folder), adapter_name=_NAME)
            result = adapted.load_adapter(str(self._folder), _NAME)  # again, to learn which keys matched
            stored = len(load_file(self._folder / WEIGHTS_FILE))
        except (ValueError, RuntimeError, KeyError, TypeError, SafetensorError) as error:
            if is_out_of_memory(error):
                raise
            reason = str(error).partition("\n")[0]
            raise InputError(f"The adapter does not load onto this model: {reason}") from error
        if not adapted.active_peft_config.is_prompt_learning:
            if result.missing_keys or len(result.unexpected_keys) >= stored:
                raise InputError("The adapter's weights do not match this model's layers. Check its base.")
            adapted.base_model.set_adapter([*active, _NAME])
        return adapted.eval().requires_grad_(False)


class Switch:
    """`with switch.side("before") as model`. Without an adapter there is only "after": the model as it is."""

    def __init__(self, before: Any | None, after: Any) -> None:
        self._before: Any = before
        self._after: Any = after
        self.sides = ("after",) if before is None else ("before", "after")

    @contextmanager
    def side(self, name: str) -> Iterator[Any]:
        if name == "before" and self._before is self._after:
            with patch_disabled(self._after):
                yield self._after
        else:
            yield self._before if name == "before" else self._after


@contextmanager
def switching(model: Any, adapter: Adapter | None) -> Iterator[Switch]:
    if adapter is None:
        yield Switch(None, model)
        return
    with patch_set_aside(model):
        # Another tool's adapter may overwrite the model's own weights as it loads, so it gets a copy.
        yield Switch(model, adapter.put_on(model if adapter.patch else copy.deepcopy(model)))
