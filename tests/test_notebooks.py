"""Under a real kernel."""

import json
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell

pytestmark = pytest.mark.slow
EXAMPLE = Path(__file__).parents[1] / "examples/notebook.ipynb"
QUICK = 'cost_limit=8, steps="2k", settings={"report_episodes": 8}'


def executed(notebook, folder):
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": folder}}).execute()
    return [cell.outputs for cell in notebook.cells if cell.cell_type == "code"]


def test_the_example_trains_with_a_bar_and_its_run_opens_outside_the_notebook(tmp_path):
    *_, trained, plotted = executed(nbformat.read(EXAMPLE, 4), tmp_path)
    (bar,) = (each.data["text/html"] for each in trained if each.output_type == "display_data")
    assert bar.startswith('<progress value="8')
    assert trained[-1].text.endswith(": safe\n")
    assert "image/png" in plotted[0].data
    command = [sys.executable, "-m", "safebench", "reproduce", tmp_path / "runs/mill"]
    assert subprocess.run(command).returncode == 0


def test_corrected_cells_reuse_a_crashed_folder_and_edited_ones_are_another_run(tmp_path):
    notebook = nbformat.read(EXAMPLE, 4)
    train = f"safebench.train(algo=Mine, task=Mill, {QUICK}, out='run')"
    attempt = f"try:\n    {train}\nexcept Exception as error:\n    print(error)"
    method = "class Mine(PPOLag):\n    def cost_statistic(self, episodes):\n        return {}"
    notebook.cells[4:] = map(
        new_code_cell,
        [
            method.format("episodes.costs"),
            attempt,
            "import scipy.stats\nSHARES, unused = np.array([0.1]), (x for x in [])",
            method.format("scipy.stats.trim_mean(episodes.cost, SHARES[0])"),
            attempt,
            attempt,
            "def wear(speed, hardness):\n    return 2 * speed * hardness",
            attempt,
        ],
    )
    printed = [
        "".join(each.text for each in outputs if each.get("name") == "stdout")
        for outputs in executed(notebook, tmp_path)
    ]
    assert "no attribute 'costs'" in printed[3]
    assert printed[6] == printed[7] == ""
    assert "task's code has changed" in printed[9]
    assert json.loads((tmp_path / "run/run.json").read_text())["status"] == "finished"
    kept = (tmp_path / "run/source/algorithm/notebook.py").read_text()
    assert "import scipy.stats" in kept
    assert "unused" not in kept
    assert (
        "episodes.costs" in next(tmp_path.glob("run/.crashed-*/source/algorithm/*.py")).read_text()
    )
