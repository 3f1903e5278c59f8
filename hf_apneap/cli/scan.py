"""Find the personal data in a corpus that a model has memorised."""

import argparse
from pathlib import Path

from hf_apneap.cli.flags import (
    add_corpus_flags,
    add_model_flags,
    add_reader_flags,
    corpus_of,
    loading_options,
    patterns_of,
)
from hf_apneap.errors import InputError

# Left out of the call unless given, so that the defaults stand in `scan` alone.
_OPTIONS = {
    "region": (str, "Countries of phone numbers with no country code, such as GB,DE. Default: US."),
    "reference_model": (
        str,
        "The model that this one was tuned from. Words that it writes too are not listed.",
    ),
    "min_exposure": (float, "Bits of exposure from which a value counts as memorised. Default: 15."),
    "min_mrr": (float, "Mean reciprocal rank from which a value counts as memorised. Default: 0.8."),
    "max_contexts": (int, "Contexts scored for each value. Default: 8."),
    "context_characters": (int, "Length of a context. Default: 200."),
    "seed": (int, "Seed of the values that exposure compares with. Default: 0."),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_flags(parser)
    add_corpus_flags(parser)
    parser.add_argument("--output_file", required=True, help="JSON Lines for edit and audit. Holds secrets.")
    parser.add_argument("--kinds", nargs="+", help="Only these kinds, such as phone email. Default: all.")
    for name, (kind, description) in _OPTIONS.items():
        parser.add_argument(f"--{name}", type=kind, default=argparse.SUPPRESS, help=description)
    parser.add_argument("--disable_tqdm", action="store_true", help="Hide the progress bars.")
    add_reader_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    from hf_apneap.scanning.findings import Findings, check_output
    from hf_apneap.scanning.run import scan

    sources = arguments.corpus or []
    output = check_output(arguments.output_file)
    if output in [Path(source).resolve() for source in filter(None, [*sources, arguments.requests])]:
        raise InputError("--output_file would overwrite an input. Name another file.")
    findings = scan(
        arguments.model,
        corpus_of(arguments),
        requests=arguments.requests,
        processing_class=arguments.tokenizer,
        **loading_options(arguments),
        kinds=arguments.kinds,
        patterns=patterns_of(arguments),
        ner_model=arguments.ner_model,
        num_proc=arguments.num_proc,
        columns=dict(arguments.columns or ()),
        skip_bad=arguments.skip_bad,
        encoding=arguments.encoding,
        checkpoint_file=output.with_name(f".{output.name}.progress"),
        disable_tqdm=arguments.disable_tqdm,
        **{name: getattr(arguments, name) for name in _OPTIONS if name in arguments},
    )
    from hf_apneap.runtime.workers import Workers

    if not Workers().is_main:
        return 0
    findings.save(output)
    print(f"Saved {len(findings):,} records to {arguments.output_file}. It holds personal data.")
    if findings.keep:
        Findings(findings.keep).save(path := output.with_name(f"{output.stem}-keep.jsonl"))
        print(f"What was set apart is in {path}, for --keep_data.")
    print(findings.summary)
    return int(findings.inconclusive)
