"""The lists that `fix` works from, in files that the user may correct."""

import json
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from pathlib import Path

from hf_apneap.cleaning.keeping import Proposal
from hf_apneap.cleaning.phrases import Phrase, phrases_of
from hf_apneap.data.loading import load_keep, load_records
from hf_apneap.data.records import Record
from hf_apneap.fixing.folder import Folder
from hf_apneap.kinds.text import bare_text
from hf_apneap.runtime.atomic import write_files
from hf_apneap.scanning.findings import Finding, Findings

# Given what looks public, it returns the values to keep.
Confirm = Callable[[Sequence[Proposal]], Iterable[str]]


@dataclass(frozen=True, repr=False)
class Lists:
    """`given` are secrets on the user's word, `found` those from the corpus. A row is a line of the file."""

    given: list[Record]
    found: list[Record]
    keep: list[Record]
    keep_values: list[str]

    @property
    def kept(self) -> list[str]:
        return [*self.keep_values, *(record.secret for record in self.keep)]

    @property
    def found_phrases(self) -> list[Phrase]:
        """Rare words are not among them, since what is rare depends on what is kept."""
        return [phrase for phrase in phrases_of(self.found) if phrase.kind != "other"]


def write_lists(
    folder: Folder,
    given: Sequence[Record],
    found: Sequence[Finding],
    keep: Sequence[Record],
    keep_values: Iterable[str],
    proposed: Iterable[str],
) -> None:
    """The secrets are grouped by person, with the name first. What the user keeps is never written over."""
    asked = _distinct(map(_as_finding, given))
    listed = {bare_text(record.secret) for record in asked}
    secrets = asked + [finding for finding in found if bare_text(finding.secret) not in listed]
    secrets.sort(key=lambda f: (f.subject is None, bare_text(f.subject or ""), f.kind != "name"))
    texts = {folder.keep_values.name: keep_values, folder.proposed.name: proposed}
    files = {name: _lines(values) for name, values in texts.items()}
    if folder.keep_values.exists():
        del files[folder.keep_values.name]
    write_files(folder.lists, files, private=files)
    if not folder.keep.exists():
        Findings(map(_as_finding, keep)).save(folder.keep)
    Findings(secrets).save(folder.secrets)


def read_lists(folder: Folder) -> Lists:
    """What the user keeps is taken off what was found, so that its line need not be deleted too."""
    keep, values = list[Record](), list[str]()
    for records, bare in map(load_keep, filter(_is_filled, (folder.keep, folder.keep_values))):
        keep += records
        values += bare
    secrets = load_records(folder.secrets) if _is_filled(folder.secrets) else []
    kept = {bare_text(value) for value in [*values, *(record.secret for record in keep)]}
    rows = _found_rows(folder.secrets)
    found = [r for r in secrets if r.row in rows and bare_text(r.secret) not in kept]
    return Lists([r for r in secrets if r.row not in rows], found, keep, values)


def _found_rows(path: Path) -> set[int]:
    rows = set()
    for number, line in enumerate(path.read_bytes().splitlines() if path.is_file() else [], 1):
        with suppress(ValueError, AttributeError):
            row = json.loads(line)
            if row.get("source") == "corpus" and not row.get("request"):
                rows.add(number)
    return rows


def _is_filled(path: Path) -> bool:
    return path.is_file() and bool(path.read_bytes().removeprefix(BOM_UTF8).strip())


def _lines(values: Iterable[str]) -> bytes:
    return "".join(f"{line}\n" for line in dict.fromkeys(" ".join(v.split()) for v in values)).encode()


def _as_finding(record: Record) -> Finding:
    if isinstance(record, Finding) and record.request:
        return record
    return Finding(**{item.name: getattr(record, item.name) for item in fields(Record)}, source="given")


def _distinct(findings: Iterable[Finding]) -> list[Finding]:
    first: dict[str, Finding] = {}
    for finding in findings:
        first.setdefault(str([finding.messages, finding.text, finding.start, finding.end]), finding)
    return list(first.values())
