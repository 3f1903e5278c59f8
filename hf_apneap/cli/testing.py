"""`merge` and `export` test what they wrote for the listed secrets, before it is put in place."""

import argparse
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hf_apneap.cli.flags import add_reader_flags, loading_options, read_flag


def add_test_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--data", help="The listed secrets. If one comes out of the result, nothing is written."
    )
    add_reader_flags(parser)


def write_tested(arguments: argparse.Namespace, output: str, write: Callable[[Path], Any]) -> int:
    """`write` fills a folder, and returns its tokenizer if that is not in it."""
    from hf_apneap.auditing import audit
    from hf_apneap.data.loading import load_records
    from hf_apneap.modeling.loading import load_placed
    from hf_apneap.patch.files import check_unused
    from hf_apneap.runtime.atomic import staged
    from hf_apneap.runtime.locking import claimed

    if (records := read_flag(arguments, "data", load_records)) is None:
        write(Path(output))
        print(
            f"Wrote {output}, which predicts as the patched model does. To test it for secrets, give --data."
        )
        return 0
    check_unused(output)
    with claimed(output), staged(output) as scratch:
        tokenizer = write(scratch)
        report = audit(
            load_placed(scratch, **loading_options(arguments)), records, processing_class=tokenizer
        )
        if not (safe := report.metrics["goal_met"]):
            shutil.rmtree(scratch)
            scratch.mkdir()
    print(*report.verdict[1:], f"Verdict: {report.verdict[0]}", sep="\n")
    print(f"Wrote {output}" if safe else "Nothing was written.")
    return 0 if safe else 1
