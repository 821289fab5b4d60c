"""A class or function from a notebook's cell, as a file that stands by itself.

A run keeps its user's code as a file, to resume it and to tell one version from another. The file
has the definition, and before it every global that it uses, with the value that this has now.
"""

import ast
import base64
import hashlib
import inspect
import linecache
import symtable
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import cloudpickle

from safebench.common.errors import UsageError
from safebench.common.machine import state_folder

_LARGEST_VALUE = 50_000_000
_Definition = ast.ClassDef | ast.FunctionDef


def is_in_notebook() -> bool:
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    return hasattr(shell, "kernel")


def is_from_cell(given: Any) -> bool:
    main = sys.modules["__main__"]
    is_named = getattr(main, getattr(given, "__name__", ""), None) is given
    return is_named and getattr(given, "__module__", "") == "__main__" and "In" in vars(main)


def saved_as_file(given: Any) -> Path:
    statements: dict[str, str] = {}
    _add(given.__name__, statements)
    content = ("\n\n".join(filter(None, statements.values())) + "\n").encode()
    file = state_folder() / "cells" / hashlib.sha256(content).hexdigest()[:16] / "notebook.py"
    if not file.is_file() or file.read_bytes() != content:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
    return file


def _add(name: str, statements: dict[str, str]) -> None:
    """The statement that gives a global its value, after those of the globals that it uses."""
    known = vars(sys.modules["__main__"])
    if name in statements or name not in known or name.startswith("__"):
        return
    statements[name], value = "", known[name]
    if is_from_cell(value) and value.__name__ == name:
        text = ast.unparse(_definition(value))
        for used in _globals_of(text):
            _add(used, statements)
    elif is_from_cell(value):
        _add(value.__name__, statements)
        text = f"{name} = {value.__name__}"
    else:
        text = _as_statement(name, value)
    del statements[name]
    statements[name] = text


def _definition(value: Any) -> _Definition:
    """From the cell that compiled it or, for a class with no method, the last that names it."""
    parts = vars(value).values() if inspect.isclass(value) else [value]
    functions = [inspect.unwrap(each) for each in parts if inspect.isfunction(inspect.unwrap(each))]
    own = (each.__code__.co_filename for each in functions if each.__module__ == "__main__")
    cells = ["".join(linecache.getlines(name)) for name in own]
    for cell in (*cells, *reversed(vars(sys.modules["__main__"])["In"])):
        with suppress(SyntaxError):
            for node in reversed(ast.parse(cell).body):
                if isinstance(node, _Definition) and node.name == value.__name__:
                    return node
    raise UsageError(
        f"{value.__name__} must be defined by `class` or `def` at the top level of a cell, so "
        "that a run can keep its code."
    )


def _globals_of(source: str) -> list[str]:
    found, tables = [], [symtable.symtable(source, "cell", "exec")]
    for table in tables:
        used = (each for each in table.get_symbols() if each.is_referenced())
        found += [each.get_name() for each in used if each.is_global()]
        tables += table.get_children()
    return found


def _as_statement(name: str, value: Any) -> str:
    if inspect.ismodule(value):
        # `import scipy.stats` also loads a module that `import scipy` may not.
        cells = vars(sys.modules["__main__"])["In"]
        lines = {line.strip() for cell in cells for line in cell.splitlines()}
        deeper = [line for line in sorted(lines) if line.removeprefix("import ") in sys.modules]
        deeper = [line for line in deeper if line.startswith(f"import {name}.")]
        return "\n".join([*deeper, f"import {value.__name__} as {name}"])
    module, own = str(getattr(value, "__module__", "")), getattr(value, "__name__", None)
    if module != "__main__" and getattr(sys.modules.get(module), str(own), None) is value:
        return f"from {module} import {own} as {name}"
    with suppress(ValueError, SyntaxError, MemoryError, RecursionError):
        is_plain = type(value) in (bool, int, float, str, bytes, tuple, list, dict, type(None))
        if is_plain and ast.literal_eval(text := repr(value)) == value:
            return f"{name} = {text}"
    try:
        packed = cloudpickle.dumps(value)
    except Exception as error:
        raise UsageError(
            f"a run cannot keep the global {name!r} that this code uses ({error}). Make it inside "
            "the class or function."
        ) from None
    if len(packed) > _LARGEST_VALUE:
        raise UsageError(f"the global {name!r} is over 50 MB. Let the task read it from a file.")
    value = f"pickle.loads(base64.b64decode({base64.b64encode(packed)!r}))"
    return f"import base64, pickle\n{name} = {value}"
