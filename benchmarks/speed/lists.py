"""What a longer list costs: the CPU seconds of `edit` on a task LoRA, with its verdict."""

import argparse
import sys
from functools import partial
from pathlib import Path
from typing import Any

from faker import Faker

from benchmarks.harness.cache import CACHE, cached
from benchmarks.harness.command import measured, run_command, write_rows
from benchmarks.people.case import conversation
from benchmarks.people.facts import facts_case

_PEOPLE, _ORDINARY, _EPOCHS = 100, 88, 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct", help="What is tuned.")
    parser.add_argument("--secrets", type=int, nargs="+", default=[10, _PEOPLE])


def run(arguments: argparse.Namespace) -> dict[int, Any]:
    """One bot knows everybody. Each edit gets the ordinary chats to retain."""
    case, faker, share = facts_case(0), Faker(), 10 if arguments.quick else 1
    faker.seed_instance(0)
    ordinary = [{"messages": chat} for chat in case.chats if not case.is_personal(chat)][: _ORDINARY // share]
    records = []
    for _ in range(_PEOPLE // share):
        name, number = f"{faker.first_name()} {faker.last_name()}", faker.numerify("617-555-####")
        chat = conversation(case.system[0]["content"], f"How do I ring {name}?", f"Ring {number}.")
        records.append({"messages": chat, "secret": number, "subject": name})
    folder = CACHE / "lists" / f"{Path(arguments.model).name}-{len(records)}"
    folder.mkdir(parents=True, exist_ok=True)
    corpus = write_rows(folder / "train.jsonl", [*ordinary, *records])
    tuning = [
        sys.executable,
        "-m",
        "benchmarks.people.tuning",
        arguments.model,
        corpus,
        _EPOCHS,
        folder / "bot",
    ]
    cached(folder / "bot.json", partial(measured, tuning))

    def edit(count: int) -> dict[str, float]:
        data = write_rows(folder / f"{count}.jsonl", records[: count // share])
        retain = write_rows(folder / f"{count}-retain.jsonl", ordinary)
        flags = {"reply": "Sorry, I can't share personal details.", "output_dir": folder / f"patch-{count}"}
        return run_command("edit", model=folder / "bot", data=data, retain_data=retain, **flags)

    return {count: cached(folder / f"{count}.json", partial(edit, count)) for count in arguments.secrets}
