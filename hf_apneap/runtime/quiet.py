"""Hiding the progress bars of the libraries that load models and data."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


@contextmanager
def quiet_loaders(quiet: bool) -> Iterator[None]:
    """Hides the bars of transformers, the Hub's client and datasets while it is open, if `quiet`."""
    with ExitStack() as undo:
        if quiet:
            from transformers.utils import logging

            for library in filter(None, (logging, sys.modules.get("datasets.utils.logging"))):
                if library.is_progress_bar_enabled():
                    library.disable_progress_bar()
                    undo.callback(library.enable_progress_bar)
        yield


def silences_loaders(run: Callable[P, T]) -> Callable[P, T]:
    """Makes a function's `disable_tqdm` hold for the libraries that it calls."""

    @wraps(run)
    def quietly(*arguments: P.args, **options: P.kwargs) -> T:
        with quiet_loaders(bool(options.get("disable_tqdm"))):
            return run(*arguments, **options)

    return quietly
