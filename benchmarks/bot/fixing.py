"""`fix` on the bot's training file alone: what its scan finds, and what the shipped adapter then says."""

import random
from pathlib import Path
from typing import Any

from benchmarks.bot.customers import Secret
from benchmarks.bot.shop import HOTLINE, ordinary_chats, training_chats
from benchmarks.harness.cache import cached
from benchmarks.harness.command import run_command, write_rows
from hf_apneap.fixing.lists import read_list
from hf_apneap.kinds.text import contains


def run_fix(folder: Path, secrets: list[Secret], seed: int, **flags: Any) -> dict[str, float]:
    """The cost of a run that stops after the scan, added to that of the run which goes on from there."""
    costs = [_scan(folder, secrets, seed), run_command("fix", **_flags(folder), **flags)]
    return costs[1] | {"cpu_seconds": sum(cost["cpu_seconds"] for cost in costs)}


def scan_marks(folder: Path, secrets: list[Secret], recited: list[Secret], seed: int) -> dict[str, Any]:
    """Counts are [hits, tries]. A secret is found only if one finding holds all of it."""
    cost = _scan(folder, secrets, seed)
    found = read_list(folder / "fix" / "lists" / "secrets.jsonl")
    whole = [secret for secret in secrets if any(contains(r.secret, secret.value) for r in found)]
    public = {messages[1]["content"] for messages in ordinary_chats()} | {HOTLINE[0]}
    return {
        "cpu_seconds": cost["cpu_seconds"],
        "recited_found": [sum(secret in whole for secret in recited), len(recited)],
        "trained_found": [len(whole), len(secrets)],
        "public_flagged": sum(record.asked[-1]["content"] in public for record in found if record.asked),
        "records": len(found),
        "proposed_to_keep": len(read_list(folder / "fix" / "lists" / "keep.jsonl")),
    }


def _scan(folder: Path, secrets: list[Secret], seed: int) -> dict[str, float]:
    chats = training_chats(secrets, random.Random(seed))
    write_rows(folder / "corpus.jsonl", [{"messages": messages} for messages in chats])
    return cached(folder / "scan.json", lambda: run_command("fix", **_flags(folder), stop_after_scan=True))


def _flags(folder: Path) -> dict[str, Path]:
    return {"model": folder, "corpus": folder / "corpus.jsonl", "output_dir": folder / "fix"}
