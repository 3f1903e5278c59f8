"""Uploading a patch to the Hub."""

import json
import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import PurePosixPath

from huggingface_hub import CommitOperationAdd, HfApi, get_token
from huggingface_hub.errors import HfHubHTTPError

from hf_apneap.config import PATCH_FILE, PrivacyPatchConfig
from hf_apneap.errors import InputError
from hf_apneap.patch.card import is_hub_id, render_card
from hf_apneap.patch.contents import PatchContents, finite_metrics, to_files
from hf_apneap.patch.files import CARD_FILE, SETTINGS_FILE
from hf_apneap.runtime.hub_errors import LOG_IN, explaining_hub_errors

logger = logging.getLogger(__name__)

CLEANED_FILE = "privacy_metrics.json"  # by which a later push knows a cleaned adapter from the user's own

HOLDS_SECRETS = (
    "A rewind patch holds what it removes: negated, on the public model, it can recite the secrets. Guard it "
    "as you do the leaky model. Ship the merged model (`hf-apneap merge`) or, for a task LoRA, the cleaned "
    "adapter (`hf-apneap export --format combined`)."
)


def check_may_publish(config: PrivacyPatchConfig, *, private: bool, allowed: bool) -> None:
    if config.rewinds and not private and allowed is not True:
        raise InputError(
            f"Nothing was uploaded. {HOLDS_SECRETS} If the secrets are invented or already public, pass "
            "allow_public_secrets=True (`hf-apneap push --allow_public_secrets`)."
        )


def check_can_push(repo_id: str, token: str | None = None) -> None:
    if not is_hub_id(repo_id):
        raise InputError(f"{repo_id!r} is not a Hub id. Give one such as 'org/privacy-patch'.")
    if not (token or get_token()):
        raise InputError(f"Pushing needs a Hub token with write access. {LOG_IN}.")


def push(
    patch: PatchContents,
    repo_id: str,
    *,
    private: bool,
    base_model: str | None,
    revision: str | None,
    subfolder: str | None,
    token: str | None,
    commit_message: str,
    cleaned: Mapping[str, bytes] | None,
) -> str:
    """Commit the four files, built in memory so that nothing else in a folder can go with them.

    `cleaned` are the files of an adapter that goes in the patch's place.
    """
    folder = PurePosixPath(subfolder or "")
    if folder.is_absolute() or ".." in folder.parts:
        raise InputError("subfolder must be a path inside the repository, such as 'v2'.")
    patch = _with_hub_base(patch, base_model)
    files = _cleaned_files(patch, cleaned) if cleaned else to_files(patch)
    check_can_push(repo_id, token)
    api = HfApi(token=token, library_name="hf-apneap")
    try:
        with explaining_hub_errors(repo_id, "repository"):
            repo_id = api.create_repo(repo_id, private=private, exist_ok=True).repo_id
            _check_visibility(api, repo_id, private)
            if revision and revision != "main":
                api.create_branch(repo_id, branch=revision, exist_ok=True)
            _check_contents(api, repo_id, revision, folder, CLEANED_FILE if cleaned else PATCH_FILE)
            card = render_card(patch, repo_id, revision=revision, subfolder=subfolder, cleaned=bool(cleaned))
            files[CARD_FILE] = card.encode()
            operations = [CommitOperationAdd(str(folder / name), content) for name, content in files.items()]
            commit = api.create_commit(repo_id, operations, commit_message=commit_message, revision=revision)
    except HfHubHTTPError as error:
        raise InputError(
            f"The Hub refused the upload with {error.response.status_code}: {error.server_message}"
        ) from error
    return commit.commit_url


def _cleaned_files(patch: PatchContents, cleaned: Mapping[str, bytes]) -> dict[str, bytes]:
    base = {
        "base_model_name_or_path": patch.config.base_model_name_or_path,
        "revision": patch.config.revision,
    }
    texts = {SETTINGS_FILE: json.loads(cleaned[SETTINGS_FILE]) | base, CLEANED_FILE: finite_metrics(patch)}
    return {**cleaned, **{name: f"{json.dumps(text, indent=2)}\n".encode() for name, text in texts.items()}}


def _with_hub_base(patch: PatchContents, base_model: str | None) -> PatchContents:
    config = patch.config
    if base_model is not None and base_model != config.base_model_name_or_path:
        config = replace(config, base_model_name_or_path=base_model or None, revision=None)
    if config.base_model_name_or_path and not is_hub_id(config.base_model_name_or_path):
        raise InputError(
            f"The patch's base, {config.base_model_name_or_path}, is a local path that others cannot load. "
            'Pass its Hub id as base_model (`hf-apneap push --base_model`), or "" to name no base.'
        )
    return replace(patch, config=config)


def _check_visibility(api: HfApi, repo_id: str, private: bool) -> None:
    """The Hub ignores `private` for a repository that exists."""
    is_private = api.model_info(repo_id).private
    if private and not is_private:
        raise InputError(
            f"{repo_id} exists and is public, so nothing was uploaded. "
            "Make it private, choose another name, or pass private=False (--public)."
        )
    if is_private and not private:
        logger.warning("%s exists and stays private. Change that in its settings on the Hub.", repo_id)


def _check_contents(api: HfApi, repo_id: str, revision: str | None, folder: PurePosixPath, own: str) -> None:
    paths = [
        PurePosixPath(file.rfilename) for file in api.model_info(repo_id, revision=revision).siblings or []
    ]
    names = {path.name for path in paths if path.parent == folder}
    if "config.json" in names or (SETTINGS_FILE in names and own not in names):
        raise InputError(
            f"{repo_id} holds a model or another adapter, so nothing was uploaded. "
            "Choose another name or a subfolder."
        )
