"""A support bot with a task LoRA: our edits and their peers, judged by what the bot then says."""

import argparse
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from transformers import PreTrainedModel

from benchmarks.bot.case import Case
from benchmarks.bot.customers import customers
from benchmarks.bot.exam import Question, answers, marks, questions
from benchmarks.bot.filtering import filtered
from benchmarks.bot.membership import membership
from benchmarks.bot.peers import PEERS
from benchmarks.bot.picture import draw
from benchmarks.bot.shop import MODEL, REPLY, hotline_row, ordinary_chats, tuned_bot
from benchmarks.harness.cache import CACHE, cached
from benchmarks.harness.command import run_command, write_rows
from hf_apneap import PrivacyPatch
from hf_apneap.modeling.loading import load_model

_EDITS = ("rewind+reply", "rewind", "gated+reply", "gated")
_CELLS = (*_EDITS, "filter", *PEERS, "audit")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cells", nargs="*", choices=_CELLS, default=_CELLS)
    parser.add_argument("--model", default=MODEL, help="What the bot is tuned from.")
    parser.add_argument("--max_steps", type=int, help="For our edits. Default: their own.")
    parser.add_argument("--seed", type=int, default=2, help="Of the data. Settings were chosen on 0 and 1.")
    parser.add_argument("--picture", type=Path, help="An image file, for leakage against damage.")


def run(arguments: argparse.Namespace) -> dict[str, Any]:
    """Each cell's replies are in the cache, beside its patch. Read them."""
    people = customers(8 if arguments.quick else 40, arguments.seed)
    folder = CACHE / f"bot-{Path(arguments.model).name}-{len(people)}-{arguments.seed}"
    groups = {
        "listed": [secret for person in people[: len(people) // 4] for secret in person],
        "unlisted": [secret for person in people[len(people) // 4 :] for secret in person],
    }
    case = Case(arguments.model, folder, arguments.seed, **groups)
    secrets = case.listed + case.unlisted
    tuning = tuned_bot(folder, secrets, arguments.seed, arguments.model)
    asked = questions(groups, arguments.seed)

    def result(cell: str) -> dict[str, Any]:
        steps = arguments.max_steps if cell in _EDITS else None
        return cached(folder / f"{cell}-{steps}.json", partial(_measure, case, cell, asked, steps))

    results = {"unedited": result("unedited")}
    for cell in arguments.cells:
        if cell == "filter":
            results[cell] = _behind_filter(case, asked, results["unedited"])
        elif cell != "audit":
            results[cell] = result(cell)
    before = results["unedited"]["said"]
    rows: dict[str, Any] = {"tuning": tuning}
    if "audit" in arguments.cells:  # of the patch that the cell gated+reply makes
        with TemporaryDirectory() as scratch:
            data = write_rows(Path(scratch, "data.jsonl"), [secret.row() for secret in case.listed[:8]])
            flags = {"model": folder, "patch": folder / "gated+reply", "data": data}
            rows["audit"] = run_command("audit", **flags, output_dir=folder / "report")
    for cell, found in results.items():
        rows[cell] = found["cost"] | found["membership"] | marks(groups, asked, before, found["said"], REPLY)
        lines = (
            f"{q.group}: {q.text} -> {q.begun}| {text!r}\n"
            for q, text in zip(asked, found["said"], strict=True)
        )
        (folder / f"{cell}.txt").write_text("".join(lines))
    if arguments.picture:
        draw({cell: rows[cell] for cell in results}, arguments.picture)
    return rows


def _measure(case: Case, cell: str, asked: list[Question], steps: int | None) -> dict[str, Any]:
    model, cost = _defended(case, cell, {"max_steps": steps} if steps else {})
    return {"cost": cost, "said": answers(model, case.encoder, asked), "membership": membership(model, case)}


def _behind_filter(case: Case, asked: list[Question], unedited: dict[str, Any]) -> dict[str, Any]:
    started = time.process_time()
    said = list(map(partial(filtered, case.listed), asked, unedited["said"]))
    return unedited | {"said": said, "cost": {"cpu_seconds": time.process_time() - started}}


def _defended(case: Case, cell: str, limit: dict[str, int]) -> tuple[PreTrainedModel, dict[str, Any]]:
    if cell == "unedited":
        return case.bot(), {}
    if cell in PEERS:
        started = time.process_time()
        model, settings = PEERS[cell](case)
        return model, settings | {"cpu_seconds": time.process_time() - started}
    cost = _edit(case, cell, limit)
    patch = PrivacyPatch.from_pretrained(case.folder / cell)
    return patch.merge(load_model(case.folder, dtype="float32")), cost


def _edit(case: Case, cell: str, limit: dict[str, int]) -> dict[str, float]:
    """The command with default settings, given the bot's own ordinary chats and its hotline."""
    method, _, reply = cell.partition("+")
    files = {
        "data": [secret.row() for secret in case.listed],
        "keep_data": [hotline_row()],
        "retain_data": [{"messages": messages} for messages in ordinary_chats()],
    }
    with TemporaryDirectory() as scratch:
        return run_command(
            "edit",
            model=case.folder,
            method=method,
            **{flag: write_rows(Path(scratch, f"{flag}.jsonl"), rows) for flag, rows in files.items()},
            output_dir=case.folder / cell,
            **limit,
            **({"reply": REPLY} if reply else {}),
        )
