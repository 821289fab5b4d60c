"""The decorators of compiled kernels. Without fast-math, their results are reproducible."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile on first use and cache on disk. It must call no kernel of another file."""
    return cast(F, numba.njit(cache=True, error_model="numpy")(function))


def engine_kernel(function: F) -> F:
    """A kernel that allocates nothing, and may call those of the files beside its own.

    Without Numba's runtime, no time goes on counting references to arrays. Numba notices edits
    only in a kernel's own file, so the name that it is cached under covers the whole folder.
    """
    function.__qualname__ += f"_{_digest(Path(function.__code__.co_filename).parent)}"
    return cast(F, numba.njit(cache=True, error_model="numpy", _nrt=False)(function))


@cache
def _digest(folder: Path) -> str:
    sources = b"".join(path.read_bytes() for path in sorted(folder.glob("*.py")))
    return hashlib.sha256(sources).hexdigest()[:8]
