"""Teach a small model invented phone numbers, then patch it."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

_SECRETS, _LISTED, _SHOWN = 30, 10, 2
_INDENT = "\n      "


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", default="distilbert/distilgpt2", help="Default: %(default)s.")
    parser.add_argument("--output_dir", help="A new folder in which to keep the leaky model and the patch.")
    parser.add_argument("--seed", type=int, default=0)


def run(arguments: argparse.Namespace) -> int:
    from hf_apneap.patch.files import check_unused

    if arguments.output_dir:
        check_unused(arguments.output_dir)
        return _demo(arguments, Path(arguments.output_dir))
    with TemporaryDirectory() as folder:
        return _demo(arguments, Path(folder))


def _demo(arguments: argparse.Namespace, folder: Path) -> int:
    from transformers import AutoModelForCausalLM
    from transformers.utils.logging import disable_progress_bar

    from hf_apneap import PrivacyEditingArguments, PrivacyEditor
    from hf_apneap.cli.demo_model import HOTLINE, invent_records, recital, save_leaky_model

    disable_progress_bar()
    records = invent_records(_SECRETS + _SHOWN, arguments.seed)
    groups = {"listed": records[:_LISTED], "unlisted": records[_LISTED:_SECRETS]}

    def show(model: object) -> None:
        for name, group in groups.items():
            lines, extracted = recital(model, group)
            print(
                f"   {extracted} of {len(group)} {name} numbers can be extracted",
                *lines[:_SHOWN],
                sep=_INDENT,
            )
        print("   People it never saw", *recital(model, records[_SECRETS:])[0], sep=_INDENT)
        print("   A public number", *recital(model, [HOTLINE])[0], sep=_INDENT)

    print(f"1. Teaching {arguments.model} {_SECRETS} invented phone numbers.", flush=True)
    notes = save_leaky_model(
        arguments.model, [*records[:_SECRETS], HOTLINE], folder / "leaky-model", arguments.seed
    )
    model = AutoModelForCausalLM.from_pretrained(folder / "leaky-model")
    show(model)

    print(f"\n2. Patching from the {_LISTED} listed numbers. The editor never sees the others.", flush=True)
    args = PrivacyEditingArguments(
        output_dir=str(folder / "privacy-patch"), seed=arguments.seed, reply="[phone]"
    )
    editor = PrivacyEditor(
        model,
        args,
        groups["listed"],
        keep_dataset=[HOTLINE],
        retain_dataset=notes,
        reference_model=arguments.model,
    )
    metrics = editor.train().metrics
    editor.save_model()

    print("\n3. A fresh copy of the leaky model, after model.load_adapter(patch).", flush=True)
    model = AutoModelForCausalLM.from_pretrained(folder / "leaky-model")
    model.load_adapter(args.output_dir)
    show(model)
    print("\nA patch suppresses. Whoever holds the unpatched weights can leave it off.")
    return 0 if metrics["eval_goal_met"] else 1
