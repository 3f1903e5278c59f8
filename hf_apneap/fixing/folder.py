"""The folder that `fix` writes, and what an earlier run left in it."""

import hashlib
from collections.abc import Callable
from functools import wraps
from itertools import count
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from hf_apneap.errors import InputError
from hf_apneap.patch.files import check_writable
from hf_apneap.runtime.journal import Journal
from hf_apneap.runtime.locking import claimed

P = ParamSpec("P")
T = TypeVar("T")


class Folder:
    def __init__(self, path: str | Path) -> None:
        self.root = root = Path(path).expanduser()
        self.lists, self.progress = root / "lists", root / ".progress"
        self.secrets, self.keep = self.lists / "secrets.jsonl", self.lists / "keep.jsonl"
        self.keep_values, self.proposed = self.lists / "keep.txt", self.lists / "proposed.txt"
        self.patch, self.ship, self.report = root / "patch", root / "ship", root / "report"
        files = ("replies.txt", "summary.txt", "metrics.json", "cleaned.jsonl", "cleaned.txt")
        self._results = (self.patch, self.ship, self.report, *(root / name for name in files))
        check_writable(root)
        if not self.progress.is_dir() and any(path.exists() for path in (self.lists, *self._results)):
            raise InputError(f"{root} holds other work, and nothing will be overwritten. Give a new folder.")

    def finding(self, identity: Callable[[], Any]) -> Journal:
        """The record of the scan. Its list may have been corrected since, so it is never replaced."""
        self.progress.mkdir(parents=True, exist_ok=True, mode=0o700)
        journal = Journal(self.progress / "lists", identity)
        if journal.stale:
            raise InputError(
                f"{self.root} holds a run on another model, other files, other scan options or another "
                "version. Give the same ones to go on with it, or a new folder. To carry your corrections "
                "over, give its lists as --data and --keep_data."
            )
        return journal

    def mending(self, identity: Callable[[], Any]) -> tuple[Journal, Path | None]:
        """The record of the later stages. What was made from another list is moved to the folder returned."""
        journal, earlier = Journal(self.progress / "stages", identity), None
        if not journal.get("begun"):
            if results := [path for path in self._results if path.exists()]:
                earlier = next(path for n in count(1) if not (path := self.root / f"earlier-{n}").exists())
                earlier.mkdir()
                for path in results:
                    path.rename(earlier / path.name)
            journal.put("begun", True)
        return journal, earlier

    def ship_digest(self) -> str:
        digest = hashlib.sha256()
        for path in sorted(filter(Path.is_file, self.ship.rglob("*"))):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()


def one_run_at_a_time(run: Callable[P, T]) -> Callable[P, T]:
    """Holds the call's `output_dir` while it runs."""

    @wraps(run)
    def holding(*arguments: P.args, **options: P.kwargs) -> T:
        if "output_dir" not in options:
            return run(*arguments, **options)  # which says what is missing
        check_writable(root := Path(str(options["output_dir"])).expanduser())
        with claimed(root):
            return run(*arguments, **options)

    return holding
