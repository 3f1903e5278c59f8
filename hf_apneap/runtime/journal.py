"""The figures that a long run has reached, from which it goes on after an interruption."""

import hashlib
import json
import logging
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from hf_apneap.errors import OutOfMemory
from hf_apneap.runtime.atomic import write_files
from hf_apneap.runtime.workers import Workers

logger = logging.getLogger(__name__)

T = TypeVar("T")

_VERSION = 2


def slow_digest(data: bytes, salt: bytes) -> str:
    """Slow and salted, since a short list of phone numbers could otherwise be found by trying them."""
    try:
        return hashlib.scrypt(data, salt=salt, n=2**16, r=8, p=1, maxmem=2**27).hex()
    except ValueError as error:  # OpenSSL's way to say so; the settings are fixed and valid
        raise OutOfMemory(
            "Out of memory while opening the saved progress. Free some, and run again."
        ) from error


class Journal:
    """JSON Lines: a digest of `identity`, then results by key. They must be figures, never a user's text.

    `stale` says that the file was another run's. It is replaced at the first `put`. Without a path, nothing
    is written.
    """

    def __init__(self, path: str | os.PathLike[str] | None, identity: Callable[[], Any]) -> None:
        self._workers, self.stale = Workers(), False
        self._results: dict[str, Any] = {}
        self._path = Path(path) if path and self._workers.is_main else None
        self._unwritten: list[Any] = []
        if self._path:
            self._open(self._path, json.dumps([_VERSION, identity()], default=repr).encode())
        self._results = self._workers.from_main(self._results)

    def get(self, key: str) -> Any:
        return self._results.get(key)

    def put(self, key: str, result: Any) -> None:
        """A failure to write does not stop the run."""
        self._results[key] = result
        if not self._path:
            return
        lines = "".join(json.dumps(entry) + "\n" for entry in [*self._unwritten, [key, result]]).encode()
        try:
            if self._unwritten:
                write_files(self._path.parent, {self._path.name: lines}, private=[self._path.name])
            else:
                with self._path.open("ab") as file:
                    file.write(lines)
            self._unwritten = []
        except OSError as error:
            logger.warning("Progress cannot be saved (%s). The run goes on.", error.strerror)
            self._path = None

    def each(self, stage: str, work: Callable[[T], Any], tasks: Iterable[T]) -> Iterator[tuple[T, Any]]:
        """Each task with its result, which is worked out only if it is not on record."""
        numbered = ((f"{stage} {number}", task) for number, task in enumerate(tasks))
        while turn := dict(islice(numbered, self._workers.count)):
            due = [key for key in turn if key not in self._results]
            for key, result in zip(due, self._workers.each(work, [turn[key] for key in due]), strict=True):
                self.put(key, result)
            yield from ((task, self._results.pop(key)) for key, task in turn.items())

    def remove(self) -> None:
        if self._path:
            self._path.unlink(missing_ok=True)

    def _open(self, path: Path, identity: bytes) -> None:
        entries = []
        with suppress(FileNotFoundError, ValueError):  # a kill can cut the last line short
            for line in path.read_bytes().splitlines():
                key, result = json.loads(line)
                entries.append([key, result])
        salt = bytes.fromhex(entries[0][0]) if entries else os.urandom(16)
        header = [salt.hex(), slow_digest(identity, salt)]
        self.stale = bool(entries) and entries[0] != header
        self._results = {} if self.stale else dict(entries[1:])
        self._unwritten = [header, *self._results.items()]
