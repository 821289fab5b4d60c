"""From a suite file to finished runs.

Suites are found here, so that listing them loads nothing else of the harness.
"""

from pathlib import Path

from safebench.common.errors import UsageError, unknown_name

_PACKAGE = Path(__file__).resolve().parents[1]


def builtin_suites() -> dict[str, Path]:
    """Suite files by name. A wheel has them inside the package, and a checkout beside it."""
    inside = _PACKAGE / "configs"
    folder = inside if inside.is_dir() else _PACKAGE.parent / "configs"
    return {file.stem: file for file in sorted(folder.glob("*.yaml"))}


def find_suite(name: str) -> Path:
    """The file that `name` is the path of, or else the shipped suite of that name."""
    path, shipped = Path(name).expanduser(), builtin_suites()
    if path.exists() and not path.is_dir():
        return path
    if name in shipped:
        return shipped[name]
    if path.is_dir():
        raise UsageError(f"{name} is a folder; expected a suite file.")
    if path.suffix or len(path.parts) > 1:
        raise UsageError(f"cannot find the suite file {name}.")
    raise unknown_name("suite", name, shipped)
