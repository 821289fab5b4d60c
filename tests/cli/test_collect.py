import numpy as np
import pytest

from safebench.cli.main import main
from safebench.data.dataset import read_dataset, write_dataset
from safebench.harness import find_suite
from safebench.harness.suite import load_suite
from tests.support.datasets import driven
from tests.support.runs import ENVS, train, trainer_for


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    root = tmp_path_factory.mktemp("runs")
    task = {"task_args": {"lengths": [3, 5], "span": [2, 5]}}
    train(root / "pair/a", snapshot_every=2, **task)
    train(root / "pair/b", seed=1, **task)
    train(root / "other")
    trainer_for(root / "unfinished").close()
    return root


def collect(*words):
    return main(["collect", *map(str, words)])


def test_whole_episodes_of_every_policy_in_the_tasks_own_units(runs, tmp_path, capsys):
    assert collect(runs / "pair", "--episodes", 12, "--out", tmp_path / "data.hdf5") == 0
    data = read_dataset(tmp_path / "data.hdf5")
    assert f"24 episodes, 96 steps, hash {data.hash()}" in capsys.readouterr().out
    assert data.rewards == pytest.approx(-((data.actions[:, 0] - 0.8) ** 2), rel=1e-5)
    assert data.actions.min() >= 2
    starts = data.observations[data.first_rows]
    assert not starts[:, 0].any()
    assert len(np.unique(starts[:, 1])) == 24
    inside = ~data.terminals[:-1]
    assert (data.next_observations[:-1][inside] == data.observations[1:][inside]).all()


def test_the_seed_alone_decides(runs, tmp_path):
    for name, seed in zip("abc", (0, 0, 1), strict=True):
        options = ("--policy", "snapshots", "--episodes", 2, "--seed", seed)
        assert collect(runs / "pair/a", *options, "--out", tmp_path / name) == 0
    a, b, c = (read_dataset(tmp_path / name) for name in "abc")
    assert len(a.first_rows) == 4
    assert a.hash() == b.hash() != c.hash()


def test_a_collected_dataset_trains_from_the_command_line(runs, tmp_path, capsys):
    assert collect(runs / "other", "--episodes", 2, "--out", tmp_path / "data.hdf5") == 0
    words = ["train", "--algo", "bc", "--task", f"{ENVS}:SavedDial", "--steps", "2"]
    words += ["--cost-limit", "3"]
    assert main([*words, f"--dataset={tmp_path}/data.hdf5", f"--out={tmp_path}/run"]) == 0
    assert "normalised cost" in capsys.readouterr().out
    assert main(["reproduce", f"{tmp_path}/run", f"--out={tmp_path}/again"]) == 0


@pytest.mark.parametrize(
    ("folders", "options", "message"),
    [
        (["pair", "other"], [], "task_args is"),
        (["unfinished"], [], "has not finished"),
        (["pair"], ["--policy", "snapshots"], "--snapshot-every"),
        (["other/checkpoint"], [], "no run folder"),
        (["other"], ["--episodes", 0], "episodes"),
    ],
)
def test_bad_input_writes_nothing(runs, tmp_path, capsys, folders, options, message):
    assert collect(*(runs / name for name in folders), *options, "--out", tmp_path / "data") == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_a_file_is_never_overwritten(runs, tmp_path):
    (out := tmp_path / "data.hdf5").write_text("mine")
    assert collect(runs / "other", "--out", out) == 2
    assert out.read_text() == "mine"


def test_the_offline_suite_finds_its_dataset_in_the_working_folder(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["run", "offline", "--dry-run"]) == 2
    (fault,) = capsys.readouterr().err.splitlines()
    line = find_suite("offline").read_text().splitlines().index("dataset: runs/circle.hdf5") + 1
    assert f"offline.yaml:{line}: there is no dataset" in fault
    write_dataset(tmp_path / "runs/circle.hdf5", data := driven(200, size=28))
    jobs = load_suite(find_suite("offline")).jobs
    assert {job.plan.config.dataset.hash for job in jobs} == {data.hash()}
