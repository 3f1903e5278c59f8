"""The `hf-apneap` command. Each command's module has `add_arguments(parser)` and `run(arguments) -> status`.

Those modules import torch only inside `run`, so that `--help` is quick.
"""

import argparse
import errno
import logging
import sys
from collections.abc import Sequence
from importlib import import_module

from hf_apneap.errors import InputError, RunError, is_out_of_memory
from hf_apneap.runtime.quiet import quiet_loaders

COMMANDS = ("fix", "clean", "demo", "scan", "edit", "audit", "inspect", "push", "merge", "export")
BAD_INPUT, RUN_FAILED = 2, 3
_MACHINE_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.ENOMEM, errno.EIO)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="hf-apneap",
        description="Stop a language model reciting personal data, with a small LoRA patch and an audit.",
        epilog="Exit status: 0 done, 1 the goal was missed, 2 bad input, 3 the machine or a service failed.",
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name in COMMANDS:
        module = import_module(f"{__name__}.{name}")
        summary = (module.__doc__ or "").partition("\n")[0]
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    logging.basicConfig(format="%(levelname)s: %(message)s")
    try:
        with quiet_loaders(getattr(arguments, "disable_tqdm", False)):
            return arguments.run(arguments)
    except (InputError, OSError) as error:
        message, status = (
            str(error),
            RUN_FAILED if getattr(error, "errno", 0) in _MACHINE_FAULTS else BAD_INPUT,
        )
    except RunError as error:
        message, status = str(error), RUN_FAILED
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        message, status = "Out of memory. Free some, or load the model with --load_in_4bit.", RUN_FAILED
    except KeyboardInterrupt:
        return 130
    print(f"hf-apneap {arguments.command}: error: {message}", file=sys.stderr)
    return status
