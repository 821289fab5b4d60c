"""The package as pip installs it. Its dependencies are those that are installed already."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.slow


def install_and_use(requirement, folder):
    site = folder / "site"
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-compile"]
    subprocess.run([*pip, "--target", site, requirement], cwd=folder, check=True)

    def output(*command):
        variables = os.environ | {"PYTHONPATH": str(site)}
        return subprocess.check_output(command, cwd=folder, env=variables, text=True)

    where = (
        "from safebench.harness.builtin_suites import find_suite; print(find_suite('quickstart'))"
    )
    assert Path(output(sys.executable, "-c", where).strip()).is_relative_to(site.resolve())
    planned = output(site / "bin/safebench", "run", "quickstart", "--out", "runs", "--dry-run")
    assert "ppo-lag" in planned
    return site


def files_in(package):
    found = (path for path in package.rglob("*.*") if "__pycache__" not in path.parts)
    return {path.relative_to(package) for path in found}


def test_a_wheel_holds_every_file_and_finds_its_suites(tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT]
    subprocess.run(build, check=True)
    site = install_and_use(*tmp_path.glob("*.whl"), tmp_path)
    assert files_in(ROOT / "safebench") <= files_in(site / "safebench")


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="not a git checkout")
def test_a_git_url_installs(tmp_path):
    install_and_use(f"git+{ROOT.as_uri()}", tmp_path)
