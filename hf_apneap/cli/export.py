"""Write a patch as GGUF for llama.cpp, or as one adapter together with a task LoRA."""

import argparse

from hf_apneap.cli.flags import add_loading_flags, loading_options
from hf_apneap.cli.patch_flags import add_base_flags, add_patch_flags, model_revision, read_patch
from hf_apneap.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_patch_flags(parser)
    parser.add_argument("--format", choices=["gguf", "combined"], default="gguf", help="Default: gguf.")
    parser.add_argument("--output", required=True, help="A new file for gguf, a new folder for combined.")
    parser.add_argument("--model", help="For combined: the task adapter's folder or Hub id.")
    add_loading_flags(parser)
    add_base_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    if (arguments.format == "combined") != bool(arguments.model):
        raise InputError("--format combined needs the task adapter as --model, and gguf takes no --model.")

    from hf_apneap.modeling.loading import load_model

    patch, model = read_patch(arguments), None
    if arguments.model:
        model = load_model(
            arguments.model,
            revision=model_revision(arguments, patch),
            base=patch.config.base_model_name_or_path,
            **loading_options(arguments),
        )
    patch.export(arguments.output, format=arguments.format, model=model, check_base=arguments.check_base)
    print(f"Wrote {arguments.output}")
    return 0
