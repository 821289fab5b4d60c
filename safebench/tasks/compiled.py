"""The decorators of compiled kernels. Without fast-math, their results are reproducible."""

import hashlib
import logging
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile on first use and cache on disk. It must call no kernel of another file."""
    return cast(F, cached(partial(numba.njit, error_model="numpy"), function))


def engine_kernel(function: F) -> F:
    """A kernel that allocates nothing, and may call those of the files beside its own.

    Without Numba's runtime, no time goes on counting references to arrays. Numba notices edits
    only in a kernel's own file, so the name that it is cached under covers the whole folder.
    """
    function.__qualname__ += f"_{_digest(Path(function.__code__.co_filename).parent)}"
    return cast(F, cached(partial(numba.njit, error_model="numpy", _nrt=False), function))


def cached(compiler: Callable[..., Any], function: Callable[..., Any]) -> Any:
    """`function` under one of Numba's decorators, with a cache if there is a place for one."""
    try:
        return compiler(cache=True)(function)
    except RuntimeError:  # Neither the installation nor the home folder can be written to.
        _warn_of_no_cache()
        return compiler(cache=False)(function)


@cache
def _warn_of_no_cache() -> None:
    logging.getLogger("safebench").warning(
        "There is nowhere to keep compiled code, so each process compiles it again. "
        "Set NUMBA_CACHE_DIR to a folder that you can write to."
    )


@cache
def _digest(folder: Path) -> str:
    sources = b"".join(path.read_bytes() for path in sorted(folder.glob("*.py")))
    return hashlib.sha256(sources).hexdigest()[:8]
