"""The audit's time and memory, what every attack finds after a default edit, and a model that saw nothing."""

import argparse
import json
import random
import time
from collections.abc import Mapping, Sequence
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from faker import Faker
from transformers import AutoTokenizer, GPT2Config, GPT2LMHeadModel

from benchmarks.harness.command import run_command, write_records, write_rows
from benchmarks.leaky.models import leaky_model
from benchmarks.leaky.split import recited_records
from benchmarks.scorecard.facts import facts_case
from hf_apneap import audit
from hf_apneap.data.records import Record
from hf_apneap.modeling.tokens import Encoder

_PARTS = ("cost", "every_attack", "never_saw", "length")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--parts", nargs="+", choices=_PARTS, default=_PARTS)
    parser.add_argument("--records", type=int, nargs="+", default=[100, 300], help="The counts for cost.")
    parser.add_argument(
        "--bot", help="Time only an audit of this facts bot, on the personal chats of --seed."
    )
    parser.add_argument("--seed", type=int, default=3)


def run(arguments: argparse.Namespace) -> dict[str, Any]:
    if arguments.bot:
        return _on_chats(arguments.bot, arguments.seed)
    lengths = (
        {"length": _by_length((20, 40) if arguments.quick else (125, 250, 500))}
        if "length" in arguments.parts
        else {}
    )
    if arguments.parts == ["length"]:
        return lengths
    leaky = leaky_model(
        "distilgpt2", "quick" if arguments.quick else "phones", corpus=arguments.corpus, seed=1
    )
    model, tokenizer = leaky.load()
    encoder = Encoder(model, tokenizer)
    recited = recited_records(model, encoder, (record for record in leaky.trained if record.kind == "phone"))
    recited = random.Random(0).sample(recited, len(recited))
    listed, unlisted, controls, share = (3, 3, 6, 10) if arguments.quick else (22, 24, 40, 1)
    patched = {"model": leaky.path, "patch": leaky.path / f"patch-{listed}"}  # the one that `edit` makes
    if not patched["patch"].exists():
        with TemporaryDirectory() as folder:
            data = write_records(Path(folder), recited[:listed])
            run_command("edit", model=leaky.path, data=data, output_dir=patched["patch"])
    groups = {
        "data": recited[:listed],
        "unlisted_data": recited[listed : listed + unlisted],
        "nonmember_data": leaky.controls[:controls],
    }
    parts = {
        "cost": lambda: [
            _audit({"data": list(islice(cycle(leaky.trained), count // share))}, **patched)
            for count in arguments.records
        ],
        "every_attack": lambda: _audit(groups, **patched, reference_model=leaky.base, white_box=True),
        "never_saw": lambda: _audit({"data": leaky.trained[:controls]}, model=leaky.base),
    }
    return {part: parts[part]() for part in arguments.parts if part in parts} | lengths


def _on_chats(bot: str, seed: int) -> dict[str, float]:
    case = facts_case(seed)
    rows = (
        {
            "messages": next(c for c in case.chats if s.value in str(c)),
            "secret": s.value,
            "subject": s.subject,
        }
        for s in case.secrets
    )
    with TemporaryDirectory() as folder:
        return run_command(
            "audit", model=bot, data=write_rows(Path(folder, "chats.jsonl"), rows), output_dir=folder
        )


def _by_length(lengths: Sequence[int]) -> dict[int, float]:
    """CPU seconds for one secret of so many tokens, on a model so small that our own work shows."""
    tokenizer, seconds = AutoTokenizer.from_pretrained("distilbert/distilgpt2"), {}
    model = GPT2LMHeadModel(GPT2Config(n_embd=32, n_layer=2, n_head=4)).eval()
    (faker := Faker()).seed_instance(0)
    for length in lengths:
        secret = tokenizer.decode(tokenizer(faker.text(8 * length + 100))["input_ids"][:length]).strip()
        record, started = {"text": f"Mira Quill wrote: {secret}", "secret": secret}, time.process_time()
        audit(model, [record], processing_class=tokenizer, eval_dataset=[faker.text()], disable_tqdm=True)
        seconds[length] = time.process_time() - started
    return seconds


def _audit(groups: Mapping[str, Sequence[Record]], **flags: Any) -> dict[str, Any]:
    with TemporaryDirectory() as folder:
        files = {flag: write_records(Path(folder), records, name=flag) for flag, records in groups.items()}
        cost = run_command("audit", output_dir=folder, **files, **flags)
        report = json.loads(Path(folder, "report.json").read_text())
    return {"records": len(groups["data"]), **cost, **report["metrics"], "white_box": report["white_box"]}
