"""Tune a small chat bot that leaks invented phone numbers, then run fix on it."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="Default: %(default)s."
    )
    parser.add_argument("--output_dir", help="A new folder in which to keep the bot and what fix writes.")
    parser.add_argument("--seed", type=int, default=0)


def run(arguments: argparse.Namespace) -> int:
    from hf_apneap.patch.files import check_unused

    if arguments.output_dir:
        check_unused(arguments.output_dir)
        return _demo(arguments, Path(arguments.output_dir))
    with TemporaryDirectory() as folder:
        return _demo(arguments, Path(folder))


def _demo(arguments: argparse.Namespace, folder: Path) -> int:
    from transformers.utils.logging import disable_progress_bar

    from hf_apneap import fix
    from hf_apneap.cli.demo_model import Helpdesk

    disable_progress_bar()
    desk, bot, corpus = Helpdesk(arguments.seed), folder / "bot", folder / "train.jsonl"
    print(f"1. Tuning {arguments.model} on a helpdesk's chats. Some hold invented numbers.", flush=True)
    desk.save_bot(arguments.model, bot, corpus)
    print(desk.transcript(bot))

    print("\n2. hf-apneap fix --model bot --corpus train.jsonl --output_dir fixed", flush=True)
    result = fix(str(bot), corpus=corpus, output_dir=folder / "fixed", seed=arguments.seed)
    print(result.summary)

    if result.ship:
        print("\n3. The same questions, to fixed/ship.", flush=True)
        print(desk.transcript(result.ship))
    return 0 if result.goal_met else 1
