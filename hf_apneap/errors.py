"""What is raised for bad input, and for a failure that is not the input's fault."""

import math
import re
from numbers import Integral, Real
from typing import Any


class InputError(ValueError):
    """Input that cannot be used. The message names the cause and the remedy, and quotes no secret."""


class RunError(RuntimeError):
    """The input may be right, but the machine or a service failed: memory ran out, or a server is down."""


class OutOfMemory(RunError):
    """Memory ran out even with the smallest batches."""


def is_out_of_memory(error: BaseException) -> bool:
    """torch has a class for it on some devices, and only a message on others."""
    said = isinstance(error, RuntimeError) and re.search("out of memory|can't allocate memory", str(error))
    return bool(said) or type(error).__name__ in ("MemoryError", "OutOfMemoryError", "OutOfMemory")


def check_number(
    name: str,
    value: Any,
    *,
    minimum: float = -math.inf,
    below: float = math.inf,
    whole: bool = False,
    optional: bool = False,
) -> None:
    if value is None and optional:
        return
    numeric = isinstance(value, Integral if whole else Real) and not isinstance(value, bool)
    if not (numeric and math.isfinite(value) and minimum <= value < below):
        limits = f", at least {minimum}" * (minimum > -math.inf) + f", below {below}" * (below < math.inf)
        raise InputError(f"{name} must be a {'whole' if whole else 'finite'} number{limits}; got {value!r}.")
