"""A suite with the files that it names, laid out so that it runs from any folder."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from safebench import user_code
from safebench.errors import UsageError
from safebench.harness.suite_file import SuiteFile
from safebench.planning.datasets import find_dataset
from safebench.text import decoded


def suite_files(
    path: Path, suite: SuiteFile, hide: Callable[[str], str]
) -> dict[str, Path | bytes]:
    """By name in the bundle. What lies outside the suite's folder moves in, under a new name."""
    text, files = decoded(path.read_bytes()), dict[str, Path | bytes]()
    for number, (written, file) in enumerate(_named_files(suite, path.parent).items(), start=1):
        place = Path(written)
        if place.is_absolute() or os.pardir in place.parts or not (path.parent / place).exists():
            place = Path("outside", str(number), place.name)
            text, count = re.subn(rf"(?<![\w./~-]){re.escape(written)}", place.as_posix(), text)
            if not count:
                raise UsageError(f"{path} names {written} with escapes. Write the path plainly.")
        for each in user_code.with_local_imports(file):
            name = place.name if each == file else each.relative_to(file.parent)
            files[(place.parent / name).as_posix()] = each
    return {path.name: hide(text).encode()} | files


def _named_files(suite: SuiteFile, base: Path) -> dict[str, Path]:
    """By the path that the suite gives."""
    named = {}
    for entry in (*suite.algorithms, *suite.tasks):
        if entry.name and (file := user_code.file_of(entry.name, base)):
            named[entry.name.rpartition(":")[0]] = file
        if entry.dataset:
            written = str(entry.dataset.content).strip()
            named[written] = find_dataset(written, base)
    return named
