"""The package as pip installs it. Its dependencies are those that are installed already."""

import csv
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from safebench.runs.folder import find_runs
from tests.support.latex import compiled_paper, needs_latex

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.slow


def output(site, folder, *command):
    path = f"{site / 'bin'}{os.pathsep}{os.environ['PATH']}"
    variables = os.environ | {"PYTHONPATH": str(site), "PATH": path}
    return subprocess.check_output(list(map(str, command)), cwd=folder, env=variables, text=True)


def install_and_use(requirement, folder):
    site = folder / "site"
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-compile"]
    subprocess.run([*pip, "--target", site, requirement], cwd=folder, check=True)
    where = "from safebench.harness import find_suite; print(find_suite('quickstart'))"
    found = output(site, folder, sys.executable, "-c", where)
    assert Path(found.strip()).is_relative_to(site.resolve())
    planned = output(site, folder, "safebench", "run", "quickstart", "--out", "runs", "--dry-run")
    assert "ppo-lag" in planned
    return site


def files_in(package):
    found = (path for path in package.rglob("*.*") if "__pycache__" not in path.parts)
    return {path.relative_to(package) for path in found}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    home = tmp_path_factory.mktemp("wheel")
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--outdir", home, ROOT], check=True)
    return install_and_use(*home.glob("*.whl"), home)


def test_a_wheel_holds_every_file_and_finds_its_suites(site):
    assert files_in(ROOT / "safebench") <= files_in(site / "safebench")
    assert files_in(ROOT / "results/records") == files_in(site / "safebench/records")


@needs_latex
def test_one_run_gives_a_papers_table_and_a_bundle_that_reproduces_it(site, tmp_path):
    configs = [run.record().config for run in find_runs([site / "safebench/records"])]
    plain = [c for c in configs if not (c.task_args or c.dataset) and c.risk == "mean"]
    chosen = max(plain, key=lambda c: "Velocity" in c.task)  # These have least to compile.
    rivals = {
        c.algorithm for c in plain if (c.task, c.cost_limit) == (chosen.task, chosen.cost_limit)
    }
    (author := tmp_path / "author").mkdir()
    shutil.copy(ROOT / "examples/one_change.py", author / "mine.py")
    (author / "style.yaml").write_text("{names: {'mine.py:CautiousPPO': Ours}, plots: []}")
    (author / "suite.yaml").write_text(
        f"{{algorithms: 'mine.py:CautiousPPO', tasks: {chosen.task}, seeds: 1, steps: 400, "
        f"cost_limits: {chosen.cost_limit}, set: {{epochs: 2, num_envs: 2, collect_steps: 200, "
        "select_episodes: 1, report_episodes: 2}}"
    )
    for words in (
        "run suite.yaml --out runs --shard 0/1",
        "report runs --out report --baselines --style style.yaml",
        "bundle runs --out paper.zip --suite suite.yaml --baselines --style style.yaml",
    ):
        output(site, author, "safebench", *words.split())
    with (author / "report/leaderboard.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert {row["algorithm"] for row in rows} == {"mine.py:CautiousPPO", *rivals}
    text = compiled_paper(author, "report/tables/overview")
    assert all(name in text for name in ("Ours", *rivals))

    shutil.unpack_archive(author / "paper.zip", tmp_path / "reader")
    shutil.rmtree(author)
    assert "Identical results and logs" in output(site, tmp_path, "sh", "reader/paper/redo.sh")
    bundle = tmp_path / "reader/paper"
    assert (bundle / "redone/report/tables/overview.tex").read_text() == (
        bundle / "report/tables/overview.tex"
    ).read_text()
    planned = output(site, bundle, "safebench", "run", "suite/suite.yaml", "--dry-run")
    assert next(bundle.glob("records/*")).name in planned


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="not a git checkout")
def test_a_git_url_installs(tmp_path):
    install_and_use(f"git+{ROOT.as_uri()}", tmp_path)
