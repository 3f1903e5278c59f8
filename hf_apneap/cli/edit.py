"""Make a patch that stops a model reciting the listed secrets."""

import argparse
from pathlib import Path
from typing import Any

from hf_apneap.arguments import PrivacyEditingArguments
from hf_apneap.cli.flags import (
    add_dataclass_flags,
    add_list_flags,
    add_model_flags,
    add_reader_flags,
    from_flags,
    loading_options,
    read_flag,
)
from hf_apneap.cli.patch_flags import add_patch_flags, check_patch_named, read_patch
from hf_apneap.config import PrivacyPatchConfig
from hf_apneap.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_flags(parser)
    add_list_flags(parser, "Records whose secrets must go.")
    parser.add_argument("--retain_data", help="Text to stay the same on, best the training file.")
    parser.add_argument("--eval_data", help="Ordinary chats or text to judge the cost on, never fitted on.")
    parser.add_argument("--keep_data", help="What must survive: records, or values and names, one a line.")
    parser.add_argument(
        "--reference_model", help="The model that this one was tuned from. Selects --method rewind."
    )
    add_patch_flags(parser, optional="An earlier patch to extend; --data is then the whole list so far.")
    parser.add_argument(
        "--push_to_hub", action="store_true", help="Push to --hub_model_id if the verdict is Ship."
    )
    parser.add_argument(
        "--resume_from_checkpoint",
        action="store_true",
        help="Go on from where a run into --output_dir stopped.",
    )
    parser.add_argument(
        "--replies_file", help="For the model's words before and after. Default: OUTPUT_DIR-replies.txt."
    )
    add_reader_flags(parser)
    add_dataclass_flags(parser, PrivacyEditingArguments)
    add_dataclass_flags(parser, PrivacyPatchConfig)


def run(arguments: argparse.Namespace) -> int:
    from hf_apneap.data.loading import load_keep, load_records, load_texts

    args, config = from_flags(PrivacyEditingArguments, arguments), from_flags(PrivacyPatchConfig, arguments)
    check_patch_named(arguments)
    if arguments.push_to_hub and not args.hub_model_id:
        raise InputError("--push_to_hub needs --hub_model_id, such as org/privacy-patch.")
    datasets = {
        "train_dataset": read_flag(arguments, "data", load_records, whole_reply=arguments.whole_reply),
        "keep_dataset": [item for part in read_flag(arguments, "keep_data", load_keep) or () for item in part]
        or None,
        "retain_dataset": read_flag(arguments, "retain_data", load_texts),
        "eval_dataset": read_flag(arguments, "eval_data", load_texts),
    }

    from hf_apneap.editing.saving import holding
    from hf_apneap.patch.files import check_destination

    check_destination(args.output_dir)
    with holding(args.output_dir):
        return _edit(arguments, args, config, datasets)


def _edit(
    arguments: argparse.Namespace,
    args: PrivacyEditingArguments,
    config: PrivacyPatchConfig,
    datasets: dict[str, Any],
) -> int:
    from hf_apneap.editing.defaults import load_to_edit
    from hf_apneap.editing.editor import PrivacyEditor
    from hf_apneap.evaluation.side_by_side import replies_text
    from hf_apneap.patch.hub import check_can_push, check_may_publish
    from hf_apneap.runtime.atomic import write_files
    from hf_apneap.runtime.workers import Workers

    if arguments.push_to_hub:
        if Path(config.base_model_name_or_path or arguments.model, "config.json").exists():
            raise InputError(
                "--push_to_hub cannot name a local base. Give its Hub id as --base_model_name_or_path."
            )
        check_can_push(str(args.hub_model_id))
    earlier = read_patch(arguments) if arguments.patch else None
    model, reference = load_to_edit(
        arguments.model, arguments.reference_model, config, earlier, **loading_options(arguments)
    )
    editor = PrivacyEditor(
        model,
        args,
        processing_class=arguments.tokenizer,
        patch_config=config,
        patch=earlier,
        reference_model=reference,
        **datasets,
    )
    if arguments.push_to_hub and not editor.pushes_cleaned_adapter:
        check_may_publish(editor.patch_config, private=args.hub_private_repo, allowed=False)
    result = editor.train(arguments.resume_from_checkpoint)
    metrics, replies = result.metrics, editor.replies()
    editor.save_model()
    if not Workers().is_main:
        return 0  # torchrun would end the main process at once on any other status
    if args.disable_tqdm:  # otherwise the editor has shown it under its progress bars
        print(result.summary)
    print(f"Saved the patch to {args.output_dir}")
    # Beside the patch and not in its folder, which people copy and upload whole.
    path = Path(arguments.replies_file or f"{Path(args.output_dir).resolve()}-replies.txt")
    try:
        write_files(path.parent, {path.name: replies_text(replies).encode()}, private=[path.name])
        print(f"Read what the model says before and after in {path}. That file holds personal data.")
    except OSError as error:
        print(f"The replies could not be written to {path} ({error.strerror}). Give --replies_file.")
    if config.method is None and not editor.patch_config.rewinds:
        print(
            "Secrets that you did not list may remain. "
            "If this model was tuned from another, --reference_model takes those out too."
        )
    if arguments.push_to_hub:
        print(
            editor.push_to_hub() if metrics["eval_goal_met"] else "Not pushed, since the verdict is not Ship."
        )
    return 0 if metrics["eval_goal_met"] else 1
