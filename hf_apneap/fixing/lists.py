"""The lists that `fix` works from, in files that the user may correct."""

import json
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from hf_apneap.data.loading import load_records
from hf_apneap.data.records import Record
from hf_apneap.finding.keeping import Proposal, as_lines, is_filled, read_keep
from hf_apneap.finding.kinds import KINDS
from hf_apneap.finding.kinds.text import bare_text
from hf_apneap.fixing.folder import Folder
from hf_apneap.runtime.atomic import write_files
from hf_apneap.scanning.findings import Finding, Findings

_ASKED = "earlier request"  # the source of a line

# Given what looks public, it returns the values to keep.
Confirm = Callable[[Sequence[Proposal]], Iterable[str]]


@dataclass(frozen=True, repr=False)
class Lists:
    """`given` are secrets on the user's word, `found` those from the corpus. A row is a line of the file."""

    given: list[Record]
    found: list[Record]
    keep: list[Record]
    keep_values: list[str]
    asked: list[Record]  # those of `given` that a request stands for

    @property
    def kept(self) -> list[str]:
        return [*self.keep_values, *(record.secret for record in self.keep)]


def write_lists(
    folder: Folder,
    given: Sequence[Record],
    found: Sequence[Finding],
    keep: Sequence[Record],
    keep_values: Iterable[str],
    proposed: Iterable[str],
    public: Iterable[str],
) -> None:
    """The secrets are grouped by person, with the name first. What the user keeps is never written over."""
    asked = _distinct(map(_as_finding, given))
    listed = {bare_text(record.secret) for record in asked}
    secrets = asked + [finding for finding in found if bare_text(finding.secret) not in listed]
    secrets.sort(key=lambda f: (f.subject is None, bare_text(f.subject or ""), f.kind != "name"))
    texts = {folder.keep_values.name: keep_values, folder.proposed.name: proposed, folder.public.name: public}
    files = {name: as_lines(values) for name, values in texts.items()}
    if folder.keep_values.exists():
        del files[folder.keep_values.name]
    write_files(folder.lists, files, private=files)
    if not folder.keep.exists():
        Findings(map(_as_finding, keep)).save(folder.keep)
    Findings(secrets).save(folder.secrets)


def add_requests(folder: Folder, findings: Sequence[Finding]) -> None:
    """At the top of the list. Earlier requests stay, as secrets on the user's word."""
    new = [
        finding.to_row() for finding in sorted(findings, key=lambda f: (f.subject or "", f.kind != "name"))
    ]
    places, values = set(map(_place, new)), set(map(_value, new))
    lines = list({_place(row): json.dumps(row, ensure_ascii=False).encode() for row in new}.values())
    rows = rows_of(folder.secrets)
    for number, line in enumerate(folder.secrets.read_bytes().removeprefix(BOM_UTF8).splitlines(), 1):
        row = rows.get(number, {})
        if row.pop("request", None):
            line = json.dumps(row | {"source": _ASKED}, ensure_ascii=False).encode()
        elif row.get("source") == "corpus" and _value(row) in values:
            continue
        lines += [] if _place(row) in places else [line]
    content = b"".join(line + b"\n" for line in lines)
    write_files(folder.lists, {folder.secrets.name: content}, private=[folder.secrets.name])


def read_lists(folder: Folder) -> Lists:
    """What the user keeps is taken off what was found, so that its line need not be deleted too. What is
    given as a secret is not kept."""
    keep, values = read_keep([path for path in (folder.keep, folder.keep_values) if path.exists()])
    secrets = load_records(folder.secrets) if folder.secrets.exists() and is_filled(folder.secrets) else []
    kept = {bare_text(value) for value in [*values, *(record.secret for record in keep)]}
    rows = {
        n
        for n, row in rows_of(folder.secrets).items()
        if row.get("source") == "corpus" and "request" not in row
    }
    given = [record for record in secrets if record.row not in rows]
    found = [r for r in secrets if r.row in rows and bare_text(r.secret) not in kept]
    insisted = {bare_text(record.secret) for record in given}
    requested = {
        n for n, row in rows_of(folder.secrets).items() if "request" in row or row.get("source") == _ASKED
    }
    asked = [record for record in given if record.row in requested or record.request_id]
    return Lists(given, found, [r for r in keep if bare_text(r.secret) not in insisted], values, asked)


def rows_of(path: Path) -> dict[int, dict[str, Any]]:
    """By their lines, with the fields that a record does not have."""
    rows = {}
    for number, line in enumerate(path.read_bytes().splitlines() if path.is_file() else [], 1):
        with suppress(ValueError, TypeError):
            rows[number] = {**json.loads(line)}
    return rows


def _value(row: dict[str, Any]) -> tuple[str, str]:
    """Two people may have one illness, or one address."""
    shared = KINDS.get(row.get("kind", ""), KINDS["other"]).shared
    return bare_text(str(row.get("secret"))), bare_text(str(row.get("subject"))) if shared else ""


def _place(row: dict[str, Any]) -> str:
    return str([row.get(name) for name in ("messages", "text", "start", "end", "subject", "request_id")])


def _as_finding(record: Record) -> Finding:
    return Finding(**{item.name: getattr(record, item.name) for item in fields(Record)}, source="given")


def _distinct(findings: Iterable[Finding]) -> list[Finding]:
    first: dict[str, Finding] = {}
    for finding in findings:
        first.setdefault(str([finding.messages, finding.text, finding.start, finding.end]), finding)
    return list(first.values())
