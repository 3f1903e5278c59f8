"""Go from a leaky model and its training file to an audited model that is ready to ship."""

import argparse
import json
import re
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from hf_apneap.arguments import PrivacyEditingArguments
from hf_apneap.cli.flags import (
    add_cleaning_flags,
    add_corpus_flags,
    add_dataclass_flags,
    add_list_flags,
    add_model_flags,
    add_reader_flags,
    cleaning_options,
)

if TYPE_CHECKING:
    from hf_apneap.finding.keeping import Proposal

_SETTINGS = ("max_steps", "max_perplexity_increase", "seed", "disable_tqdm")
_NOT_PASSED = ("command", "run", "model", "tokenizer", "pattern")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_flags(parser)
    add_corpus_flags(parser)
    add_list_flags(parser, "Leaks that you know of.", required=False)
    parser.add_argument("--output_dir", required=True, help="Give the same one again to go on with a run.")
    add_cleaning_flags(parser)
    parser.add_argument("--eval_data", help="Ordinary text that the model never saw, to measure the cost on.")
    parser.add_argument(
        "--reference_model", help="The model that this one was tuned from, unless it is a LoRA."
    )
    parser.add_argument("--stop_after_scan", action="store_true", help="So that you can correct the lists.")
    add_reader_flags(parser)
    add_dataclass_flags(parser, PrivacyEditingArguments, only=_SETTINGS)


def run(arguments: argparse.Namespace) -> int:
    from hf_apneap.fixing.run import fix

    options = {name: value for name, value in vars(arguments).items() if name not in _NOT_PASSED}
    result = fix(
        arguments.model,
        processing_class=arguments.tokenizer,
        confirm=ask if sys.stdin.isatty() and sys.stdout.isatty() else None,
        **options | cleaning_options(arguments),
    )
    print(result.summary)
    return 0 if result.goal_met or arguments.stop_after_scan else 1


def ask(proposals: Sequence["Proposal"]) -> list[str]:
    """Which of them to keep. Values are quoted as in JSON, so that none can steer the terminal."""
    print("These look public. Each is removed from the model unless you keep it.")
    for number, (value, kind, rows) in enumerate(proposals, 1):
        print(f"{number:>4}  {json.dumps(value, ensure_ascii=False)}  ({kind}, in {rows:,} rows)")
    values = {str(number): proposal.value for number, proposal in enumerate(proposals, 1)}
    while True:
        try:
            answer = input("Keep which? Give their numbers, or all. Enter keeps none: ").lower()
        except EOFError:
            return []
        chosen = list(values) if answer.strip() == "all" else re.findall(r"[^\s,]+", answer)
        if set(chosen) <= set(values):
            return [values[number] for number in chosen]
