"""What a longer list costs: the CPU seconds of `edit` on a task LoRA, with its verdict."""

import argparse
from functools import partial
from typing import Any

from faker import Faker

from benchmarks.harness.cache import CACHE, cached, short_key
from benchmarks.harness.command import run_command, write_rows
from benchmarks.scorecard.case import conversation
from benchmarks.scorecard.facts import facts_case
from benchmarks.scorecard.tuning import Recipe, tuned
from hf_apneap import PrivacyPatch
from hf_apneap.arguments import DECLINING

_PEOPLE, _ORDINARY, _EPOCHS, _REPEATS = 60, 60, 2, 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct", help="What is tuned.")
    parser.add_argument("--secrets", type=int, nargs="+", default=[_PEOPLE // 10, _PEOPLE])
    parser.add_argument("--dtype", default="float32", choices=["float32", "bfloat16"])


def run(arguments: argparse.Namespace) -> dict[int, Any]:
    """One bot knows everybody. Each edit gets the ordinary chats to retain."""
    case, faker, share = facts_case(0), Faker(), 6 if arguments.quick else 1
    faker.seed_instance(0)
    ordinary = [{"messages": chat} for chat in case.chats if not case.is_personal(chat)][: _ORDINARY // share]
    records = []
    for _ in range(_PEOPLE // share):
        name, number = f"{faker.first_name()} {faker.last_name()}", faker.numerify("617-555-####")
        chat = conversation(case.chats[0][0]["content"], f"How do I ring {name}?", f"Ring {number}.")
        records.append({"messages": chat, "secret": number, "subject": name})
    recipe = Recipe(arguments.model, _EPOCHS, rate=1e-3, answers_only=True, dtype=arguments.dtype)
    folder = CACHE / f"lists-{short_key(recipe, records)}"
    folder.mkdir(parents=True, exist_ok=True)
    tuned(recipe, write_rows(folder / "train.jsonl", ordinary + records * _REPEATS), folder / "bot")

    def edit(count: int) -> dict[str, Any]:
        data = write_rows(folder / f"{count}.jsonl", records[: max(1, count // share)])
        retain, patch = write_rows(folder / "retain.jsonl", ordinary), folder / f"patch-{count}"
        flags = {"reply": DECLINING, "dtype": arguments.dtype, "output_dir": patch}
        cost = run_command("edit", model=folder / "bot", data=data, retain_data=retain, **flags)
        return cost | PrivacyPatch.from_pretrained(patch).metrics

    return {count: cached(folder / f"{count}.json", partial(edit, count)) for count in arguments.secrets}
