"""Running the real command in a process of its own, so that its cost includes start-up and saving."""

import json
import subprocess
import sys
from collections.abc import Collection, Iterable
from pathlib import Path

from hf_apneap.data.records import Record


def run_command(command: str, **flags: object) -> dict[str, float]:
    words = [
        word
        for name, value in flags.items()
        for word in [f"--{name}", str(value)][: 1 if value is True else 2]
    ]
    return measured([sys.executable, "-m", "hf_apneap", command, *words], statuses=(0, 1))


def measured(line: Iterable[object], *, statuses: Collection[int] = (0,)) -> dict[str, float]:
    # A process's peak memory starts at its parent's, so a small process in between starts the command.
    words = [sys.executable, "-I", str(Path(__file__).with_name("measure.py")), *map(str, line)]
    cost = json.loads(subprocess.run(words, stdout=subprocess.PIPE, check=True).stdout)
    if cost["exit_status"] not in statuses:
        raise SystemExit(f"{' '.join(words[5:7])} failed with status {cost['exit_status']}.")
    return cost


def write_records(folder: Path, records: Iterable[Record], *, name: str = "data") -> Path:
    rows = (
        {"text": r.text, "spans": [{"start": r.start, "end": r.end, "value": r.secret, "label": r.kind}]}
        for r in records
    )
    return write_rows(folder / f"{name}.jsonl", rows)


def write_rows(path: Path, rows: Iterable[dict]) -> Path:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path
