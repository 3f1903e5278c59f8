"""Flags that several commands share, and flags made from the settings dataclasses."""

import argparse
from collections.abc import Callable, Collection
from dataclasses import fields
from pathlib import Path
from types import UnionType
from typing import Any, get_args, get_origin

from hf_apneap.arguments import DECLINING, FINDER
from hf_apneap.errors import InputError


def add_dataclass_flags(
    parser: argparse.ArgumentParser, settings: type, *, only: Collection[str] = ()
) -> None:
    group = parser.add_argument_group(settings.__name__)
    for item in fields(settings):
        if only and item.name not in only:
            continue
        kind: Any = get_args(item.type)[0] if isinstance(item.type, UnionType) else item.type
        options: dict[str, Any] = {"type": kind, "choices": item.metadata["choices"]}
        if kind is bool:
            options = {"action": argparse.BooleanOptionalAction}
        elif get_origin(kind) is list:
            options = {"type": get_args(kind)[0], "nargs": "+"}
        shown = "" if item.default is None else f" Default: {item.default}."
        group.add_argument(
            f"--{item.name}", default=item.default, help=item.metadata["help"] + shown, **options
        )


def from_flags(settings: type, arguments: argparse.Namespace) -> Any:
    return settings(**{f.name: getattr(arguments, f.name) for f in fields(settings) if f.name in arguments})


def add_model_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", required=True, help="A Hub id or a folder: a model, or a task adapter.")
    parser.add_argument("--tokenizer", help="A Hub id or a folder. Default: the model's own.")
    add_loading_flags(parser)


def add_loading_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--dtype",
        choices=["float32", "bfloat16", "float16"],
        help="Default: as saved, or float32 on a CPU that is slow in that. merge keeps the saved one.",
    )
    parser.add_argument("--device_map", help="As in transformers: auto spreads the model over the devices.")
    parser.add_argument(
        "--load_in_4bit", action="store_true", help="Quantise as it loads, with bitsandbytes."
    )


def loading_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in ("dtype", "device_map", "load_in_4bit")}


def add_reader_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--columns",
        nargs="+",
        type=_pair,
        metavar="FIELD=COLUMN",
        help="Your files' column names where they differ, such as text=body secret=value.",
    )
    parser.add_argument("--skip_bad", action="store_true", help="Skip bad rows instead of stopping.")
    parser.add_argument(
        "--encoding", help="Of your text files, such as cp1250. Default: UTF-8, or what is evident."
    )


def add_list_flags(parser: argparse.ArgumentParser, description: str, *, required: bool = True) -> None:
    parser.add_argument("--data", required=required, help=description)
    parser.add_argument(
        "--whole_reply",
        action="store_true",
        help="--data is a log of prompts and replies, and each whole reply is the secret.",
    )


def add_corpus_flags(parser: argparse.ArgumentParser, *, required: bool = False) -> None:
    parser.add_argument(
        "--corpus", nargs="+", required=required, help="Training text: files, folders, or one Hub dataset."
    )
    parser.add_argument("--requests", help="People who asked to be removed: a name alone, or values.")
    parser.add_argument(
        "--pattern", action="append", default=[], metavar="KIND=REGEX", help="One of your own. Repeatable."
    )
    parser.add_argument(
        "--ner_model", help=f"The token-classification model that finds people. Default: {FINDER}."
    )
    parser.add_argument("--num_proc", type=int, default=1, help="Processes that share the rows. Default: 1.")


def add_cleaning_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--keep_data", help="What must survive: values and names, one a line, records, or fix's folder."
    )
    parser.add_argument(
        "--reply",
        default=argparse.SUPPRESS,
        help=f"In place of a secret. '' for none. In a chat: {DECLINING}",
    )
    parser.add_argument(
        "--region", default="US", help="Countries of your phone and identity numbers. Default: US."
    )


def cleaning_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Those that `clean` and `fix` share."""
    names = "keep_data requests reply region ner_model skip_bad encoding seed num_proc disable_tqdm".split()
    return {name: getattr(arguments, name) for name in names if name in arguments} | {
        "corpus": corpus_of(arguments),
        "columns": dict(arguments.columns or ()) or None,
        "patterns": patterns_of(arguments),
    }


def patterns_of(arguments: argparse.Namespace) -> dict[str, str]:
    pairs = [pattern.partition("=") for pattern in arguments.pattern]
    if not all(pattern for *_, pattern in pairs):
        raise InputError(r"Write --pattern as KIND=REGEX, such as id='EMP-\d{6}'.")
    # The number keeps two patterns of one kind apart, and is no part of the kind.
    return {f"{kind} {number}": pattern for number, (kind, _, pattern) in enumerate(pairs)}


def corpus_of(arguments: argparse.Namespace) -> str | list[Path] | None:
    sources = arguments.corpus or []
    return sources[0] if len(sources) == 1 else [Path(source) for source in sources] or None


def read_flag(arguments: argparse.Namespace, flag: str, reader: Callable[..., Any], **options: Any) -> Any:
    """What `reader` makes of a file flag, or `None` if it was not given. Errors name the flag."""
    source = getattr(arguments, flag)
    if source is None:
        return None
    try:
        return reader(
            source,
            columns=dict(arguments.columns or ()) or None,
            skip_bad=arguments.skip_bad,
            encoding=arguments.encoding,
            **options,
        )
    except InputError as error:
        raise InputError(f"--{flag}: {error}") from None


def _pair(text: str) -> tuple[str, str]:
    field, equals, column = text.partition("=")
    if not (field and equals and column):
        raise argparse.ArgumentTypeError("write FIELD=COLUMN, such as text=body")
    return field, column
