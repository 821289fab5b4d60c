import shutil

import numpy as np
import pytest

import safebench
from safebench.algorithms.registry import find_method
from safebench.common.errors import UsageError
from safebench.planning.plan import plan_run
from safebench.training.trainer import Hooks
from tests.support.runs import ENVS, tiny


def config(**arguments):
    return plan_run(
        **{"algo": "ppo-lag", "task": "SafetyPointGoal1-v0", "cost_limit": 25} | arguments
    ).config


def test_a_given_value_beats_the_preset_even_where_it_is_the_default():
    settings = find_method("ppo-lag").settings
    default, preset = (
        settings().select_episodes,
        find_method("ppo-lag").defaults("point")["select_episodes"],
    )
    assert default != preset == config().settings["select_episodes"]
    assert config(settings={"select-episodes": default}).settings["select_episodes"] == default


def test_spellings_of_one_run_have_one_identity():
    plain = config(steps=1_000_000, seed=3, settings={"hidden": [32, 32]})
    other = config(
        algo="PPOLag",
        steps="1e6",
        seed=np.int64(3),
        cost_limit="25.0",
        settings={"hidden": "32,32"},
    )
    assert plain.identity() == other.identity()


def test_a_users_file_counts_by_content_and_not_by_place(tmp_path):
    copy = shutil.copy(ENVS, tmp_path)
    assert config(task=f"{copy}:Dial") == config(task=f"{ENVS}:Dial")
    (tmp_path / ENVS.name).write_text(ENVS.read_text() + "EDITED = True\n")
    assert config(task=f"{copy}:Dial").identity() != config(task=f"{ENVS}:Dial").identity()


def test_on_one_task_every_method_gets_the_same_checks():
    protocol = ("checks", "select_episodes", "report_episodes", "cost_margin")
    plans = [config(algo=algo).settings for algo in ("ppo", "cpo", "sac-lag", "cvpo")]
    assert len({tuple(settings[key] for key in protocol) for settings in plans}) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"algo": "ppo-lagg"}, "Did you mean 'ppo-lag'"),
        ({"settings": {"gama": 0.9}}, "Did you mean 'gamma'"),
        ({"settings": {"lr": -1}}, "'lr' cannot be -1"),
        ({"settings": {"epochs": 2, "checks": 3}}, "checks=3 is more than epochs=2"),
        ({"settings": {"eval_task_args": {"hazzards": 1}}}, "Did you mean 'hazards'"),
        ({"steps": 0.5}, "'steps' cannot be 0.5"),
        ({"seed": -1}, "'seed' cannot be -1"),
        ({"algo": "cpo", "cost_limit": [1, 2]}, "one constraint, and 2 limits"),
        ({"task": f"{ENVS}:Dial", "cost_limit": [1, 2]}, r"(?s)(?=.*\b2\b)(?=.*\b(1|one)\b)"),
        ({"init_from": "nowhere"}, "not a run folder"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(UsageError, match=message):
        config(**arguments)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"task": dict}, "task must be a name"),
        ({"algo": dict}, "algorithm must be a name"),
        ({"hooks": [Hooks()]}, "one instance"),
        ({"hooks": Hooks}, "one instance"),
        ({"stop_fn": 3}, "must be a function"),
        ({"lr": 0.1}, "lr is a setting"),
    ],
)
def test_a_python_object_in_the_wrong_place_leaves_no_folder(tmp_path, arguments, message):
    with pytest.raises(UsageError, match=message):
        safebench.train(**tiny(tmp_path / "run") | arguments)
    assert not (tmp_path / "run").exists()
