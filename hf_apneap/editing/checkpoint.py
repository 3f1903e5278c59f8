"""The journal from which an interrupted edit goes on, if it is told to."""

import logging
import shutil
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from hf_apneap.arguments import PrivacyEditingArguments
from hf_apneap.config import PrivacyPatchConfig
from hf_apneap.errors import InputError
from hf_apneap.runtime.atomic import SCRATCH_PREFIX
from hf_apneap.runtime.journal import Journal

logger = logging.getLogger(__name__)

# These leave the patch as it is, so a run may change them when it resumes.
_FREE = {
    "output_dir",
    "save_steps",
    "gradient_checkpointing",
    "disable_tqdm",
    "hub_model_id",
    "hub_private_repo",
    "augmentation_timeout",
    "base_model_name_or_path",
}


def open_checkpoint(
    args: PrivacyEditingArguments, config: PrivacyPatchConfig, *, model: str, data: Any, resume: bool
) -> Journal:
    """`model` and `data` are what must not have changed. Text is not kept: the seed gives it again."""
    path = Path(args.output_dir, "checkpoint", "state")
    if resume and not path.is_file():
        logger.warning("There is no checkpoint in %s, so the run starts from the beginning.", path.parent)
    settings = {name: value for name, value in (asdict(args) | asdict(config)).items() if name not in _FREE}
    texts = [settings.pop("augmentation_endpoint"), settings.pop("reply")]  # A URL can hold a token.
    journal = Journal(path, lambda: [data, texts], {"the model": model, **settings}, resume=resume)
    if journal.damaged:
        logger.warning("%s is damaged. The run goes on from what can be read of it.", path)
    if changed := ", ".join(journal.changed):
        raise InputError(
            f"Cannot resume from {path.parent}. Changed since: {changed}. Run as before, or leave out "
            "resume_from_checkpoint to start again."
        )
    return journal


def remove_checkpoint(output_dir: str | Path) -> None:
    folder = Path(output_dir, "checkpoint")
    with suppress(OSError):
        for draft in folder.glob(f"{SCRATCH_PREFIX}*"):  # which a kill left behind
            shutil.rmtree(draft)
        (folder / "state").unlink(missing_ok=True)
        folder.rmdir()
