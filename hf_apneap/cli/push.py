"""Upload a saved patch and its card to the Hub, privately unless told otherwise."""

import argparse

from hf_apneap.cli.patch_flags import add_patch_flags, read_patch


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_patch_flags(parser)
    parser.add_argument("--hub_model_id", required=True, help="The repository, such as org/privacy-patch.")
    parser.add_argument("--public", action="store_true", help="Create or write to a public repository.")
    parser.add_argument(
        "--allow_public_secrets",
        action="store_true",
        help="With --public, also for a rewind patch, which can recite the secrets.",
    )
    parser.add_argument("--base_model", help='Hub id to name in place of a local base, or "" for none.')
    parser.add_argument("--branch", help="The branch to write to, made if need be. Default: main.")
    parser.add_argument("--subfolder", help="The folder to write to inside the repository.")


def run(arguments: argparse.Namespace) -> int:
    url = read_patch(arguments).push_to_hub(
        arguments.hub_model_id,
        private=not arguments.public,
        base_model=arguments.base_model,
        revision=arguments.branch,
        subfolder=arguments.subfolder,
        allow_public_secrets=arguments.allow_public_secrets,
    )
    print(url)
    return 0
