"""The file from which an interrupted edit goes on."""

import hashlib
import json
import logging
import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from hf_apneap.arguments import PrivacyEditingArguments
from hf_apneap.config import PrivacyPatchConfig
from hf_apneap.errors import InputError
from hf_apneap.runtime.atomic import SCRATCH_PREFIX, write_files
from hf_apneap.runtime.journal import slow_digest
from hf_apneap.runtime.workers import Workers

logger = logging.getLogger(__name__)

State = dict[str, Tensor]

_VERSION = 3
_HEADER, _CHECKSUM = "header", "checksum"
# These leave the patch as it is, so a run may change them when it resumes.
_FREE = {
    "output_dir",
    "save_steps",
    "gradient_checkpointing",
    "disable_tqdm",
    "hub_model_id",
    "hub_private_repo",
    "augmentation_timeout",
    "base_model_name_or_path",
}
_REMEDY = "Run as before, or leave out resume_from_checkpoint to start again."


class Checkpoint:
    """Each stage's tensors, with what identifies the run. Text is not kept: the seed gives it again.

    Without a folder nothing is written.
    """

    def __init__(self) -> None:
        self._tensors: State = {}
        self._path: Path | None = None
        self._header: dict[str, Any] = {}

    def open(
        self,
        args: PrivacyEditingArguments,
        config: PrivacyPatchConfig,
        *,
        model: str,
        data: bytes,
        resume: bool,
        workers: Workers,
    ) -> None:
        """Start writing under `output_dir`. `model` and `data` are what must not have changed."""
        path = Path(args.output_dir, "checkpoint", "state.safetensors")
        found = workers.from_main(
            path.read_bytes() if resume and workers.is_main and path.is_file() else None
        )
        if resume and found is None:
            logger.warning("There is no checkpoint in %s, so the run starts from the beginning.", path.parent)
        saved, tensors = ({}, {}) if found is None else _parse(found, path)
        salt = bytes.fromhex(saved["salt"]) if saved else os.urandom(16)
        settings = {
            name: value for name, value in (asdict(args) | asdict(config)).items() if name not in _FREE
        }
        # A URL can hold a token, and a reply anything.
        texts = str([settings.pop("augmentation_endpoint"), settings.pop("reply")]).encode()
        header = {
            "version": _VERSION,
            "salt": salt.hex(),
            "data": slow_digest(data + texts, salt),
            "model": model,
            "settings": json.loads(json.dumps(settings, default=str)),
        }
        if saved and (changed := _changes(saved, header)):
            raise InputError(f"Cannot resume from {path.parent}. Changed since: {changed}. {_REMEDY}")
        self._tensors, self._header, self._path = tensors, header, path if workers.is_main else None

    def close(self) -> None:
        self._tensors, self._path = {}, None

    def load(self, stage: str) -> State:
        """What the stage last saved, if anything."""
        prefix = f"{stage}/"
        return {name.removeprefix(prefix): t for name, t in self._tensors.items() if name.startswith(prefix)}

    def save(self, stage: str, state: Mapping[str, Tensor]) -> None:
        """A failure to write leaves the last checkpoint whole, and does not stop the run."""
        if self._path is None:
            return
        self._tensors |= {
            f"{stage}/{name}": t.detach().cpu().clone().contiguous() for name, t in state.items()
        }
        header = torch.tensor(list(json.dumps(self._header).encode()), dtype=torch.uint8)
        tensors = {**self._tensors, _HEADER: header}
        body = safetensors.torch.save({**tensors, _CHECKSUM: _checksum(tensors)})
        try:
            write_files(self._path.parent, {self._path.name: body}, private=[self._path.name])
        except OSError as error:
            logger.warning("No checkpoint was saved (%s). The run goes on.", error.strerror)


def remove_checkpoint(output_dir: str | Path) -> None:
    folder = Path(output_dir, "checkpoint")
    with suppress(OSError):
        for draft in folder.glob(f"{SCRATCH_PREFIX}*"):  # which a kill left behind
            shutil.rmtree(draft)
        (folder / "state.safetensors").unlink(missing_ok=True)
        folder.rmdir()


def _checksum(tensors: State) -> Tensor:
    return torch.tensor(list(hashlib.sha256(safetensors.torch.save(tensors)).digest()), dtype=torch.uint8)


def _parse(body: bytes, path: Path) -> tuple[dict[str, Any], State]:
    try:
        tensors = safetensors.torch.load(body)
        stored = tensors.pop(_CHECKSUM, None)
        whole = stored is not None and stored.equal(_checksum(tensors))
        header = json.loads(bytes(tensors.pop(_HEADER).tolist()))
        version = header["version"]
        if version == _VERSION and not whole:
            raise ValueError("wrong checksum")
    except (safetensors.SafetensorError, KeyError, ValueError, TypeError) as error:
        raise InputError(f"{path} is damaged. Leave out resume_from_checkpoint to start again.") from error
    if version != _VERSION:
        raise InputError(f"{path} was written by another version of hf-apneap. {_REMEDY}")
    return header, tensors


def _changes(saved: dict[str, Any], now: dict[str, Any]) -> str:
    names = [f"the {part}" for part in ("model", "data") if saved[part] != now[part]]
    return ", ".join(
        names + [name for name, value in now["settings"].items() if saved["settings"].get(name) != value]
    )
