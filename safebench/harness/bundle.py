"""A paper's supplement: one zip file from which a reader can train and report everything again."""

import hashlib
import os
import re
import shlex
import tempfile
import zipfile
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from safebench.common import user_code
from safebench.common.errors import UsageError
from safebench.common.private import Redactor
from safebench.common.text import counted, decoded, say
from safebench.harness.suite import load_suite, paths_of
from safebench.harness.suite_file import SuiteFile
from safebench.report.analysis.loading import Run, View, load_runs
from safebench.runs.archive import archive
from safebench.runs.files import remove_abandoned_files, replacing, require_writable
from safebench.runs.folder import RunFolder, encode
from safebench.runs.provenance import PACKAGES
from safebench.runs.records import OWN_ORIGIN, RunRecord, redactor_of

Files = dict[str, Path | bytes]
_TEXTS = ("README.md", "redo.sh", "constraints.txt")
_COPIES = "copy-data.sh"
_RESERVED = {*_TEXTS, _COPIES, "records", "report", "redone", "suite", "style.yaml"}
_DATA = (".hdf5", ".h5", ".safetensors")
_MARK = b"safebench bundle"


class Reporting(NamedTuple):
    """How the paper's report is made."""

    write: Callable[[Path], object]
    options: Sequence[str]
    """Of `safebench report`, apart from the folders and the style."""
    style: Path | None


def write_bundle(
    folders: Sequence[RunFolder],
    out: Path,
    reporting: Reporting,
    suite: Path | None = None,
    included: Sequence[Path] = (),
) -> None:
    _require_usable(out)
    runs, files = load_runs(folders, View()), _included_files(included, out)
    own = [run for run in runs if run.record and run.record.origin == OWN_ORIGIN]
    records = [run.record for run in own if run.record]
    # An imported run has only logs, and a controller's run has no steps.
    trained = {run.name: run for run in own if run.outcome and run.folder.record().config.steps}
    hide = redactor_of(run.folder.record() for run in runs if run.record)
    with tempfile.TemporaryDirectory(prefix="safebench-") as scratch:
        for run in runs:
            files |= _record_files(run, Path(scratch), hide)
        files |= _suite_files(suite, runs, hide) if suite else {}
        files |= {"style.yaml": reporting.style} if reporting.style else {}
        reporting.write(Path(scratch, "report"))
        files |= _files_in(Path(scratch, "report"), "report")
        copies = _copies(files)
        values: dict[str, Any] = {
            "trained": list(trained.values()),
            "kept": [run for run in runs if run.name not in trained],
            "suite": suite and suite.name,
            "included": [path.resolve().name for path in included],
            "modules": _missing_modules(records, files),
            "options": [*reporting.options, *["--style=style.yaml"] * bool(reporting.style)],
            "versions": _versions(records),
            "pinned": PACKAGES,
            "copies": copies,
            "private": sorted(set(hide.names.values())),
        }
        files |= {name: _rendered(name, values) for name in (*_TEXTS, *[_COPIES] * bool(copies))}
        _require_nothing_private(files, hide)
        _pack({name: file for name, file in files.items() if name not in copies}, out)
    code = {re.sub(r"^records/.*/source/\w+/", "", name) for name in files if name.endswith(".py")}
    if code:
        say(f"The bundle holds this code. Read it before you share it: {', '.join(sorted(code))}")
    if hide.names:
        say(f"It leaves out the values of {', '.join(values['private'])}, which are private.")


def _require_nothing_private(files: Files, hide: Redactor) -> None:
    """The user's code and data are packed as they are."""
    for name, file in files.items() if hide.names else ():
        content = file.read_bytes() if isinstance(file, Path) else file
        for value, argument in hide.names.items():
            if not value.isdecimal() and value.encode() in content:  # Digits turn up by chance.
                raise UsageError(
                    f"{name} holds the value of {argument}, which is private. No bundle is written."
                )


def _require_usable(out: Path) -> None:
    if out.suffix != ".zip" or out.is_dir():
        raise UsageError(f"--out must name a .zip file, got {out}.")
    require_writable(out)
    if out.exists() and not (out.is_file() and out.read_bytes().endswith(_MARK)):
        raise UsageError(f"{out} exists, and is not a bundle. Remove it, or choose another name.")


def _files_in(folder: Path, prefix: str) -> Files:
    """Hidden files stay behind: they hold version control, locks and often secrets."""
    found = ((file.relative_to(folder), file) for file in sorted(folder.rglob("*")))
    return {
        f"{prefix}/{name.as_posix()}": file
        for name, file in found
        if file.is_file() and not any(p.startswith((".", "__pycache__")) for p in name.parts)
    }


def _included_files(paths: Sequence[Path], out: Path) -> Files:
    files: Files = {}
    taken = set(_RESERVED)
    for path in paths:
        if not path.exists():
            raise UsageError(f"cannot find {path}, which --include names.")
        if (name := path.resolve().name) in taken:
            raise UsageError(f"cannot include {path}: the bundle has another {name}. Rename it.")
        if out.resolve().is_relative_to(path.resolve()):
            raise UsageError(f"cannot include {path}, which holds the bundle itself.")
        taken.add(name)
        files |= _files_in(path, name) if path.is_dir() else {name: path}
    return files


def _record_files(run: Run, scratch: Path, hide: Redactor) -> Files:
    """A run that does not count keeps its `run.json`, so that the report still names it."""
    folder, prefix = run.folder, f"records/{run.name}"
    if not (run.record and run.outcome):
        return {f"{prefix}/run.json": encode(run.record)} if run.record else {}
    archive(folder, scratch / prefix, hide)
    files = _files_in(scratch / prefix, prefix)
    sources = folder.sources(run.record.config) if run.record.origin == OWN_ORIGIN else {}
    for source in sources.values():
        if not source.is_file():
            raise UsageError(f"{source} is missing. Put a copy there, or leave that run out.")
        files[f"{prefix}/{source.relative_to(folder.path).as_posix()}"] = source
    return files


def _suite_files(path: Path, runs: Sequence[Run], hide: Redactor) -> Files:
    suite, known = load_suite(path), {r.folder.record().config.identity() for r in runs if r.record}
    if absent := sum(job.plan.config.identity() not in known for job in suite.jobs):
        say(
            f"{path} plans {counted(absent, 'run')} that the bundle has no record of. The suite, "
            "its files or the defaults may have changed since the runs were trained."
        )
    own = Redactor(each for job in suite.jobs for each in job.plan.config.arguments())
    files = suite_files(path, suite.file, lambda text: own.values_in(hide.values_in(text)))
    return {f"suite/{name}": file for name, file in files.items()}


def _missing_modules(records: Sequence[RunRecord], files: Files) -> list[str]:
    """A run keeps a copy of `file.py:name`, but not of `module:name`."""
    names = {
        name for r in records for name in (r.config.algorithm, r.config.task, r.config.filter or "")
    }
    places = {parts[0] for name in names if (parts := user_code.split_reference(name))}
    modules = {place.partition(".")[0] for place in places if not place.endswith(".py")}
    missing = sorted(modules - {name.partition("/")[0].removesuffix(".py") for name in files})
    for module in missing:
        say(f"The runs import {module}. Unless readers can install it, add it with --include.")
    return missing


def _versions(records: Sequence[RunRecord]) -> dict[str, list[str]]:
    """Every version that the runs trained on, the most used first."""
    counts: dict[str, Counter[str]] = {}
    for session in (session for record in records for session in record.stretches):
        stack = session.model_dump(include={"machine", "git_commit"}, exclude_none=True)
        for name, version in (session.versions | stack).items():
            counts.setdefault(name, Counter())[version] += 1
    return {name: [version for version, _ in each.most_common()] for name, each in counts.items()}


def _copies(files: Files) -> dict[str, str]:
    """The data files that repeat an earlier one, each with that one's name."""
    first: dict[bytes, str] = {}
    copies = {}
    for name, file in files.items():
        if isinstance(file, Path) and name.endswith(_DATA):
            with file.open("rb") as content:
                digest = hashlib.file_digest(content, "sha256").digest()
            if first.setdefault(digest, name) != name:
                copies[name] = first[digest]
    return copies


def _rendered(name: str, values: Mapping[str, object]) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"quoted": shlex.quote, "parent": os.path.dirname, "counted": counted}
    return environment.get_template(f"{name}.jinja").render(values).encode()


def _pack(files: Files, out: Path) -> None:
    remove_abandoned_files(out.parent)
    with (
        replacing(out) as partial,
        zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as bundle,
    ):
        bundle.comment = _MARK
        for name, file in sorted(files.items()):
            if isinstance(file, Path):
                bundle.write(file, f"{out.stem}/{name}")
            else:
                bundle.writestr(f"{out.stem}/{name}", file)


def suite_files(path: Path, suite: SuiteFile, hide: Callable[[str], str]) -> Files:
    """By name in the bundle. What lies outside the suite's folder moves in, under a new name."""
    text, files = decoded(path.read_bytes()), Files()
    entries = (*suite.algorithms, *suite.tasks)
    named = dict(each for entry in entries for each in paths_of(entry, path.parent).values())
    for number, (written, file) in enumerate(named.items(), start=1):
        place = Path(written)
        if place.is_absolute() or os.pardir in place.parts or not (path.parent / place).exists():
            place = Path("outside", str(number), place.name)
            text, count = re.subn(rf"(?<![\w./~-]){re.escape(written)}", place.as_posix(), text)
            if not count:
                raise UsageError(f"{path} names {written} with escapes. Write the path plainly.")
        for each in filter(Path.is_file, user_code.with_local_imports(file)):  # Not a parent run.
            name = place.name if each == file else each.relative_to(file.parent)
            files[(place.parent / name).as_posix()] = each
    return {path.name: hide(text).encode()} | files
