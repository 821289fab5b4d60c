"""The decorator of every compiled kernel."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile on first use and cache on disk. Without fast-math, results are reproducible.

    Numba checks only a kernel's own file for changes: after editing a kernel that another file
    calls, delete `__pycache__`.
    """
    return cast(F, numba.njit(cache=True, error_model="numpy")(function))
