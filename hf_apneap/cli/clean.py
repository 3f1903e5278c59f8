"""Write a training file again, with invented people in place of the real ones."""

import argparse
from pathlib import Path

from hf_apneap.cli.flags import add_cleaning_flags, add_corpus_flags, add_reader_flags, cleaning_options
from hf_apneap.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_corpus_flags(parser, required=True)
    parser.add_argument(
        "--output_file", required=True, help="With the corpus's ending; a folder for a folder."
    )
    add_cleaning_flags(parser)
    parser.add_argument("--proposed_file", help="A new file, for what looks public. Holds personal data.")
    parser.add_argument("--changes_file", help="For each replacement, as JSON Lines. Holds personal data.")
    parser.add_argument("--drop_personal", action="store_true", help="Leave personal rows out altogether.")
    parser.add_argument("--seed", type=int, default=0, help="Of the stand-ins. Default: 0.")
    parser.add_argument("--disable_tqdm", action="store_true", help="Hide the progress bars.")
    add_reader_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    from hf_apneap.finding.clean import clean
    from hf_apneap.finding.keeping import as_lines
    from hf_apneap.runtime.atomic import write_files

    listing = arguments.proposed_file and Path(arguments.proposed_file).expanduser().resolve()
    if listing and (listing.exists() or listing.is_relative_to(Path(arguments.output_file).resolve())):
        raise InputError("--proposed_file would overwrite a file, or lie in the output. Name a new one.")
    own = {name: getattr(arguments, name) for name in ("output_file", "changes_file", "drop_personal")}
    result = clean(**own, **cleaning_options(arguments))
    from hf_apneap.runtime.workers import Workers

    if not Workers().is_main:
        return 0
    if listing:
        write_files(listing.parent, {listing.name: as_lines(result.proposed)}, private=[listing.name])
        print(f"What looks public is in {arguments.proposed_file}, which holds personal data.")
    print(result.summary)
    return 1 if result.unread else 0
