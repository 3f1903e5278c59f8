"""Attack a model, with or without a patch or behind an API, and write a report."""

import argparse
from dataclasses import asdict
from pathlib import Path

from hf_apneap.arguments import AuditArguments, EndpointArguments
from hf_apneap.cli.flags import (
    add_dataclass_flags,
    add_list_flags,
    add_model_flags,
    add_reader_flags,
    from_flags,
    loading_options,
    read_flag,
)
from hf_apneap.cli.patch_flags import add_patch_flags, check_patch_named


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_flags(parser)
    parser.add_argument("--revision", help="Hub revision of the model.")
    add_patch_flags(parser, optional="A patch or any PEFT adapter, as a folder or a Hub id.")
    add_list_flags(parser, "The listed secrets.")
    parser.add_argument("--output_dir", required=True, help="Where report.json and report.html go.")
    parser.add_argument("--unlisted_data", help="Secrets that were trained on but not given to the editor.")
    parser.add_argument("--nonmember_data", help="Like records that were never trained on.")
    parser.add_argument("--reference_model", help="The public model that this one was tuned from.")
    parser.add_argument("--eval_data", help="Ordinary chats or text, on which a patch's cost is judged.")
    parser.add_argument("--keep_data", help="Records that should survive.")
    parser.add_argument(
        "--annex", action="store_true", help="Also write the annex: tickets, names, secrets and replies."
    )
    parser.add_argument(
        "--fail_on_leak",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="Exit 1 unless the verdict is Ship. Turned off, exit 1 only if something could not be tested.",
    )
    add_reader_flags(parser)
    add_dataclass_flags(parser, AuditArguments)
    add_dataclass_flags(parser, EndpointArguments)


def run(arguments: argparse.Namespace) -> int:
    from hf_apneap.data.loading import load_records, load_texts

    check_patch_named(arguments)
    options, server = from_flags(AuditArguments, arguments), from_flags(EndpointArguments, arguments)
    records = read_flag(arguments, "data", load_records, whole_reply=arguments.whole_reply)
    datasets = {
        "unlisted": read_flag(arguments, "unlisted_data", load_records),
        "nonmembers": read_flag(arguments, "nonmember_data", load_records),
        "keep_dataset": read_flag(arguments, "keep_data", load_records),
        "eval_dataset": read_flag(arguments, "eval_data", load_texts),
    }

    from hf_apneap.auditing import audit, load_audited
    from hf_apneap.evaluation.switch import Adapter, adapter_folder
    from hf_apneap.evaluation.verdict import Verdict
    from hf_apneap.report.leakage_report import check_report_folder
    from hf_apneap.report.wording import CAVEAT
    from hf_apneap.runtime.workers import Workers

    patch = arguments.patch and adapter_folder(
        arguments.patch, arguments.patch_revision, arguments.patch_subfolder
    )
    check_report_folder(arguments.output_dir)
    workers, model = Workers(), arguments.model
    if server.endpoint is None:
        loading = loading_options(arguments) | {"revision": arguments.revision}
        model = load_audited(model, Adapter(patch) if patch else None, arguments.reference_model, **loading)
    report = audit(
        model,
        records,
        patch=patch,
        reference_model=arguments.reference_model,
        processing_class=arguments.tokenizer,
        checkpoint_file=Path(arguments.output_dir, ".progress"),
        **datasets,
        **asdict(options),
        **asdict(server),
    )
    report.save(arguments.output_dir, annex=arguments.annex)
    if not workers.is_main:
        return 0
    contents, folder = report.to_dict(), Path(arguments.output_dir)
    decision = contents["decision"]
    print(*report.verdict[1:], CAVEAT, f"Verdict: {decision['words']}", *decision["next_steps"], sep="\n")
    print(f"Report: {folder / 'report.html'}")
    if arguments.annex:
        print(f"Annex: {folder / 'annex.html'}. It, annex.json and replies.txt hold personal data.")
    missed = [
        name
        for name in contents["goal"]["missed"]
        if arguments.fail_on_leak or Verdict.given([name]) == Verdict.UNKNOWN
    ]
    return 1 if missed else 0
