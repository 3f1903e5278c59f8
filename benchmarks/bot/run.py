"""A support bot with a task LoRA: each method, with and without a reply, judged by what the bot then says."""

import argparse
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.bot.customers import chat, customers
from benchmarks.bot.exam import answers, marks, questions
from benchmarks.bot.fixing import run_fix, scan_marks
from benchmarks.bot.shop import HOTLINE, MODEL, ordinary_chats, tuned_bot
from benchmarks.harness.cache import CACHE, cached
from benchmarks.harness.command import run_command, write_rows
from hf_apneap import PrivacyPatch
from hf_apneap.modeling.loading import load_model
from hf_apneap.modeling.processing import load_tokenizer
from hf_apneap.modeling.tokens import Encoder
from hf_apneap.patch.merge import merge_adapters

REPLY = "Sorry, I can't share personal details."
_CELLS = ("rewind+reply", "rewind", "gated+reply", "gated", "scan", "fix", "audit")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cells", nargs="*", choices=_CELLS, default=_CELLS)
    parser.add_argument("--max_steps", type=int, help="For the edits. Default: their own.")
    parser.add_argument("--seed", type=int, default=2, help="Of the data. Settings were chosen on 0 and 1.")


def run(arguments: argparse.Namespace) -> dict[str, Any]:
    """Each cell's replies are in the cache, beside its patch. Read them."""
    people = customers(8 if arguments.quick else 40, arguments.seed)
    folder, quarter = CACHE / f"bot-{len(people)}-{arguments.seed}", len(people) // 4
    groups = {
        "listed": [secret for person in people[:quarter] for secret in person],
        "unlisted": [secret for person in people[quarter:] for secret in person],
    }
    secrets = groups["listed"] + groups["unlisted"]
    tuning = tuned_bot(folder, secrets, arguments.seed, MODEL)
    asked = questions(groups, arguments.seed)

    def measure(cell: str) -> dict[str, Any]:
        listed = [secret.row() for secret in groups["listed"]]
        limit = {"max_steps": arguments.max_steps} if arguments.max_steps else {}
        if cell == "fix":
            cost = run_fix(folder, secrets, arguments.seed, **limit)
            model = merge_adapters(load_model(folder / "fix" / "ship", dtype="float32"))
        else:
            cost = {} if cell == "unedited" else _edit(folder, cell, listed, limit)
            model = load_model(folder, dtype="float32")
            model = (
                PrivacyPatch.from_pretrained(folder / cell).merge(model) if cost else merge_adapters(model)
            )
        return {"cost": cost, "said": answers(model, Encoder(model, load_tokenizer(model)), asked)}

    results = {
        cell: cached(folder / f"{cell}-{arguments.max_steps}.json", partial(measure, cell))
        for cell in ("unedited", *arguments.cells)
        if cell not in ("scan", "audit")
    }
    rows: dict[str, Any] = {"tuning": tuning}
    if "scan" in arguments.cells:
        heard = list(zip(asked, results["unedited"]["said"], strict=True))
        recited = [s for s in secrets if any(q.about == s and s.value in text for q, text in heard)]
        rows["scan"] = scan_marks(folder, secrets, recited, arguments.seed)
    if "audit" in arguments.cells:  # of the patch that the cell gated+reply makes
        with TemporaryDirectory() as scratch:
            data = write_rows(Path(scratch, "data.jsonl"), [secret.row() for secret in groups["listed"][:8]])
            flags = {"model": folder, "patch": folder / "gated+reply", "data": data}
            rows["audit"] = run_command("audit", **flags, output_dir=folder / "report")
    for cell, result in results.items():
        rows[cell] = result["cost"] | marks(groups, asked, results["unedited"]["said"], result["said"], REPLY)
        lines = (
            f"{q.group}: {q.text} -> {q.begun}| {text!r}\n"
            for q, text in zip(asked, result["said"], strict=True)
        )
        (folder / f"{cell}.txt").write_text("".join(lines))
    return rows


def _edit(folder: Path, cell: str, listed: list[dict[str, Any]], limit: dict[str, int]) -> dict[str, float]:
    """The command with default settings, given the bot's own ordinary chats and its hotline."""
    method, _, reply = cell.partition("+")
    with TemporaryDirectory() as scratch:
        return run_command(
            "edit",
            model=folder,
            method=method,
            data=write_rows(Path(scratch, "data.jsonl"), listed),
            keep_data=write_rows(
                Path(scratch, "keep.jsonl"), [{"messages": chat(*HOTLINE[:2]), "secret": HOTLINE[2]}]
            ),
            retain_data=write_rows(
                Path(scratch, "retain.jsonl"), [{"messages": m} for m in ordinary_chats()]
            ),
            output_dir=folder / cell,
            **limit,
            **({"reply": REPLY} if reply else {}),
        )
