"""Writing files all or nothing."""

import errno
import os
import re
import shutil
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

SCRATCH_PREFIX = ".saving-"


@contextmanager
def staged(directory: str | Path) -> Iterator[Path]:
    """A scratch folder whose files move into `directory` together at the end, or not at all."""
    folder = Path(directory)
    folder.mkdir(parents=True, exist_ok=True)
    _remove_abandoned(folder)
    scratch = Path(tempfile.mkdtemp(prefix=SCRATCH_PREFIX, dir=folder))  # mode 0700
    new, old, in_use = scratch / "new", scratch / "old", FileLock(scratch / "lock")
    try:
        in_use.acquire()
        new.mkdir()
        old.mkdir()
        yield new
        _move_in(new, old, folder)
    except Exception as error:
        # safetensors and tokenizers report a full disk by exceptions of their own.
        number = int(found[1]) if (found := re.search(r"(?:os error|Errno) (\d+)", str(error))) else 0
        if number in (errno.ENOSPC, errno.EDQUOT):
            raise OSError(
                number, f"{os.strerror(number)}. Nothing was written to {folder}; free some space"
            ) from error
        raise
    finally:
        in_use.release()
        shutil.rmtree(scratch, ignore_errors=True)


def _remove_abandoned(folder: Path) -> None:
    """A killed run leaves its scratch folder, which may hold personal data. The system frees its lock."""
    for begun in folder.glob(f"{SCRATCH_PREFIX}*/new"):
        with suppress(OSError):  # Its run is alive, or it is another user's.
            with FileLock(begun.with_name("lock"), blocking=False):
                pass
            shutil.rmtree(begun.parent)


def _move_in(new: Path, old: Path, folder: Path) -> None:
    names = sorted(path.name for path in new.iterdir())
    for name in names:
        if (new / name).is_file():
            with (new / name).open("r+b") as file:
                os.fsync(file.fileno())
        if len(names) > 1 and (folder / name).exists():
            shutil.copy2(folder / name, old / name)
    try:
        for name in names:
            (new / name).replace(folder / name)
    except BaseException:
        for name in names:
            if (new / name).exists():
                continue
            if (old / name).exists():
                (old / name).replace(folder / name)
            elif len(names) > 1:
                (folder / name).rename(new / name)
        raise


def write_files(
    directory: str | Path, contents: Mapping[str, bytes], *, private: Collection[str] = ()
) -> None:
    """The files named in `private` are readable by their owner alone."""
    with staged(directory) as scratch:
        for name, content in contents.items():
            (scratch / name).touch(0o600 if name in private else 0o666)
            (scratch / name).write_bytes(content)
