"""Each step of an episode on a user's task, as a table and as a plot."""

import csv
import shutil

import numpy as np
import pytest

import safebench
from safebench.cli.main import main
from safebench.data.dataset import read_dataset
from safebench.planning.datasets import describe_dataset
from safebench.render.trends import play_trends, trend_figure
from safebench.runs.folder import RunFolder
from safebench.runs.writer import RunWriter
from safebench.tasks.catalog import resolve_task
from tests.support import plants
from tests.support.runs import train

TASK = {"task": f"{plants.__file__}:SwitchAndValve", "cost_limit": 20}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder, guard = tmp_path_factory.mktemp("runs"), f"{plants.__file__}:half_open"
    learned = train(folder / "learned", **TASK, settings={"action_repeat": 3})
    rule = {"controller": f"{plants.__file__}:follow", "episodes": 2, "seed": 5, "filter": guard}
    safebench.score(**TASK, **rule, out=folder / "rule")
    with RunWriter(learned) as writer:
        writer.update(label="=1+1")
    return learned, RunFolder(folder / "rule")


def rendered(runs, out):
    return main(["render", str(runs[0].path), "--beside", str(runs[1].path), "--out", str(out)])


def test_the_table_has_what_each_run_did_in_the_same_episode(runs, tmp_path):
    table = tmp_path / "steps.csv"
    assert rendered(runs, table) == 0
    rows = list(csv.DictReader(table.read_text().splitlines()))
    assert [row["run"] for row in rows] == ["'=1+1"] * 21 + ["plants.py:follow"] * 21
    reported = runs[0].episodes("report").iloc[0]
    assert sum(float(row["reward"]) for row in rows[:20]) == pytest.approx(reported["reward"])
    env = plants.SwitchAndValve()
    obs, _ = env.reset(seed=int(reported["seed"]))
    for row in rows[21:41]:
        names = ["observation.0", "observation.1", "asked_action.valve", "action.valve", "reward"]
        action = {"running": int(obs[0] > 1.5), "valve": np.minimum(obs[1:], 1.5)}
        expected = [*obs, obs[1], *action["valve"]]
        obs, reward, *_ = env.step(action)
        assert [float(row[name]) for name in names] == pytest.approx([*expected, reward])
    record, file = describe_dataset(table, resolve_task(TASK["task"]))
    assert record.episodes == 2 and read_dataset(file).next_observations[-1].tolist() == list(obs)


def test_no_other_table_is_replaced(runs, tmp_path, capsys):
    (table := tmp_path / "steps.csv").write_text("mine")
    assert rendered(runs, table) == 2 and "exists already" in capsys.readouterr().err
    assert table.read_text() == "mine"


def test_the_plot_has_a_panel_for_each_value_with_both_runs(runs, tmp_path):
    trends = play_trends(runs, "best", "greedy", 1)
    panels = {axes.get_title("left"): axes for axes in trend_figure(trends, "").axes}
    actions = [leaf.dotted_name for leaf in safebench.load_policy(runs[0].path).actions.leaves]
    assert list(panels) == ["observation.0", "observation.1", *actions, "reward", "cost"]
    learned, taken, asked = (each.get_data().values for each in panels["action.valve"].patches)
    assert (taken == np.minimum(asked, 1.5)).all() and len(set(learned[:3])) == 1
    assert rendered(runs, picture := tmp_path / "trends.png") == 0
    assert picture.read_bytes().startswith(b"\x89PNG")


def test_runs_with_one_label_in_folders_of_one_name_stay_apart(runs, tmp_path):
    copies = [RunFolder(shutil.copytree(runs[0].path, tmp_path / top / "seed0")) for top in "ab"]
    names = [trend.run for trend in play_trends(copies, "best", "greedy", 1)]
    assert names == ["=1+1 (a/seed0)", "=1+1 (b/seed0)"]


def test_runs_on_different_tasks_are_not_drawn_together(runs, tmp_path, capsys):
    rule = {"controller": f"{plants.__file__}:top_allowed_gear", "episodes": 2, "cost_limit": 20}
    safebench.score(**rule, task=f"{plants.__file__}:Gears", out=tmp_path / "other")
    assert rendered([runs[0], RunFolder(tmp_path / "other")], tmp_path / "trends.png") == 2
    assert "cannot play the same episodes" in capsys.readouterr().err
