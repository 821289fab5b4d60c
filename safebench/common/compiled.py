"""The decorators of compiled kernels. Without fast-math, their results are reproducible.

A kernel is compiled when it is first called, by one process for all that share its cache.
"""

import gc
import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, codegen, compiler
from numba.core.registry import cpu_target
from numba.core.typing import templates
from numba.extending import lower_builtin

from safebench.common.locks import locked
from safebench.common.text import COMPILING, warn_once

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile on first use and cache on disk. It must call no kernel of another file."""
    return cast(F, _dispatcher(function, notice=None, nogil=True))


def engine_kernel(function: F) -> F:
    """A kernel that allocates and raises nothing, and may call those of the files beside its own.

    Without Numba's runtime, no time goes on counting references to arrays. Numba notices edits
    only in a kernel's own file, so the name that it is cached under covers the whole folder.
    """
    function.__qualname__ += f"_{_digest(Path(function.__code__.co_filename).parent)}"
    options = {"_nrt": False, "no_rewrites": True, "nogil": True}
    dispatcher = cache(lambda: _dispatcher(function, COMPILING, **options))

    @wraps(function)
    def entry(*arguments: Any) -> Any:
        return dispatcher()(*arguments)

    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        callee = _callee(function, signature.args)
        context.add_linking_libs([callee.library])
        return context.call_internal_no_propagate(builder, callee.fndesc, signature, arguments)[1]

    define(entry, lambda *kinds: _callee(function, kinds).signature.return_type, call)
    return cast(F, entry)


def define(name: Any, result: Callable[..., Any], emit: Callable[..., Any], *kinds: Any) -> None:
    """Let kernels call `name`, with arguments of these kinds (by default, any).

    `result` maps the arguments' types to the result's, or to None if they do not fit. `emit`
    writes the LLVM instructions.
    """

    class Template(templates.AbstractTemplate):
        key = name

        def generic(self, arguments: Any, _: Any) -> Any:
            arguments = tuple(map(numba.types.unliteral, arguments))
            returned = result(*arguments)
            return None if returned is None else returned(*arguments)

    templates.infer_global(name, numba.types.Function(Template))
    lower_builtin(name, *(kinds or [numba.types.VarArg(numba.types.Any)]))(emit)


class _ForLinking(codegen.JITCodeLibrary):
    """Code that only its callers optimise and assemble. Numba would do both at every level."""

    def _optimize_functions(self, _: Any) -> None:
        pass

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@cache
def _callee(function: Callable[..., Any], kinds: tuple[Any, ...]) -> Any:
    flags, target = compiler.Flags(), cpu_target.target_context
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.no_rewrites = True
    flags.nrt, flags.error_model = False, "numpy"
    library = _ForLinking(target.codegen(), function.__name__)
    return compiler.compile_extra(
        cpu_target.typing_context, target, function, kinds, None, flags, {}, library
    )


class _SharedCache(caching.FunctionCache):
    """Of the processes that miss the cache together, one compiles and the others wait for it."""

    def __init__(self, dispatcher: Any, notice: str | None) -> None:
        super().__init__(dispatcher.py_func)
        self._compile, self._notice = dispatcher._compiler.compile, notice
        self._lock = Path(self.cache_path, f"{dispatcher.__name__}-{os.getuid()}.lock")

    def load_overload(self, kinds: Any, context: Any) -> Any:
        if found := super().load_overload(kinds, context):
            return found
        if self._notice:
            warn_once(self._notice)
        with locked(self._lock), _without_collection(), _remembering_signatures():
            if not (found := super().load_overload(kinds, context)):
                self.save_overload(kinds, found := self._compile(kinds, None))
        return found


@contextmanager
def _without_collection() -> Iterator[None]:
    """Compiling makes so many objects that Python would keep searching the heap for garbage."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def _remembering_signatures() -> Iterator[None]:
    """Numba would search the overloads of `+` again at each use, in each round of inference.

    It compiles under a global lock, so no other thread sees the change.
    """
    search = numba.types.Function.get_call_type
    remembered = cache(lambda function, context, kinds: search(function, context, kinds, {}))

    def signature(function: Any, context: Any, kinds: Any, named: Any) -> Any:
        if named:
            return search(function, context, kinds, named)
        return remembered(function, context, tuple(kinds))

    numba.types.Function.get_call_type = signature
    try:
        yield
    finally:
        numba.types.Function.get_call_type = search


def _dispatcher(function: Callable[..., Any], notice: str | None, **options: bool) -> Any:
    dispatcher = numba.njit(error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    try:
        dispatcher._cache = _SharedCache(dispatcher, notice)
    except RuntimeError:  # Neither the installation nor the home folder can be written to.
        warn_once(
            "There is nowhere to keep compiled code, so each process compiles it again. "
            "Set NUMBA_CACHE_DIR to a folder that you can write to."
        )
    return dispatcher


@cache
def _digest(folder: Path) -> str:
    sources = b"".join(path.read_bytes() for path in sorted(folder.glob("*.py")))
    return hashlib.sha256(sources).hexdigest()[:8]
