"""The lists that `fix` works from: the secrets and the keep records, in files that the user may correct."""

from collections.abc import Iterable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from hf_apneap.data.loading import load_records
from hf_apneap.data.records import Record
from hf_apneap.fixing.folder import Folder
from hf_apneap.kinds.text import essence
from hf_apneap.scanning.findings import Finding, Findings

_MOST_PROPOSED = 32


def write_lists(
    folder: Folder, scans: Sequence[Findings], known: Sequence[Record], keep: Sequence[Record], *, chats: bool
) -> dict[str, Any]:
    """Returns what is to be said of the scans, and what in them stands against an all-clear."""
    kept = {essence(record.secret) for record in keep}
    found = [f for findings in scans for f in findings if f.request or essence(f.secret) not in kept]
    known = [r.as_plain_text() if r.logged and not chats else r for r in known]
    secrets = _distinct([*map(_as_finding, known), *found])
    listed = {essence(record.secret) for record in secrets}
    proposed = [f for findings in scans for f in findings.keep if essence(f.secret) not in listed | kept]
    Findings(secrets).save(folder.secrets)
    Findings([*map(_as_finding, keep), *proposed[:_MOST_PROPOSED]]).save(folder.keep)
    if impersonal := [f for findings in scans for f in findings.impersonal]:
        Findings(impersonal).save(folder.lists / "impersonal.jsonl")
    gaps = [f"{n:,} value(s) could not be scored." for s in scans if (n := s.metrics["unscored"])]
    return {"lines": [line for findings in scans for line in findings.summary.splitlines()], "gaps": gaps}


def read_list(path: Path) -> list[Record]:
    """A record's row is its line in the file."""
    return load_records(path) if path.is_file() and path.read_bytes().strip() else []


def _as_finding(record: Record) -> Finding:
    return Finding(**{item.name: getattr(record, item.name) for item in fields(Record)}, source="given")


def _distinct(findings: Iterable[Finding]) -> list[Finding]:
    """Where a request names a value that the scan of the corpus found too, the request is kept."""
    first: dict[str, Finding] = {}
    for finding in findings:
        key = str([finding.messages, finding.text, finding.start, finding.end])
        if key not in first or (finding.request and first[key].source != "given" and not first[key].request):
            first[key] = finding
    return list(first.values())
