"""The folder that `fix` writes, and what an earlier run left in it."""

import hashlib
import os
from collections.abc import Callable
from functools import wraps
from itertools import count
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from hf_apneap.errors import InputError
from hf_apneap.patch.files import check_writable
from hf_apneap.runtime.atomic import write_files
from hf_apneap.runtime.journal import Journal
from hf_apneap.runtime.locking import claimed

P = ParamSpec("P")
T = TypeVar("T")

_VERDICT = "VERDICT.txt"


class Folder:
    def __init__(self, path: str | Path) -> None:
        self.root = root = Path(path).expanduser()
        self.lists, self.progress = root / "lists", root / ".progress"
        self.secrets, self.keep = self.lists / "secrets.jsonl", self.lists / "keep.jsonl"
        self.keep_values, self.proposed = self.lists / "keep.txt", self.lists / "proposed.txt"
        self.patch, self.ship, self.report = root / "patch", root / "ship", root / "report"
        self.public = self.lists / "public.txt"
        self.candidate = root / "candidate"

    @property
    def _results(self) -> list[Path]:
        names = (
            "patch",
            "ship",
            "candidate",
            "report",
            "replies.txt",
            "summary.txt",
            "metrics.json",
            "cleaned",
        )
        return [path for name in (*names, "cleaned.*") for path in self.root.glob(name)]

    def check_is_ours(self) -> None:
        if not self.progress.is_dir() and (self.lists.exists() or self._results):
            raise InputError(
                f"{self.root} holds other work, and nothing will be overwritten. Give a new folder."
            )

    def earlier_fix(self, model: Any) -> "Folder | None":
        """The other folder whose `ship` this model is, if it is one."""
        path = Path(os.path.realpath(os.path.expanduser(model))) if isinstance(model, str | Path) else None  # noqa: PTH111
        if path and path.name == self.ship.name and path.parent != self.root.resolve():
            return earlier if (earlier := Folder(path.parent)).secrets.is_file() else None
        return None

    def check_apart_from(self, corpus: Any) -> None:
        """This folder is not read as part of the corpus, so none of the corpus may lie in it."""
        sources = corpus if isinstance(corpus, list) else [corpus]
        paths = [os.path.realpath(source) for source in sources if isinstance(source, str | Path)]
        inside = any(map(self.root.resolve().is_relative_to, paths))
        if inside and not self.progress.is_dir() and any(self.root.glob("[!.]*")):
            raise InputError(f"{self.root} holds files of the corpus. Give the output a folder of its own.")

    def finding(self, identity: Callable[[], Any]) -> Journal:
        """The record of the scan. Its list may have been corrected since, so it is never replaced."""
        self.progress.mkdir(parents=True, exist_ok=True, mode=0o700)
        journal = Journal(self.progress / "lists", identity)
        if journal.changed or (journal.damaged and self.secrets.exists() and not journal.get("lists")):
            raise InputError(
                f"{self.root} holds a run on another model, other files, other scan options or another "
                "version. Give the same ones to go on with it, or a new folder. To carry your corrections "
                "over, give it as --keep_data, and its secrets.jsonl as --data."
            )
        return journal

    def repairing(self, identity: Callable[[], Any]) -> tuple[Journal, Path | None]:
        """The record of the later stages. What was made from another list is moved to the folder returned."""
        journal, earlier = Journal(self.progress / "stages", identity), None
        if not journal.get("begun"):
            if results := self._results:
                earlier = next(path for n in count(1) if not (path := self.root / f"earlier-{n}").exists())
                earlier.mkdir()
                for path in results:
                    path.rename(earlier / path.name)
            journal.put("begun", True)
        return journal, earlier

    def model_files(self) -> Path | None:
        """Where the model that was made now lies."""
        if self.ship.exists() and self.candidate.exists():
            raise InputError(
                f"{self.root} has both ship and candidate, and only one can be tested. Move one away."
            )
        return next((path for path in (self.ship, self.candidate) if path.exists()), None)

    def hold_back(self, files: Path | None, verdict: str = "These files have not been tested.") -> None:
        """Makes them the candidate, with its verdict inside."""
        assert files is not None
        write_files(files, {_VERDICT: f"Do not ship this model.\n{verdict}\n".encode()})
        files.rename(self.candidate)

    def release(self) -> None:
        if self.candidate.exists():
            self.candidate.rename(self.ship)
        (self.ship / _VERDICT).unlink(missing_ok=True)

    def model_digest(self) -> str:
        paths = [path for folder in (self.ship, self.candidate) for path in folder.rglob("*")]
        digest = hashlib.sha256()
        for path in sorted(path for path in paths if path.is_file() and path.name != _VERDICT):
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
