"""What a long run has reached, from which it goes on after an interruption."""

import hashlib
import json
import logging
import os
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import safetensors.torch
from torch import Tensor

from hf_apneap.errors import OutOfMemory
from hf_apneap.runtime.atomic import write_files
from hf_apneap.runtime.workers import Workers

logger = logging.getLogger(__name__)

T = TypeVar("T")

_VERSION, _HEADER = 4, "header"
_FRAME = struct.Struct("<Q32s")  # an entry's length and its SHA-256


def slow_digest(data: bytes, salt: bytes) -> str:
    """Slow and salted, since a short list of phone numbers could otherwise be found by trying them."""
    try:
        return hashlib.scrypt(data, salt=salt, n=2**16, r=8, p=1, maxmem=2**27).hex()
    except ValueError as error:  # OpenSSL's way to say so; the settings are fixed and valid
        raise OutOfMemory(
            "Out of memory while opening the saved progress. Free some, and run again."
        ) from error


class Journal:
    """Results by key, each with a checksum. They must be figures or tensors, never a user's text.

    They are taken up only by a run with the same `settings` and the same `data`, which is kept as one digest.
    Otherwise `changed` names what differs, and the file is replaced at the first `put`. `damaged` says that
    its end could not be read, as after a kill. Without a path, nothing is written.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        data: Callable[[], Any] = list,
        settings: Mapping[str, Any] | None = None,
        *,
        resume: bool = True,
    ) -> None:
        self._workers, self._written = Workers(), False
        self._path = Path(path) if path and self._workers.is_main else None
        self._entries: dict[str, bytes] = {}
        self.changed, self.damaged = list[str](), False
        if self._path:
            self._open(
                self._path.read_bytes() if resume and self._path.is_file() else b"", data, settings or {}
            )
        if path:
            self._entries, self.changed, self.damaged = self._workers.from_main(
                (self._entries, self.changed, self.damaged)
            )

    def get(self, key: str) -> Any:
        return json.loads(self._entries.get(key, b"null"))

    def put(self, key: str, result: Any) -> None:
        self._keep(key, json.dumps(result).encode())

    def load(self, key: str) -> dict[str, Tensor]:
        return safetensors.torch.load(self._entries[key]) if key in self._entries else {}

    def save(self, key: str, tensors: Mapping[str, Tensor]) -> None:
        """They join those that the key has."""
        if self._path:
            new = {name: tensor.detach().cpu().clone().contiguous() for name, tensor in tensors.items()}
            self._keep(key, safetensors.torch.save(self.load(key) | new))

    def each(self, stage: str, work: Callable[[T], Any], tasks: Iterable[T]) -> Iterator[tuple[T, Any]]:
        """Each task with its result, which is worked out only if it is not on record."""
        numbered = ((f"{stage} {number}", task) for number, task in enumerate(tasks))
        while turn := dict(islice(numbered, self._workers.count)):
            due = [key for key in turn if key not in self._entries]
            for key, result in zip(due, self._workers.each(work, [turn[key] for key in due]), strict=True):
                self.put(key, result)
            yield from ((task, self.get(key)) for key, task in turn.items())

    def remove(self) -> None:
        if self._path:
            self._path.unlink(missing_ok=True)

    def _keep(self, key: str, content: bytes) -> None:
        """A failure to write leaves the file as it was, and does not stop the run."""
        appending = self._written and key not in self._entries
        self._entries[key] = content
        try:
            if self._path and appending:
                with self._path.open("ab") as file:
                    file.write(_framed(key, content))
            elif self._path:
                whole = b"".join(_framed(*entry) for entry in self._entries.items())
                write_files(self._path.parent, {self._path.name: whole}, private=[self._path.name])
            self._written = True
        except OSError as error:
            logger.warning("Progress cannot be saved (%s). The run goes on.", error.strerror)
            self._written = False

    def _open(self, body: bytes, data: Callable[[], Any], settings: Mapping[str, Any]) -> None:
        at = 0
        while at + _FRAME.size <= len(body):
            size, checksum = _FRAME.unpack_from(body, at)
            entry = body[at + _FRAME.size : at + _FRAME.size + size]
            if hashlib.sha256(entry).digest() != checksum:
                break
            key, _, content = entry.partition(b"\n")
            self._entries[key.decode()] = content
            at += _FRAME.size + size
        self.damaged, saved = at < len(body), self.get(_HEADER)
        salt = saved["salt"] if saved else os.urandom(16).hex()
        digest = slow_digest(json.dumps(data(), default=repr).encode(), bytes.fromhex(salt))
        header = json.dumps(
            {"salt": salt, "the version": _VERSION, **settings, "the data": digest}, default=str
        )
        self.changed = [name for name, now in json.loads(header).items() if saved and saved.get(name) != now]
        self._entries = {_HEADER: header.encode()} | ({} if self.changed else self._entries)


def _framed(key: str, content: bytes) -> bytes:
    entry = f"{key}\n".encode() + content
    return _FRAME.pack(len(entry), hashlib.sha256(entry).digest()) + entry
