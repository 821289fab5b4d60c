"""Compiling what a report writes."""

import re
import shutil
import subprocess

import pytest

needs_latex = pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs pdflatex, pdftotext"
)


def compiled_text(folder, name):
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-no-shell-escape", name]
    log = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert log.returncode == 0, log.stdout[-2000:]
    assert not re.search("Overfull|Float too large", log.stdout), log.stdout[-2000:]
    return subprocess.check_output(
        ["pdftotext", "-layout", f"{name}.pdf", "-"], cwd=folder, text=True
    )


def compiled_paper(folder, *inputs):
    body = "".join(f"\\input{{{name}}}" for name in inputs)
    (folder / "paper.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs,graphicx}}\begin{{document}}{body}"
        r"\end{document}"
    )
    return compiled_text(folder, "paper")
