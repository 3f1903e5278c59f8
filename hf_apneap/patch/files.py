"""Finding a patch's files, and a place for them."""

import os
import re
import shutil
from itertools import count
from pathlib import Path
from typing import Any

from huggingface_hub import errors, hf_hub_download

from hf_apneap.config import PATCH_FILE
from hf_apneap.errors import InputError
from hf_apneap.runtime.atomic import SCRATCH_PREFIX, staged
from hf_apneap.runtime.hub_errors import explaining_hub_errors
from hf_apneap.runtime.locking import LOCK_FILE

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


def hub_snapshot(name: str | None) -> tuple[str, str] | None:
    """The Hub id and commit, if this is a path into the Hub's cache."""
    found = re.search(r"models--([\w.-]+?)--([\w.-]+)[/\\]snapshots[/\\](\w+)[/\\]?$", name or "")
    return found and (f"{found[1]}/{found[2]}", found[3])


def keep_earlier(directory: str | Path, weights: bytes) -> Path | None:
    """Copy the folder's patch to `earlier/N`, unless it has these very weights."""
    folder = Path(directory)
    if not (folder / WEIGHTS_FILE).is_file() or (folder / WEIGHTS_FILE).read_bytes() == weights:
        return None
    place = next(path for number in count(1) if not (path := folder / "earlier" / str(number)).exists())
    with staged(place) as scratch:
        for name in (PATCH_FILE, SETTINGS_FILE, WEIGHTS_FILE, CARD_FILE):
            if (folder / name).is_file():
                shutil.copy2(folder / name, scratch)
    return place


def check_writable(folder: Path) -> None:
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"Cannot write to {folder}: {nearest} is not a writable folder. Give another path.")


def check_unused(directory: str | Path) -> None:
    folder = Path(directory)
    check_writable(folder)
    if folder.exists() and any(
        not path.name.startswith((SCRATCH_PREFIX, LOCK_FILE)) for path in folder.iterdir()
    ):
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
