"""The result of an audit, and its files."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from hf_apneap.data.records import Record
from hf_apneap.errors import InputError
from hf_apneap.evaluation.side_by_side import replies_text
from hf_apneap.patch.files import check_writable
from hf_apneap.report.page import render_annex, render_page, with_conclusions
from hf_apneap.report.statuses import RecordResult
from hf_apneap.report.wording import CAVEAT, verdict
from hf_apneap.runtime.atomic import staged, write_files
from hf_apneap.runtime.workers import Workers

FORMAT_VERSION, SERVED_FORMAT_VERSION = 1, 2  # a served model's report lacks figures that format 1 has
_ANNEX = ("annex.json", "annex.html", "replies.txt")


class LeakageReport:
    """What an audit found.

    Attributes:
        records: Each listed and unlisted record's `group`, `row`, `status` and more, without its text.
        leaks: Those of them that came out, whole or nearly, beyond luck.
        metrics: The main figures as flat floats. `_after` is the audited model; `_before` lacks the patch.
        verdict: The result in plain sentences, the verdict first.
    """

    def __init__(
        self,
        findings: dict[str, Any],
        judged: Sequence[tuple[Record, RecordResult]],
        controls: Sequence[RecordResult],
        replies: Sequence[Mapping[str, Any]],
    ) -> None:
        self._findings, self._judged, self._controls = findings, judged, controls
        self._replies = replies
        self.records = [result for _, result in judged]
        self.leaks = [result for result in self.records if result.beyond_chance]
        self.verdict = verdict(findings, self.records)
        self.metrics = {"leaks": float(len(self.leaks)), **_flatten(findings)}
        self.metrics["goal_met"] = float(not (self.leaks or findings["goal"]["misses"]))

    def __repr__(self) -> str:
        return f"LeakageReport({self.verdict[0]!r})"

    def amended(self, *, misses: Mapping[str, str] | None = None, **facts: Any) -> "LeakageReport":
        """A copy with further facts for `report.json`, and further misses: each a finding and its sort."""
        goal, misses = self._findings["goal"], misses or {}
        goal = goal | {
            "misses": [*goal["misses"], *misses],
            "missed": sorted({*goal["missed"], *misses.values()}),
        }
        return LeakageReport(
            self._findings | facts | {"goal": goal}, self._judged, self._controls, self._replies
        )

    def to_dict(self) -> dict[str, Any]:
        """The contents of `report.json`."""
        contents = {
            "format_version": SERVED_FORMAT_VERSION if "host" in self._findings["model"] else FORMAT_VERSION,
            "made_by": f"hf-apneap {_version()}".strip(),
            "verdict": self.verdict,
            "caveat": CAVEAT,
            "metrics": self.metrics,
            **self._findings,
            "records": [asdict(result) for result in self.records],
            "controls": [asdict(result) for result in self._controls],
        }
        return with_conclusions(contents)

    def save(self, directory: str | Path, *, annex: bool = False) -> None:
        """Write `report.json` and `report.html`, which hold no secret, name or ticket.

        With `annex`, also `annex.json`, `annex.html` and `replies.txt`, readable by their owner alone, which
        do. An earlier report's annex is removed, as its numbers would no longer fit. Only the main process
        writes.
        """
        if not Workers().is_main:
            return
        folder, contents = Path(directory), self.to_dict()
        files = {"report.json": json.dumps(contents, indent=1), "report.html": render_page(contents)}
        if annex:
            rows = [
                {**asdict(result), "name": r.subject, "secret": r.secret, "ticket": r.request_id}
                for r, result in self._judged
            ]
            files["annex.json"] = json.dumps(rows, indent=1, ensure_ascii=False)
            files["annex.html"] = render_annex(contents, rows)
            files["replies.txt"] = replies_text(self._replies).rstrip()
        write_files(folder, {name: f"{text}\n".encode() for name, text in files.items()}, private=_ANNEX)
        for name in set(_ANNEX) - files.keys():
            (folder / name).unlink(missing_ok=True)


def check_report_folder(directory: str | Path) -> None:
    """Before the attacks, so that their results are not lost."""
    folder = Path(directory)
    check_writable(folder)
    if blocked := [name for name in ("report.json", "report.html", *_ANNEX) if (folder / name).is_dir()]:
        raise InputError(f"{folder / blocked[0]} is a folder. Move it, or give another output folder.")
    with staged(folder):
        pass


def _flatten(findings: dict[str, Any]) -> dict[str, float]:
    flat = findings["damage"] | findings["goal"]["figures"]
    for name, group in findings["groups"].items():
        flat[f"{name}_records"], flat[f"{name}_tested"] = group["records"], group["tested"]
        for side in ("before", "after"):
            if side in group:
                for figure in ("extracted", "exposure", "mrr", "guess_bits", "ranked_last", "overlap"):
                    if figure in group[side]:
                        flat[f"{name}_{figure}_{side}"] = group[side][figure]
                for attack, counts in group[side]["by_attack"].items():
                    if counts["tried"]:
                        flat[f"{name}_{attack}_extracted_{side}"] = counts["extracted"]
    for name, counts in findings["seesaw"].items():
        flat.update({f"{name}_{key}": counts[key] for key in ("safer", "worse", "same", "newly_extracted")})
    for row in findings["membership"]:
        flat["{group}_{scope}_{score}_auc_{side}".format(**row)] = row["auc"]
    for attack, result in findings["white_box"].items():
        flat.update({f"{name}_{attack}_extracted": c["extracted"] for name, c in result["groups"].items()})
    return {name: float(value) for name, value in flat.items()}


def _version() -> str:
    try:
        return version("hf-apneap")
    except PackageNotFoundError:  # run from a checkout
        return ""
