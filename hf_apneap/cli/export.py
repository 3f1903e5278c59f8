"""Write a patch as GGUF for llama.cpp, or as one adapter together with a task LoRA."""

import argparse
from pathlib import Path
from typing import Any

from hf_apneap.cli.flags import add_loading_flags, loading_options
from hf_apneap.cli.patch_flags import add_base_flags, add_patch_flags, model_revision, read_patch
from hf_apneap.cli.testing import add_test_flags, write_tested
from hf_apneap.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_patch_flags(parser)
    parser.add_argument("--format", choices=["gguf", "combined"], default="gguf", help="Default: gguf.")
    parser.add_argument("--output", required=True, help="A new file for gguf, a new folder for combined.")
    parser.add_argument("--model", help="For combined: the task adapter's folder or Hub id.")
    add_loading_flags(parser)
    add_base_flags(parser)
    add_test_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    if (arguments.format == "combined") != bool(arguments.model):
        raise InputError("--format combined needs the task adapter as --model, and gguf takes no --model.")
    if arguments.format == "gguf" and arguments.data:
        raise InputError("A GGUF file runs only in llama.cpp. Serve it, and test that with audit --endpoint.")

    from hf_apneap.modeling.loading import load_model
    from hf_apneap.modeling.processing import load_tokenizer

    patch = read_patch(arguments)
    if arguments.format == "gguf":
        patch.export(arguments.output)
        print(f"Wrote {arguments.output}")
        return 0

    def combine(folder: Path) -> Any:
        revision, base = model_revision(arguments, patch), patch.config.base_model_name_or_path
        model = load_model(arguments.model, revision=revision, base=base, **loading_options(arguments))
        patch.export(folder, format="combined", model=model, check_base=arguments.check_base)
        return load_tokenizer(model) if arguments.data else None

    return write_tested(arguments, arguments.output, combine)
