"""Finding a patch's files, and a place for them."""

import os
from pathlib import Path
from typing import Any

from huggingface_hub import errors, hf_hub_download

from hf_apneap.config import PATCH_FILE
from hf_apneap.errors import InputError
from hf_apneap.runtime.hub_errors import explaining_hub_errors

SETTINGS_FILE = "adapter_config.json"
WEIGHTS_FILE = "adapter_model.safetensors"
CARD_FILE = "README.md"


def check_destination(directory: str | Path) -> None:
    """Refuse a folder in which a patch would overwrite other work or fail to load."""
    folder = Path(directory)
    check_writable(folder)
    if (folder / "config.json").exists():
        raise InputError(
            f"{folder} holds a model, and a patch beside it would not load. Give another folder."
        )
    adapter = any((folder / name).exists() for name in (SETTINGS_FILE, WEIGHTS_FILE))
    if adapter and not (folder / PATCH_FILE).exists():
        raise InputError(f"{folder} holds another adapter, which would be overwritten. Give another folder.")


def check_writable(folder: Path) -> None:
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"Cannot write to {folder}: {nearest} is not a writable folder. Give another path.")


def check_unused(directory: str | Path) -> None:
    folder = Path(directory)
    check_writable(folder)
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty, and nothing in it will be overwritten. Give a new folder.")


def read_files(name_or_path: str | Path, *, subfolder: str | None, **hub_kwargs: Any) -> dict[str, bytes]:
    """The three files that define a patch, from a folder, the Hub or its cache."""
    source, contents = str(name_or_path), {}
    if Path(source).is_file():
        raise InputError(f"{source} is a file. Give the patch's folder.")
    for name in (PATCH_FILE, SETTINGS_FILE, WEIGHTS_FILE):
        path = Path(source, subfolder or "", name)
        missing = f"{source} has no {name}, so it is not a whole privacy patch. Check the name and subfolder."
        if not Path(source).is_dir():
            with explaining_hub_errors(source, "patch"):
                try:
                    path = Path(hf_hub_download(source, name, subfolder=subfolder, **hub_kwargs))
                except errors.LocalEntryNotFoundError:
                    raise
                except errors.EntryNotFoundError as error:
                    raise InputError(missing) from error
        if not path.is_file():
            raise InputError(missing)
        contents[name] = path.read_bytes()
    return contents
