"""Finding, fingerprinting and loading `file.py:name` and `module:name`.

A user's file counts together with the modules beside it that it imports, so that editing a
helper changes the fingerprint just as editing the file does.
"""

import ast
import hashlib
import importlib.util
import inspect
import sys
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

import psutil

from safebench.common import notebooks
from safebench.common.errors import UsageError, unknown_name

_LOADED = "safebench_user_"
_CELLS: dict[str, str] = {}


def name_of(kind: str, given: object) -> str:
    """A name as it is, or the one that finds this class or function again in another process."""
    if isinstance(given, str):
        return given
    if notebooks.is_from_cell(given):
        return _name_in_cell(given)
    module, name = inspect.getmodule(given), getattr(given, "__name__", "")
    file = Path(getattr(module, "__file__", None) or "")
    if module is None or getattr(module, name, None) is not given or not file.is_file():
        raise UsageError(
            f"the {kind} must be a name, or a class or function at the top level of a file or "
            f"a cell, so that a run can be resumed and repeated; got {given!r:.80}."
        )
    if module.__name__.startswith(_LOADED):
        raise UsageError(
            f"{file.name} trains when it is loaded. Guard that by `if __name__ == '__main__':`."
        )
    if module.__package__ and module.__name__ != "__main__":
        return f"{module.__name__}:{name}"
    # A module is not run again, unless its files may have been edited since it was imported.
    edited = max(each.stat().st_mtime for each in with_local_imports(file.resolve()))
    if module.__name__ == "__main__" or edited < psutil.Process().create_time():
        sys.modules.setdefault(_module_name(file.resolve()), module)
    return f"{file}:{name}"


def _name_in_cell(given: Any) -> str:
    """Its file runs once, to show that it is whole. Then the cell's own object takes its place."""
    file = notebooks.saved_as_file(given)
    sys.modules.pop(_CELLS.get(given.__name__, ""), None)  # Its globals may have moved on.
    module = _run_file(file)
    setattr(module, given.__name__, given)
    _CELLS[given.__name__] = module.__name__
    return f"{file}:{given.__name__}"


def split_reference(reference: str) -> tuple[str, str] | None:
    """`(file or module, attribute)`, or None if this is an ordinary name or a Gymnasium id."""
    location, colon, attribute = reference.rpartition(":")
    if not colon and reference.endswith(".py"):
        raise UsageError(f"{reference!r} needs the name to take from it, as in {reference}:NAME.")
    return (location, attribute) if colon and attribute.isidentifier() else None


def file_of(reference: str, base: Path | None = None) -> Path | None:
    """The file that `file.py:name` names, relative to `base`; None for any other reference."""
    parts = split_reference(reference)
    if parts is None or not parts[0].endswith(".py"):
        return None
    path = (base or Path()) / Path(parts[0]).expanduser()
    if not path.is_file():
        raise UsageError(f"cannot find the file {str(path)!r} that {reference!r} names.")
    return path.resolve()


def portable_name(reference: str) -> str:
    """The reference without its folders, as it is recorded in a run."""
    parts = split_reference(reference)
    return reference if parts is None else f"{Path(parts[0]).name}:{parts[1]}"


def with_local_imports(file: Path) -> list[Path]:
    """`file` and every module under its folder that it imports, directly or not."""
    found, pending = set(), [file]
    while pending:
        current = pending.pop()
        if current not in found:
            found.add(current)
            pending += _imported_files(current, file.parent) if current.suffix == ".py" else []
    return sorted(found)


def _imported_files(file: Path, root: Path) -> list[Path]:
    try:
        tree = ast.parse(file.read_bytes(), file.name)
    except SyntaxError as error:
        raise UsageError(f"{file}, line {error.lineno}: {error.msg}.") from None
    modules: list[tuple[Path, str]] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            modules += [(root, alias.name) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            start = file.parents[node.level - 1] if node.level else root
            modules += [(start, f"{node.module or ''}.{alias.name}") for alias in node.names]
    candidates = []
    for folder, dotted in modules:
        if dotted.partition(".")[0] == "safebench":  # A script may sit in a checkout.
            continue
        for part in filter(None, dotted.split(".")):
            candidates += [folder / f"{part}.py", folder / part / "__init__.py"]
            folder /= part
    return [path for path in candidates if path.is_relative_to(root) and path.is_file()]


def fingerprint(file: Path) -> str:
    """A hash of the file and its local imports. Line endings in source code do not count."""
    digest = hashlib.sha256()
    for path in with_local_imports(file):
        content = path.read_bytes()
        if path.suffix == ".py":
            content = content.replace(b"\r\n", b"\n").removeprefix(b"\xef\xbb\xbf")
        digest.update(hashlib.sha256(content).digest())
    return digest.hexdigest()[:16]


def has_revision(file: Path, revision: str) -> bool:
    try:
        return file.is_file() and revision.endswith(fingerprint(file))
    except (OSError, UsageError):  # Deleted, or in the middle of an edit.
        return False


def revision_of(reference: str, file: Path | None) -> str:
    """The fingerprint of the code behind a reference to a file or to a module."""
    origin = file or import_module(reference.rpartition(":")[0]).__file__
    return fingerprint(Path(origin)) if origin else ""


def load(reference: str, file: Path | None) -> Any:
    """Run the user's code and return what `reference` names. `file` locates a `file.py`."""
    location, _, attribute = reference.rpartition(":")
    module = _run_file(file) if file else import_module(location)
    if not hasattr(module, attribute):
        public = [name for name in vars(module) if not name.startswith("_")]
        raise unknown_name(f"name in {location}:", attribute, public)
    return getattr(module, attribute)


def import_module(name: str) -> ModuleType:
    """An installed module, or one in the working folder."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        return importlib.import_module(name)
    except (Exception, SystemExit) as error:
        raise UsageError(f"cannot import {name!r}: {type(error).__name__}: {error}") from error


def _module_name(file: Path) -> str:
    """An equal file in another folder is another module, since other data may lie beside it."""
    return _LOADED + hashlib.sha256(bytes(file) + fingerprint(file).encode()).hexdigest()[:16]


def _run_file(file: Path) -> ModuleType:
    if known := sys.modules.get(name := _module_name(file)):
        return known
    # Helpers imported before an edit, or from another folder, must not stand in for these.
    for helper in with_local_imports(file):
        parts = helper.relative_to(file.parent).with_suffix("").parts
        if helper != file:
            sys.modules.pop(".".join(parts).removesuffix(".__init__"), None)
            with suppress(OSError):  # Cached bytecode misses an edit within the same second.
                Path(importlib.util.cache_from_source(str(helper))).unlink()
    sys.path.insert(0, str(file.parent))
    importlib.invalidate_caches()
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(file)
    try:
        # Compiled here, so that no cached bytecode stands in for this file either.
        exec(compile(file.read_bytes(), str(file), "exec"), vars(module))
    except (Exception, SystemExit) as error:
        del sys.modules[name]
        raise UsageError(f"{file} failed to load: {type(error).__name__}: {error}") from error
    return module
