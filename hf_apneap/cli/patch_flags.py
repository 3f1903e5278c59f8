"""The flags of the commands that start from a saved patch."""

import argparse
from typing import TYPE_CHECKING

from hf_apneap.errors import InputError

if TYPE_CHECKING:
    from hf_apneap.patch.patch import PrivacyPatch


def add_patch_flags(parser: argparse.ArgumentParser, *, optional: str = "") -> None:
    """`optional` is the help of a `--patch` that may be left out."""
    parser.add_argument("--patch", required=not optional, help=optional or "The patch's folder or Hub id.")
    parser.add_argument("--patch_revision", help="Its branch, tag or commit on the Hub.")
    parser.add_argument("--patch_subfolder", help="Its folder inside the repository.")


def add_base_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--revision", help="Hub revision of --model. Default: the one that the patch names.")
    parser.add_argument(
        "--check_base",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="Refuse a model with other weights than the patch was fitted on. Default: on.",
    )


def read_patch(arguments: argparse.Namespace) -> "PrivacyPatch":
    from hf_apneap.patch.patch import PrivacyPatch

    return PrivacyPatch.from_pretrained(
        arguments.patch, revision=arguments.patch_revision, subfolder=arguments.patch_subfolder
    )


def check_patch_named(arguments: argparse.Namespace) -> None:
    if not arguments.patch and (arguments.patch_revision or arguments.patch_subfolder):
        raise InputError("--patch_revision and --patch_subfolder need --patch.")


def model_revision(arguments: argparse.Namespace, patch: "PrivacyPatch") -> str | None:
    named = arguments.model == patch.config.base_model_name_or_path
    return arguments.revision or (patch.config.revision if named else None)
