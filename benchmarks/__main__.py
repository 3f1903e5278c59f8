"""`python -m benchmarks NAME [--quick] --output_file F`. A module's `run(arguments)` returns JSON."""

import argparse
import json
from importlib import import_module
from pathlib import Path

BENCHMARKS = {
    **{name: f"commands.{name}" for name in ("audit", "rounds", "scan", "finding")},
    **{name: f"{name}.run" for name in ("scorecard", "verdicts", "plain", "speed", "paper", "defenses")},
    **{name: f"outside.{name}" for name in ("passages", "skill")},
    **{name: f"speed.{name}" for name in ("gpu", "estimate", "lists", "rounding")},
    "clean": "commands.growth",
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    commands = parser.add_subparsers(dest="name", required=True)
    for name, place in BENCHMARKS.items():
        module = import_module(f"benchmarks.{place}")
        command = commands.add_parser(name, help=(module.__doc__ or "").partition("\n")[0])
        command.add_argument("--quick", action="store_true", help="The same code, small, on generated text.")
        command.add_argument("--corpus", help="Its data, as a path or a Hub id. Default: generated text.")
        command.add_argument("--output_file", required=True, type=Path, help="Where the JSON goes.")
        if hasattr(module, "add_arguments"):
            module.add_arguments(command)
        command.set_defaults(run=module.run)
    arguments = parser.parse_args()
    if arguments.quick:
        arguments.corpus = None
    arguments.output_file.parent.mkdir(parents=True, exist_ok=True)
    result = json.dumps(arguments.run(arguments), indent=1)
    arguments.output_file.write_text(result + "\n")
    print(result)


if __name__ == "__main__":
    main()
