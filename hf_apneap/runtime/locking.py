"""One run at a time in a folder."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from hf_apneap.errors import InputError
from hf_apneap.runtime.atomic import SCRATCH_PREFIX

LOCK_FILE = ".running"


@contextmanager
def claimed(directory: str | Path) -> Iterator[None]:
    """A run may claim its folder again. The system frees the lock of one that is killed."""
    folder = Path(directory).resolve()
    new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / LOCK_FILE, blocking=False, is_singleton=True)
    outermost = not lock.is_locked
    try:
        lock.acquire()
    except Timeout:
        raise InputError(
            f"Another run is writing to {directory}. Wait for it, or give another folder."
        ) from None
    try:
        for draft in folder.glob(f"{SCRATCH_PREFIX}*") if outermost else ():  # which a kill left behind
            shutil.rmtree(draft, ignore_errors=True)
        yield
    finally:
        if outermost:
            with suppress(OSError):
                (folder / LOCK_FILE).unlink()
        lock.release()
        if new:
            with suppress(OSError):  # unless it is empty
                folder.rmdir()
