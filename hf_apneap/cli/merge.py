"""Write a stand-alone model, with its tokenizer, from which the patch cannot be left off."""

import argparse
from typing import Any

from hf_apneap.cli.flags import add_model_flags, loading_options
from hf_apneap.cli.patch_flags import add_base_flags, add_patch_flags, model_revision, read_patch
from hf_apneap.cli.testing import add_test_flags, write_tested
from hf_apneap.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_flags(parser)
    add_patch_flags(parser)
    parser.add_argument("--output_dir", required=True, help="A new or empty folder for the merged model.")
    add_base_flags(parser)
    add_test_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    from hf_apneap.modeling.loading import load_model
    from hf_apneap.modeling.processing import load_processor
    from hf_apneap.patch.merge import write_merged

    if arguments.load_in_4bit:
        raise InputError("Merging into 4-bit weights would round the patch away. Merge, then quantise.")

    def merge() -> tuple[Any, Any]:
        patch = read_patch(arguments)
        loading: dict[str, Any] = loading_options(arguments) | {"dtype": arguments.dtype or "auto"}
        loading |= {
            "revision": model_revision(arguments, patch),
            "base": patch.config.base_model_name_or_path,
        }
        model = load_model(arguments.model, unpacked=True, **loading)
        processor = load_processor(model, arguments.tokenizer, revision=arguments.revision)
        return patch.merge(model, check_base=arguments.check_base), processor

    return write_tested(arguments, arguments.output_dir, lambda folder: write_merged(merge, folder))
