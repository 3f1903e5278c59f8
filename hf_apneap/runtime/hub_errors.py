"""Turning the Hub client's failures into errors that name a remedy."""

from collections.abc import Iterator
from contextlib import contextmanager

from huggingface_hub import errors, get_token

from hf_apneap.errors import InputError, RunError

LOG_IN = "Run `hf auth login` or set HF_TOKEN"


@contextmanager
def explaining_hub_errors(name: str, what: str) -> Iterator[None]:
    """While open, a failure to reach `name`, which is a `what` such as "model", names its cause."""
    try:
        yield
    except (InputError, RunError):
        raise
    except Exception as error:
        # transformers wraps the client's errors in OSError, so the cause is somewhere down the chain.
        causes: list[BaseException] = [error]
        while earlier := causes[-1].__cause__ or causes[-1].__context__:
            causes.append(earlier)
        if failed := [status for status in map(_status, causes) if status >= 500 or status == 429]:
            raise RunError(f"The Hub failed ({failed[0]}) on the {what} {name}. Try again later.") from error
        for cause in causes:
            if message := _explain(cause, name, what):
                raise InputError(message) from error
        raise


def _status(error: BaseException) -> int:
    return getattr(getattr(error, "response", None), "status_code", None) or 0


def _explain(error: BaseException, name: str, what: str) -> str | None:
    if isinstance(error, errors.GatedRepoError):
        log_in = "" if get_token() else f" {LOG_IN}."
        return f"The {what} {name} is gated. Request access on its Hub page.{log_in}"
    if isinstance(error, errors.RevisionNotFoundError):
        return f"The {what} {name} has no such revision. Give a branch, tag or commit that exists."
    if isinstance(error, errors.RepositoryNotFoundError):
        private = "check that your token may read it" if get_token() else f"a token is needed. {LOG_IN}"
        return f"No {what} named {name} is in a folder or on the Hub. If it is private, {private}."
    if isinstance(error, errors.HFValidationError):
        return f"{name!r} is neither a folder nor a Hub id. Check the {what}'s path."
    if (status := _status(error)) in (401, 403):
        return f"The Hub refused access to {name} ({status}). {LOG_IN}, with a token that has the right."
    unreachable = {"ConnectError", "ConnectTimeout", "ConnectionError", "OfflineModeIsEnabled"}
    if isinstance(error, errors.LocalEntryNotFoundError) or type(error).__name__ in unreachable:
        return (
            f"The Hub is out of reach, and the {what} {name} is not a folder or in the cache. "
            "Check the name and the connection, and that HF_HUB_OFFLINE is not set."
        )
    return None
