"""Datasets and observations that would be learned from wrongly, without a word."""

import h5py
import numpy as np
import pytest

import safebench
from safebench.common.errors import UsageError
from safebench.data.dataset import KEYS, read_dataset
from safebench.runs.folder import RunFolder
from tests.support import far_envs
from tests.support.runs import train

BOILER, FAR = f"{far_envs.__file__}:Boiler", 5_400_000.0
QUICK = {"hidden": [8], "lr": 0.02, "epochs": 1, "report_episodes": 2, "select_episodes": 0}


def logged(level=0.0):
    """Six episodes, with a safe fuel rate of 50 and a costly one of 90 in turn."""
    env, rows = far_envs.Boiler(level), []
    for number in range(6):
        seen, ended, fuel = env.reset(seed=number)[0], False, [[50.0], [90.0]][number % 2]
        while not ended:
            after, reward, _, ended, info = env.step(fuel)
            rows.append((seen, after, fuel, info["cost"], reward, False, ended))
            seen = after
    return dict(zip(KEYS, map(np.array, zip(*rows, strict=True)), strict=True))


def saved(path, arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)
    return path


def cloned(folder, dataset, steps=150, **arguments):
    fixed = {"algo": "bc-safe", "task": BOILER, "cost_limit": 5, "settings": QUICK}
    return safebench.train(**fixed, steps=steps, dataset=dataset, out=folder / "run", **arguments)


def rows(order):
    return {key: values[order] for key, values in GOOD.items()}


def observed(change):
    return {key: change(GOOD[key]) for key in ("observations", "next_observations")}


GOOD = logged()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"actions": GOOD["actions"] / 50 - 1}, "action 0 runs from 0 to 0.8, .* takes 0 to 100"),
        ({"actions": GOOD["actions"] * 60}, "action 0 runs from 3000 to 5400"),
        (observed(lambda seen: seen + np.array([0, 273])), "observation 1 runs from 273"),
        (observed(lambda seen: seen * [10, 1]), "observation 0 runs from 0 to 9"),
        (rows(np.arange(60).reshape(3, 2, 10).swapaxes(1, 2).ravel()), "row 0 is not the"),
        (rows(np.random.default_rng(0).permutation(60)), "together and in order"),
        ({"timeouts": np.arange(60) % 2}, "time limit is 10 steps: most are cut off"),
    ],
)
def test_a_dataset_that_does_not_fit_is_refused(tmp_path, changes, message):
    with pytest.raises(UsageError, match=message):
        cloned(tmp_path, saved(tmp_path / "data.hdf5", GOOD | changes))
    assert not (tmp_path / "run").exists()


def test_the_start_of_a_costly_episode_is_not_cloned(tmp_path):
    pieces = rows(np.r_[0:10, 10:14, 30:34, 20:30, 50:54])
    pieces["timeouts"][[13, 17]] = True
    result = cloned(tmp_path, saved(tmp_path / "data.hdf5", pieces))
    assert RunFolder(tmp_path / "run").record().config.dataset.cut == [1, 2, 4]
    assert result.reward == pytest.approx(5, abs=0.1)


def test_minaris_and_omnisafes_layouts_hold_the_same_dataset(tmp_path):
    groups = {}
    for number in range(6):
        part = rows(slice(10 * number, 10 * number + 10))
        arrays = {
            "observations": np.vstack([part["observations"], part["next_observations"][-1:]]),
            "terminations": part["terminals"],
            "truncations": part["timeouts"],
            "infos/cost": np.append(0, part["costs"]),
        } | {key: part[key] for key in ("actions", "rewards")}
        groups |= {f"episode_{5 * number}/{key}": values for key, values in arrays.items()}
    theirs = ["obs", "next_obs", "action", "cost", "reward", "unused", "done"]
    np.savez(tmp_path / "data.npz", **dict(zip(theirs, GOOD.values(), strict=True)))
    files = saved(tmp_path / "a.hdf5", GOOD), saved(tmp_path / "b.hdf5", groups)
    assert len({read_dataset(file).hash() for file in (*files, tmp_path / "data.npz")}) == 1
    assert cloned(tmp_path, tmp_path / "data.npz", steps=2).scores
    assert read_dataset(tmp_path / "run/source/dataset/dataset.npz").timeouts.sum() == 6


def test_a_column_that_was_constant_changes_no_action(tmp_path):
    cloned(tmp_path, saved(tmp_path / "data.hdf5", GOOD | observed(lambda seen: seen * [1, 0])))
    act = safebench.load_policy(tmp_path / "run").act
    assert act(np.array([0.5, 0])) == act(np.array([0.5, 0.01])) == pytest.approx(50, abs=1)


def actions_near(run, level):
    policy = safebench.load_policy(run)
    return [policy.act(np.array([0.5, level + gap]))[0] for gap in (0.4, 0.5, 0.6)]


def test_a_task_far_from_zero_is_learned_as_one_near_it(tmp_path):
    near, far = (
        train(tmp_path / str(level), task=BOILER, task_args={"level": level}, save_transitions=True)
        for level in (0, FAR)
    )
    expected = actions_near(near.path, 0)
    assert len(set(expected)) == 3 and actions_near(far.path, FAR) == pytest.approx(expected)
    kept = [read_dataset(run.transitions_file).observations for run in (near, far)]
    assert kept[1] - [0, FAR] == pytest.approx(kept[0], abs=1e-6)
    assert safebench.export(far.path, tmp_path / "far.onnx", allow_unsafe=True).error < 1e-5


def test_a_dataset_far_from_zero_is_learned_as_one_near_it(tmp_path):
    found = []
    for level in (0, FAR):
        (folder := tmp_path / str(level)).mkdir()
        cloned(folder, saved(folder / "data.hdf5", logged(level)), 5, task_args={"level": level})
        found.append(actions_near(folder / "run", level))
    assert len(set(found[0])) == 3 and found[1] == pytest.approx(found[0])
