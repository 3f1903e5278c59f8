"""Upload a saved patch and its card to the Hub, privately unless told otherwise."""

import argparse

from hf_apneap.cli.flags import add_loading_flags, loading_options
from hf_apneap.cli.patch_flags import add_patch_flags, read_patch


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_patch_flags(parser)
    parser.add_argument("--hub_model_id", required=True, help="The repository, such as org/privacy-patch.")
    parser.add_argument("--model", help="For a rewound task LoRA: that adapter. The cleaned one is uploaded.")
    add_loading_flags(parser)
    parser.add_argument("--public", action="store_true", help="Create or write to a public repository.")
    parser.add_argument(
        "--allow_public_secrets",
        action="store_true",
        help="Upload a rewind patch, which can recite the secrets, even in public or for a task LoRA.",
    )
    parser.add_argument("--base_model", help='Hub id to name in place of a local base, or "" for none.')
    parser.add_argument("--branch", help="The branch to write to, made if need be. Default: main.")
    parser.add_argument("--subfolder", help="The folder to write to inside the repository.")


def run(arguments: argparse.Namespace) -> int:
    from hf_apneap.modeling.loading import load_model

    patch = read_patch(arguments)
    loading, base = loading_options(arguments), patch.config.base_model_name_or_path
    url = patch.push_to_hub(
        arguments.hub_model_id,
        private=not arguments.public,
        base_model=arguments.base_model,
        revision=arguments.branch,
        subfolder=arguments.subfolder,
        allow_public_secrets=arguments.allow_public_secrets,
        model=load_model(arguments.model, base=base, **loading) if arguments.model else None,
    )
    print(url)
    return 0
