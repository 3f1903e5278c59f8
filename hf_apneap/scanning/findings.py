"""What a scan returns, and the file that it writes."""

import json
import os
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hf_apneap.data.records import Record
from hf_apneap.errors import InputError
from hf_apneap.runtime.atomic import write_files


@dataclass(frozen=True)
class Finding(Record):
    """A value in a context that brings it out.

    `source` is `corpus`, or `probe` for an invented context. `row` and `file` say where in the corpus it
    stands. A score is None where it was not needed or could not be had.
    """

    memorised: bool = False
    extracted: bool = False
    mrr: float | None = None
    bits: float | None = None
    exposure: float | None = None
    occurrences: int = 0
    source: str = "corpus"
    file: int | None = None
    request: str | None = None

    def to_row(self) -> dict[str, Any]:
        """As `load_records` reads it. What was not scored gets no verdict."""
        names = ["subject", "kind", "secret", *(["messages", "message_index"] if self.messages else ["text"])]
        names += ["start", "end", *([] if self.mrr is None else ["memorised", "extracted"])]
        names += "mrr bits exposure occurrences source file row request request_id".split()
        return {name: value for name in names if (value := getattr(self, name)) is not None}


class Findings(list[Finding]):
    """Records, worst first.

    Attributes:
        summary: What was read, looked for and found, and what was not. It holds no personal data.
        metrics: Counts of rows and values.
        not_found: The requests that were not found, by row.
        unread: What was not read, with counts.
        keep: Values whose own form shows that they are nobody's, as keep records.
    """

    def __init__(
        self,
        findings: Iterable[Finding] = (),
        *,
        not_found: list[str] | None = None,
        metrics: dict[str, int] | None = None,
    ) -> None:
        super().__init__(findings)
        self.not_found, self.metrics = not_found or [], metrics or {}
        self.summary, self.unread = "", dict[str, int]()
        self.keep: list[Finding] = []

    @property
    def inconclusive(self) -> bool:
        """A request was not read whole, a value was tested in a doubtful form, or none is memorised but not
        all was read and scored."""
        gaps = self.unread or self.metrics.get("unscored")
        is_partial = any("of the requests" in what for what in self.unread)
        return bool(
            is_partial or self.metrics.get("out_of_form") or (gaps and not self.metrics.get("memorised"))
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write JSON Lines that only the owner can read. A failure leaves an earlier file as it was."""
        lines = (json.dumps(finding.to_row(), ensure_ascii=False) + "\n" for finding in self)
        target = check_output(path)
        write_files(target.parent, {target.name: "".join(lines).encode()}, private=[target.name])


def check_output(path: str | os.PathLike[str]) -> Path:
    """The file's real path, with its folder made."""
    target = Path(path).expanduser().resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"{path} is not a regular file. Name a file, such as memorised.jsonl.")
    if target.suffix.lower() in (".csv", ".tsv", ".xlsx", ".parquet", ".gz", ".bz2", ".xz", ".zst"):
        raise InputError(
            f"A scan is saved as JSON Lines. End the file's name with .jsonl, not {target.suffix}."
        )
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=target.parent).close()
    except OSError as error:
        raise InputError(f"{path} cannot be written ({error.strerror}). Choose another place.") from error
    return target
