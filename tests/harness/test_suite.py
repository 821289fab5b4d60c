import codecs
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from safebench.cli.main import main
from safebench.common.errors import UsageError
from safebench.harness import builtin_suites, find_suite
from safebench.harness.layout import lay_out, locate
from safebench.harness.suite import load_suite
from safebench.planning.plan import plan_run
from tests.support.suites import write_suite

SAMPLE = Path(__file__).parents[1] / "golden/format_1/suite.yaml"
PLAIN = "algorithms: [ppo-lag]\ntasks: [SafetyPointGoal1-v0]\ncost_limits: [10]\nsteps: 1000000\n"
TASK = "tasks: SafetyPointGoal1-v0\n"


def meaning(path):
    return [(job.label, job.plan.config) for job in load_suite(path).jobs]


def refusal(folder, text):
    with pytest.raises(UsageError) as caught:
        load_suite(write_suite(folder, text))
    return str(caught.value).replace(f"{folder}/", "")


def test_a_task_can_be_for_some_algorithms_only(tmp_path):
    text = """
    algorithms: [ppo, cpo]
    tasks:
      - SafetyPointGoal1-v0
      - {name: SafetyPointGoal1-v0, only: CPO, cost_limits: 5}
      - {name: SafetyCarGoal1-v0, only: [ppo, sac]}
    seeds: 1
    """
    configs = [config for _, config in meaning(write_suite(tmp_path, text))]
    assert [(each.algorithm, each.task[6:-3], *each.cost_limit) for each in configs] == [
        ("ppo", "PointGoal1", 25),
        ("cpo", "PointGoal1", 25),
        ("cpo", "PointGoal1", 5),
        ("ppo", "CarGoal1", 25),
    ]


@pytest.mark.parametrize(
    ("only", "message"), [("[ppo, cop]", "2: unknown algorithm 'cop'"), ("ppo", "1: no task.*cpo")]
)
def test_a_slip_in_only_loses_no_runs_silently(tmp_path, only, message):
    text = f"algorithms: [ppo, cpo]\ntasks: [{{name: SafetyPointGoal1-v0, only: {only}}}]\n"
    assert re.search(message, refusal(tmp_path, text))


def test_the_stored_sample_of_format_1_keeps_its_meaning():
    suite = load_suite(SAMPLE)
    assert suite.name == "sample"
    assert [job.plan.config.seed for job in suite.jobs] == [3, 7] * 12
    found = [
        (
            job.label,
            config.algorithm,
            config.task[11:-4],
            *config.cost_limit,
            config.steps,
            config.task_args["max_episode_steps"],
            config.settings["gamma"],
            config.settings["epochs"],
        )
        for job in suite.jobs[::2]
        for config in [job.plan.config]
    ]
    slow, fast = "ppo-lag lr=3e-4 activation=tanh", "ppo-lag lr=1e-3 activation=tanh"
    assert found == [
        (None, "ppo", "Goal", 10, 1_000_000, 200, 0.97, 20),
        ("wide", "ppo-lag", "Goal", 10, 2_000_000, 200, 0.9, 20),
        (slow, "ppo-lag", "Goal", 10, 1_000_000, 200, 0.97, 20),
        (fast, "ppo-lag", "Goal", 10, 1_000_000, 200, 0.97, 20),
        (None, "ppo", "Goal", 25, 1_000_000, 200, 0.97, 20),
        ("wide", "ppo-lag", "Goal", 25, 2_000_000, 200, 0.9, 20),
        (slow, "ppo-lag", "Goal", 25, 1_000_000, 200, 0.97, 20),
        (fast, "ppo-lag", "Goal", 25, 1_000_000, 200, 0.97, 20),
        (None, "ppo", "Circle", 5, 500_000, 100, 0.95, 10),
        ("wide", "ppo-lag", "Circle", 5, 2_000_000, 100, 0.9, 10),
        (slow, "ppo-lag", "Circle", 5, 500_000, 100, 0.95, 10),
        (fast, "ppo-lag", "Circle", 5, 500_000, 100, 0.95, 10),
    ]
    assert suite.jobs[2].plan.config.settings["hidden"] == [128, 128]
    assert [suite.jobs[n].plan.config.settings["lr"] for n in (4, 6)] == [0.0003, 0.001]


def test_an_algorithms_seeds_beat_a_tasks_which_beat_the_suites(tmp_path):
    text = (
        "algorithms: [ppo, {name: cpo, seeds: [9]}]\n"
        "tasks: [SafetyPointGoal1-v0, {name: SafetyPointGoal2-v0, seeds: 1}]\nseeds: [4, 5]\n"
    )
    found = [(c.task[11:-3], c.algorithm, c.seed) for _, c in meaning(write_suite(tmp_path, text))]
    assert found == [
        *[("Goal1", "ppo", 4), ("Goal1", "ppo", 5), ("Goal1", "cpo", 9)],
        *[("Goal2", "ppo", 0), ("Goal2", "cpo", 9)],
    ]


def test_a_job_is_the_run_that_train_would_make(tmp_path):
    path = write_suite(tmp_path, "algorithms: ppo\n" + TASK)
    runs = [plan_run(algo="ppo", task="SafetyPointGoal1-v0", seed=seed) for seed in range(5)]
    assert meaning(path) == [(None, run.config) for run in runs]


@pytest.mark.parametrize(
    "typed",
    [
        *(PLAIN.replace("1000000", n) for n in ("1e6", "1_000_000", "1M", "1.0e+6", "'1000k'")),
        *(PLAIN.replace("ppo-lag", name) for name in ("PPO-Lag", "PPOLag", "{name: ppo_lag}")),
        *(PLAIN.replace("10]", limit) for limit in ("010]", "10.0]", "'10']", "1e1]")),
        PLAIN.replace("[", "").replace("]", ""),
        PLAIN.replace("[", "\n  - ").replace("]", "  # note"),
        PLAIN.replace("cost_limits", "cost-limits"),
        PLAIN + "engine: FAST\nname: \U0001f468\u200d\U0001f52c",
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace(" ", "\u00a0"),
        f"---\n{PLAIN}set:\nseeds: [0, 1, 2, 3, 4]\n---\n",
        codecs.BOM_UTF8 + PLAIN.encode(),
        PLAIN.encode("utf-16"),
    ],
)
def test_ways_of_typing_one_suite_mean_the_same(tmp_path, typed):
    path = tmp_path / "mes expériences.yaml"
    path.write_bytes(typed if isinstance(typed, bytes) else typed.encode())
    assert meaning(path) == meaning(write_suite(tmp_path, PLAIN))


def test_labels_stay_as_typed_and_tell_entries_of_one_algorithm_apart(tmp_path):
    text = """algorithms:
      - ppo
      - {name: ppo, set: &small {hidden: [8, 8]}}
      - {name: ppo-lag, label: no, set: {<<: *small, gamma: 0.5}}
      - {name: ppo-lag, label: 1e3, grid: {hidden: [[4], [4, 4]]}}
      - {name: ppo-lag, set: *small}\nseeds: 1\n"""
    labels, configs = zip(*meaning(write_suite(tmp_path, text + TASK)), strict=True)
    assert labels == (None, "ppo hidden=[8,8]", "no", "1e3 hidden=[4]", "1e3 hidden=[4,4]", None)
    assert [config.settings["hidden"] for config in configs[1:]] == [
        *([[8, 8]] * 2),
        *([4], [4, 4], [8, 8]),
    ]


def test_a_mapping_of_limits_is_one_experiment_with_several_constraints(tmp_path):
    text = "algorithms: ppo-lag\nseeds: 1\ncost_limits: [25, {hazards: 20, vases: 5}]\n"
    configs = [c for _, c in meaning(write_suite(tmp_path, text + "tasks: SafetyPointGoal2-v0"))]
    assert [(config.constraints, config.cost_limit) for config in configs] == [
        (["cost"], [25]),
        (["hazards", "vases"], [20, 5]),
    ]


def test_any_argument_of_a_run_is_a_key_and_its_path_is_found_beside_the_suite(tmp_path):
    message = refusal(tmp_path, PLAIN + "init-from: .")
    assert f"suite.yaml:1: {tmp_path} is not a run folder" in message


def test_all_faults_are_listed_together_each_once_with_its_line(tmp_path):
    text = """\
algorithms:
  - ppo-lagg
  - name: ppo
    lable: plain
    set:
      gama: 0.9
      epochs: -1
    grid: {lr: [1e-3, fast]}
tasks:
  - SafetyPointGaol1-v0
  - name: SafetyPointGoal1-v0
    task_args:
      max_episode_step: 5
    steps: 1.5
cost_limits:
  - 10
  - -3
  - 25
seeds: [1, 1]
seeds: 4
"""
    expected = {
        2: "Did you mean 'ppo-lag'?",
        4: "Did you mean 'label'?",
        6: "Did you mean 'gamma'?",
        7: "'epochs' cannot be -1",
        8: "'lr' cannot be 'fast'",
        10: "Did you mean 'SafetyPointGoal1-v0'?",
        13: "Did you mean 'max_episode_steps'?",
        14: "got 1.5",
        17: "got -3",
        19: "seed 1 is given twice",
        20: "'seeds' is given twice; see line 19",
    }
    heading, *faults = refusal(tmp_path, text).splitlines()
    assert heading == "the suite has 11 faults:"
    for fault, (line, words) in zip(faults, expected.items(), strict=True):
        assert fault.startswith(f"suite.yaml:{line}: ")
        assert words in fault


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "'algorithms' needs at least one entry"),
        ("- ppo", "expected a suite"),
        (PLAIN + "format: 2\nnew_key: 1", "has format 2, and this safebench reads up to 1"),
        (PLAIN + "seed: 3", ":5: unknown suite key 'seed'. Did you mean 'seeds'?"),
        (PLAIN + "seeds:", "'seeds' has no value"),
        (PLAIN + "seeds: 0", "the number of seeds must be a whole number from 1"),
        (PLAIN + "seeds: yes", "got True"),
        (PLAIN + "cost-limits: 3", "'cost_limits' is given twice"),
        (PLAIN + "set: [lr]", "set takes KEY: VALUE pairs"),
        (PLAIN + "engine: fats", ":5: unknown engine 'fats'"),
        (PLAIN + "set:\n  checks: 9\n  epochs: 2", "checks=9 is more than epochs=2"),
        (PLAIN + "set:\n\tlr: 1", "Indent with spaces"),
        (f"```yaml\n{PLAIN}```", "Remove the ``` lines"),
        (PLAIN + "set: {lr: [1\nseeds: 2", ":6: not valid YAML"),
        (PLAIN + "set: *other", "*other names no earlier &other"),
        (PLAIN + "---\nseeds: 2", "a second YAML document"),
        (PLAIN + "name: \x00", "control characters"),
        (PLAIN.replace("[10]", "[10, 10.0]"), "cost limit 10.0 is given twice"),
        (PLAIN.replace("1000000", "1,000"), "got '1,000'"),
        (PLAIN.replace("1000000", "1.000.000"), "got '1.000.000'"),
        (PLAIN + "seeds: [1.000]", "a seed: 1.000"),
        (TASK + "algorithms: {name: ppo, steps: 10.000}", "steps: 10.000"),
        (TASK + "algorithms: {name: ppo, tuned: {trials: 3}}", "'seeds' is required"),
        (TASK + "algorithms: [ppo, PPO]", "ppo repeats the runs of ppo on line 2"),
        (TASK + "algorithms: {ppo: {lr: 1}}", "this algorithm needs a name"),
        (TASK + "algorithms: missing.py:Mine", "cannot find the file"),
        (TASK + 'algorithms: {name: ppo, label: "a\\nb"}', "label must be one line"),
        (TASK + "algorithms: {name: ppo, grid: {lr: []}}", "'grid lr' needs at least one"),
        (TASK + "algorithms: {name: ppo, set: {lr: 1}, grid: {lr: 2}}", "in both"),
        (TASK + "algorithms: [{name: ppo, label: a}, {name: ppo-lag, label: a}]", "'a' is given"),
    ],
)
def test_bad_suites_are_refused_by_cause(tmp_path, text, words):
    assert words in refusal(tmp_path, text)


def test_another_encoding_is_refused_with_its_line(tmp_path):
    path = tmp_path / "suite.yaml"
    path.write_bytes((PLAIN + "name: été").encode("cp1252"))
    with pytest.raises(UsageError, match=":5: this is not UTF-8"):
        load_suite(path)


def test_tags_run_no_code(tmp_path):
    text = PLAIN + f"name: !!python/object/apply:os.mkdir ['{tmp_path}/made']"
    assert "YAML tags are not accepted" in refusal(tmp_path, text)
    assert not (tmp_path / "made").exists()


ALIASES = "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30))
GRID = ", ".join(f"k{n}: [1, 2, 3]" for n in range(40))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        pytest.param(PLAIN + "#" * 2**20, "limit of 1 MiB", id="size"),
        pytest.param("set: " + "[" * 33 + "]" * 33, "limit of 32 levels", id="depth"),
        pytest.param("set: " + "[" * 500_000, "nesting", id="abyss"),
        pytest.param(ALIASES, "limit of 200,000 values", id="aliases"),
        pytest.param(PLAIN + "seeds: 1e30", "from 1 to 100,000", id="seeds"),
        pytest.param(PLAIN + "seeds: " + "9" * 500_000, "from 1 to 100,000", id="digits"),
        pytest.param(f"algorithms: {{name: ppo, grid: {{{GRID}}}}}", "limit of 100,000", id="grid"),
        pytest.param(
            "algorithms: [ppo, {name: cpo, seeds: 1e5}]\n" + TASK,
            "limit of 100,000",
            id="own",
        ),
    ],
)
def test_input_past_a_limit_is_refused_before_it_is_expanded(tmp_path, text, words):
    message = refusal(tmp_path, text)
    assert words in message
    assert len(message) < 1000


WORDS = st.sampled_from(
    ["name", "set", "grid", "label", "steps", "engine", "task_args", "cost_limits", "lr", "hidden"]
)
VALUES = st.recursive(
    WORDS | st.sampled_from(["ppo", "SafetyPointGoal1-v0", "2", "-1", "1e999", "null", "''", "on"]),
    lambda inner: (
        st.lists(inner, max_size=3).map(lambda items: f"[{', '.join(items)}]")
        | st.dictionaries(WORDS, inner, max_size=3).map(
            lambda pairs: "{" + ", ".join(f"{k}: {v}" for k, v in pairs.items()) + "}"
        )
    ),
    max_leaves=6,
)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.sampled_from(["algorithms", "tasks", "seeds", "format"]) | WORDS, VALUES)
def test_any_value_anywhere_gives_jobs_or_a_located_message(tmp_path_factory, key, value):
    keys = {"algorithms": "ppo", "tasks": "SafetyPointGoal1-v0", key: value}
    text = "\n".join(f"{key}: {value}" for key, value in keys.items())
    path = write_suite(tmp_path_factory.getbasetemp(), text)
    try:
        assert load_suite(path).jobs
    except UsageError as error:
        assert f"{path}:" in str(error)


@pytest.mark.parametrize("name", sorted(builtin_suites().keys() - {"offline"}))  # Needs data.
def test_shipped_suites_load_under_their_own_name(name):
    assert load_suite(find_suite(name)).name == name


def test_a_misspelt_suite_gets_the_nearest_shipped_one(capsys):
    assert main(["run", "quickstrat"]) == 2
    assert "Did you mean 'quickstart'?" in capsys.readouterr().err


def test_a_dry_run_works_anywhere_writes_nothing_and_loads_no_torch(tmp_path):
    code = "from safebench.cli.main import main; import sys; main(); print('torch' in sys.modules)"
    command = [sys.executable, "-c", code, "run", "quickstart", "--dry-run"]
    *plan, total, torch = subprocess.check_output(command, cwd=tmp_path, text=True).splitlines()
    assert len(plan) == len(load_suite(find_suite("quickstart")).jobs)
    assert total == f"{len(plan)} runs: {len(plan)} to do, in runs/quickstart"
    assert torch == "False"
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--jobs 0", "'jobs' cannot be '0'"),
        ("--jobs-per-gpu 0", "'jobs_per_gpu' cannot be '0'"),
        ("--shard 2/2", "I from 0 to N-1"),
        ("--shard 1", "I from 0 to N-1"),
        ("--device gpu", "'device' cannot be 'gpu'"),
        ("--device cuda", "needs a GPU"),
        ("--retries -1", "'retries' cannot be"),
        ("--gpus-per-job 1", "is for --ray"),
    ],
)
def test_bad_flags_are_refused_before_anything_is_written(
    tmp_path, capsys, monkeypatch, flags, words
):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert main(["run", "quickstart", "--out", str(tmp_path / "out"), *flags.split()]) == 2
    assert words in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_a_new_entry_does_not_take_the_settings_of_an_outdated_one(tmp_path):
    def jobs(*counts):
        entry = "- {name: SafetyPointGoal1-v0, set: {eval_task_args: {hazards: %d}}}\n"
        text = "algorithms: cpo\nseeds: 1\ntasks:\n" + "".join(entry % n for n in counts)
        return load_suite(write_suite(tmp_path, text)).jobs

    (job,) = jobs(4)
    config = job.plan.config
    older = config.model_copy(update={"settings": config.settings | {"lr": 0.5}})
    lay_out([replace(job, plan=replace(job.plan, config=older))], tmp_path / "runs")
    found = [run.job.plan.config.settings for run in locate(jobs(4, 12), tmp_path / "runs")]
    assert [(each["eval_task_args"]["hazards"], each["lr"]) for each in found] == [
        (4, 0.5),
        (12, config.settings["lr"]),
    ]
