import pytest

import safebench
from safebench.cli.main import main
from safebench.planning.plan import plan_run
from safebench.planning.resources import memory_by_cause
from safebench.tasks.catalog import FAST_TASKS, resolve_task
from safebench.tasks.engines import open_simulator
from safebench.tasks.facts import sizes_of
from tests.support.runs import advance, tiny, trainer_for
from tests.support.suites import write_suite

GOAL = "SafetyPointGoal1-v0"


@pytest.fixture
def memory(monkeypatch):
    return lambda size: monkeypatch.setattr(
        "safebench.planning.resources.memory_of_a_process", lambda: size
    )


@pytest.mark.parametrize(
    ("algo", "setting", "cause"),
    [
        ("sac-lag", "replay_size=1e9", "replay_size=1,000,000,000"),
        ("ppo-lag", "hidden=[" + "16384," * 16 + "]", "hidden=[16384, "),
        ("ppo", "collect_steps=1e8", "collect_steps=100,000,000"),
        ("mbpo-lag", "rollouts=1e7 rollout_length=100", "rollouts=10,000,000"),
        ("cmbpo", "model_hidden=[16384,16384] members=50", "model_hidden=["),
    ],
)
def test_what_cannot_fit_is_refused_by_its_cause(tmp_path, capsys, memory, algo, setting, cause):
    memory(16 * 10**9)
    pairs = setting.replace(" ", ", ").replace("=", ": ")
    text = f"algorithms: {algo}\ntasks: {GOAL}\nsteps: 1e9\nset: {{{pairs}}}"
    suite = ["run", str(write_suite(tmp_path, text))]
    single = ["train", "--algo", algo, "--task", GOAL, "--steps", "1e9", "--set", *setting.split()]
    for command in (suite, [*suite, "--dry-run"], single):
        assert main([*command, "--out", str(tmp_path / "out")]) == 2
        assert f"there are 16.0 GB. Most is for {cause}" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_a_replay_counts_only_the_rows_that_the_budget_fills():
    config = plan_run(algo="sac", task=GOAL, steps=1000, settings={"replay_size": 1e9}).config
    rows = 1000 // config.settings["action_repeat"]
    assert memory_by_cause(config)["replay_size=1,000,000,000"] == rows * (60 + 60 + 2 + 2) * 4


def test_the_estimate_is_just_below_what_a_replay_takes_and_python_is_refused_too(memory):
    arguments = {"algo": "sac-lag", "settings": {"replay_size": 100, "history": 8}}
    with advance(trainer_for(**arguments), 1) as trainer:
        taken = sum(array.nbytes for array in trainer.collector.buffer.arrays.values())
    planned = {
        key: value for key, value in tiny(**arguments).items() if key not in ("out", "device")
    }
    estimate = memory_by_cause(plan_run(**planned).config, 2)["replay_size=100"]
    assert 0.9 * taken < estimate <= taken
    memory(estimate)
    with pytest.raises(safebench.UsageError, match="of memory"):
        trainer_for(**arguments)


@pytest.mark.slow
def test_sizes_are_those_of_the_engine():
    for task in map(resolve_task, FAST_TASKS):
        with open_simulator(task, 1) as made:
            assert sizes_of(task) == (*made.observation_space.shape, *made.action_space.shape)
