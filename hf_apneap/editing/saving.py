"""Getting an editor's patch out: what is checked beforehand, kept, and verified."""

import logging
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from hf_apneap.arguments import PrivacyEditingArguments
from hf_apneap.config import PrivacyPatchConfig
from hf_apneap.modeling.weights import unwrap_model
from hf_apneap.patch.attach import patch_set_aside
from hf_apneap.patch.card import is_hub_id
from hf_apneap.patch.contents import to_files
from hf_apneap.patch.files import WEIGHTS_FILE, check_destination, check_writable, hub_snapshot, keep_earlier
from hf_apneap.patch.patch import PrivacyPatch
from hf_apneap.patch.verify import Predictions, check_adapter
from hf_apneap.runtime.locking import claimed
from hf_apneap.runtime.workers import Workers

logger = logging.getLogger(__name__)


def holding(directory: str | Path) -> AbstractContextManager[None]:
    """The main process holds the folder for all of them."""
    check_writable(Path(directory))
    return claimed(directory) if Workers().is_main else nullcontext()


def warn_of_trouble_ahead(model: Any, args: PrivacyEditingArguments, config: PrivacyPatchConfig) -> None:
    base = config.base_model_name_or_path or unwrap_model(model).name_or_path
    if args.hub_model_id and base and not hub_snapshot(base) and (Path(base).is_dir() or not is_hub_id(base)):
        logger.warning(
            "The model is a local folder, which a patch on the Hub cannot name as its base, so push_to_hub "
            'will refuse. Call it with base_model="org/name", or with base_model="" to name none.'
        )


def save_patch(patch: PrivacyPatch, model: Any, directory: str | Path, *, extends: bool) -> None:
    check_destination(directory)
    with claimed(directory):
        kept = keep_earlier(directory, to_files(patch)[WEIGHTS_FILE])
        patch.save_pretrained(directory)
        if kept and not extends:
            logger.warning(
                "%s held another patch, which is now in %s. The new one does not protect that one's secrets "
                "unless they were listed again. To add to a patch, give it as --patch, with the whole list.",
                directory,
                kept,
            )
        with patch_set_aside(model):
            expected = Predictions(patch.apply(model, check_base=False))
        with patch_set_aside(model):
            check_adapter(model, Path(directory), expected, alone=False)
