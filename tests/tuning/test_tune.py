"""`tune` from the suite to `tuned.yaml`, with a formula in place of training."""

import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import safebench
from safebench.algorithms.registry import PRESETS
from safebench.cli.main import main
from safebench.common.errors import RunError, UsageError
from safebench.common.locks import locked
from safebench.harness.suite import load_suite
from safebench.runs.folder import find_runs
from tests.support.suites import descendants, wait_until, wait_until_gone, write_suite

ONE_SETTING = """
tasks: SafetyPointCircle1-v0
set: {lr: 1e-3}
search: {lr: {low: 1e-4, high: 1e-2, log: true}}
tune: {only_listed: true, seeds: 2, leaders: 2, rerun_seeds: 1}
"""
PPO_LAG = "algorithms: ppo-lag" + ONE_SETTING
WORKER = [sys.executable, "-P", "-u", str(Path(__file__).with_name("formula_worker.py"))]
HARNESS = f"""
from safebench.cli.main import main
from safebench.harness import local
local.WORKER_COMMAND = {WORKER!r}
raise SystemExit(main())
"""


def test_it_finds_the_most_reward_within_the_limit_and_stops_poor_trials(formula):
    result = formula.tune(PPO_LAG, 24)
    rows = formula.table()
    best_tried = max(lr for row in rows if (lr := float(row["set.lr"])) <= 1.778e-3)
    assert result.settings["ppo-lag"]["lr"] == best_tried > 1.3e-3
    assert [int(row["trial"]) for row in rows] == list(range(24))
    assert (rows[0]["set.lr"], rows[0]["cost"], rows[0]["seeds"]) == ("0.001", "20.0", "3")
    states = Counter((row["state"], row["seeds"]) for row in rows)
    assert (states["chosen", "3"], states["rerun", "3"]) == (1, 2)
    assert states["stopped", "1"] >= 10
    assert len(formula.trained) == sum(int(row["seeds"]) for row in rows)


@pytest.mark.parametrize(
    ("text", "low", "high"),
    [
        (PPO_LAG + "risk: cvar:0.1", 3e-4, 5.63e-4),
        (PPO_LAG.replace("seeds: 2", "seeds: 2, policy: best"), 1e-4, 2e-4),
        ("algorithms: ppo" + ONE_SETTING, 5e-3, 1e-2),
    ],
    ids=["risk", "policy", "ignores cost"],
)
def test_what_a_trial_is_judged_on(formula, text, low, high):
    (chosen,) = formula.tune(text, 16).settings.values()
    assert low <= chosen["lr"] <= high


def as_trial(config):
    return config.model_copy(update={"settings": config.settings | {"settle_steps": 0}})


def test_the_tuned_suite_has_the_chosen_runs_on_fresh_seeds(formula):
    text = """\
algorithms:
  - ppo-lag
  - {name: sac-lag, label: 1e3, steps: 5k, set: {hidden: [8], max_grad_norm: }}
  - {name: ppo-lag, label: "no: yes", set: {log_kp: 2}}
tasks: [SafetyPointCircle1-v0, {name: SafetyPointGoal1-v0, risk: "cvar:0.5", cost_limits: 40}]
seeds: [0, 101]
set: {schedule: {1k: {log_kd: 1}}, lr: 1e-4}
search: {lr: {low: 2e-4, high: 4e-4}}
tune: {seeds: 2, leaders: 1, rerun_seeds: 1}
"""
    result = formula.tune(text, 4)
    per_method = Counter(row["method"] for row in formula.table())
    assert per_method == dict.fromkeys(["ppo-lag", "1e3", "no: yes"], 4 * 2)
    assert {config.seed for config in formula.trained} == {100, 102, 103}
    untuned, tuned = (
        load_suite(path).jobs for path in (formula.folder / "suite.yaml", result.suite)
    )
    assert all(result.settings.values())
    for before, after in zip(untuned, tuned, strict=True):
        config, chosen = before.plan.config, result.settings[before.label or "ppo-lag"]
        settings = config.settings | chosen
        assert after.plan.config == config.model_copy(update={"settings": settings})
        assert as_trial(after.plan.with_seed(103).config) in formula.trained
        assert (after.label, after.tuning) == (
            before.label,
            "It was tuned with 4 trials, on other seeds.",
        )


def test_the_tuned_suite_finds_the_users_files_from_its_own_folder(formula, monkeypatch):
    (formula.folder / "mine.py").write_text(
        "import safebench\nfield = safebench.NavigationTask(objective='goal', hazards=3)"
    )
    result = formula.tune(PPO_LAG.replace("SafetyPointCircle1-v0", "mine.py:field"), 2)
    monkeypatch.chdir("/")
    assert load_suite(result.suite).jobs[0].plan.sources["task"] == formula.folder / "mine.py"


def test_the_tuned_suite_finds_a_users_method_that_only_names(formula):
    (formula.folder / "own.py").write_text(
        "from safebench.extend import PPOLag\nclass Mine(PPOLag): pass"
    )
    tasks = "[{name: SafetyPointCircle1-v0, only: 'own.py:Mine'}, SafetyPointGoal1-v0]"
    text = ONE_SETTING.replace("SafetyPointCircle1-v0", tasks)
    tuned = formula.tune("algorithms: [ppo-lag, 'own.py:Mine']" + text, 1).suite
    counts = {row.name: len(row.jobs) for row in load_suite(tuned).rows}
    assert counts == {"ppo-lag": 1, "own.py:Mine": 2}


def test_runs_record_how_they_were_tuned(formula, capsys):
    suite = write_suite(formula.folder, PPO_LAG)
    assert main(["tune", str(suite), "--out", str(formula.out), "--trials", "3"]) == 0
    assert "defaults 10.03 at cost 20" in capsys.readouterr().out
    grid = "algorithms: {name: ppo, grid: {lr: [1e-3, 2e-3]}}\ntasks: SafetyPointCircle1-v0"
    tuned = (formula.out / "tuned.yaml").read_text()
    for text, words in [
        (tuned + "seeds: 1", "tuned with 3 trials, on other seeds"),
        (tuned + "seeds: [100]", "seeds that are reported here too"),
        (grid + "\nseeds: 1", "not a fair way to choose"),
    ]:
        assert words in load_suite(write_suite(formula.folder, text)).jobs[0].tuning
    assert all("trial of `safebench tune`" in r.record().tuning for r in find_runs([formula.out]))


@pytest.mark.slow
def test_run_takes_the_tuned_suite_and_its_report_counts_the_trials(formula, capsys):
    tuned = formula.tune(PPO_LAG + "seeds: 2", 3).suite
    assert main(["run", str(tuned), "--out", str(formula.folder / "run")]) == 0
    assert "tuned with 3 trials, on other seeds" in capsys.readouterr().out


def test_more_trials_go_on_from_the_recorded_ones(formula):
    first = formula.tune(PPO_LAG, 5)
    tried, count = [row["set.lr"] for row in formula.table()], len(formula.trained)
    assert formula.tune(PPO_LAG, 5) == first
    assert len(formula.trained) == count
    formula.tune(PPO_LAG.replace("ppo-lag", "[ppo-lag, ppo]").replace("1e-2", "1e-1"), 8)
    assert [row["set.lr"] for row in formula.table()][:5] == tried
    assert Counter(row["method"] for row in formula.table()) == {"ppo-lag": 8, "ppo": 8}
    assert len({config.identity() for config in formula.trained}) == len(formula.trained)


@pytest.mark.parametrize(
    ("text", "trials", "words"),
    [
        (PPO_LAG, 1, "there are 2 trials"),
        (PPO_LAG + "steps: 2M", 2, "steps is 1000000, not 2000000"),
        (PPO_LAG + "cost_limits: [25, 5]", 2, "cost limits have changed"),
        (PPO_LAG + "seeds: [101]", 2, "they used seed 101"),
        (PPO_LAG.replace("{lr: 1e-3}", "{lr: 1e-3, log_kp: 7}"), 2, "settings.log_kp is"),
        (PPO_LAG.replace("seeds: 2", "policy: best"), 2, "policy is last, not best"),
    ],
)
def test_trials_that_cannot_be_compared_are_not_mixed(formula, text, trials, words):
    formula.tune(PPO_LAG, 2)
    before = (formula.out / "tuning.json").read_bytes()
    with pytest.raises(UsageError, match=words):
        formula.tune(text, trials)
    assert (formula.out / "tuning.json").read_bytes() == before


def test_after_an_upgrade_the_trials_and_the_tuned_suite_keep_their_defaults(
    formula, monkeypatch, caplog
):
    formula.tune(PPO_LAG, 2)
    newer = PRESETS["point-circle"] | {"clip": {"all": 0.77}, "action_repeat": {"all": 7}}
    monkeypatch.setitem(PRESETS, "point-circle", newer)
    result = formula.tune(PPO_LAG, 4)
    assert "Newer defaults exist" in caplog.text
    assert as_trial(load_suite(result.suite).jobs[0].plan.with_seed(102).config) in formula.trained
    assert all(config.settings["clip"] != 0.77 for config in formula.trained)


def test_a_failed_trial_is_never_chosen_and_is_tried_again_next_time(formula):
    formula.fails = lambda config: config.settings["lr"] > 1e-3 and config.seed == 102
    assert formula.tune(PPO_LAG, 12).settings == {"ppo-lag": {}}
    failed = [row for row in formula.table() if row["state"] == "failed"]
    assert failed
    assert all(row["error"].startswith("'=diverged [2J (log: ") for row in failed)
    formula.fails = lambda config: False
    assert formula.tune(PPO_LAG, 12).settings["ppo-lag"]["lr"] > 1e-3
    assert "failed" not in {row["state"] for row in formula.table()}


def test_if_every_trial_fails_nothing_is_chosen(formula):
    formula.fails = lambda config: True
    with pytest.raises(RunError, match=r"no trial of ppo-lag finished.*diverged"):
        formula.tune(PPO_LAG, 6)
    assert not (formula.out / "tuned.yaml").exists()


def test_a_few_choices_are_each_tried_once_unless_they_do_not_go_together(formula):
    text = """\
algorithms: mbpo-lag
set: {members: 5, elites: 2}
search: {members: [3, 5], elites: [2, 4]}
tasks: SafetyPointCircle1-v0
tune: {only_listed: true, seeds: 1, rerun_seeds: 1}
"""
    formula.tune(text, 10)
    errors = {(row["set.members"], row["set.elites"]): row["error"] for row in formula.table()}
    assert len(formula.table()) == len(errors) == 4
    assert {k: v for k, v in errors.items() if v} == {
        ("3", "4"): "elites=4 is more than members=3."
    }


def test_a_damaged_ledger_is_named_and_its_runs_are_not_lost(formula):
    first, count = formula.tune(PPO_LAG, 8), len(formula.trained)
    (formula.out / "tuning.json").write_text('{"format": 1, "methods": [')
    with pytest.raises(UsageError, match=r"cannot read .*tuning\.json.*Delete it"):
        formula.tune(PPO_LAG, 8)
    for name in ("tuning.json", "trials.csv", "tuned.yaml"):
        (formula.out / name).unlink()
    assert (formula.tune(PPO_LAG, 8), len(formula.trained)) == (first, count)


def test_a_folder_that_is_in_use_or_holds_the_users_files_is_refused(formula):
    formula.out.mkdir()
    with locked(formula.out / ".tune"), pytest.raises(UsageError, match="another `safebench tune`"):
        formula.tune(PPO_LAG, 2)
    (formula.out / "trials.csv").write_text("mine")
    with pytest.raises(UsageError, match="would be overwritten"):
        formula.tune(PPO_LAG, 2)


def test_a_dry_run_prints_the_ranges_and_bad_input_writes_nothing(tmp_path, capsys):
    words = ["tune", str(write_suite(tmp_path, PPO_LAG)), "--out", str(tmp_path / "out")]
    assert main([*words, "--trials", "9", "--dry-run"]) == 0
    assert "  lr: 0.0001 to 0.01, log scale" in capsys.readouterr().out
    assert main([*words, "--trials", "0"]) == main([*words, "--trials", "2", "--jobs", "0"]) == 2
    with pytest.raises(UsageError, match="Did you mean 'jobs'"):
        safebench.tune(words[1], out=words[3], trials=2, job=1)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("kills", [[7], pytest.param([0, 2, 4, 12, -1], marks=pytest.mark.slow)])
def test_a_killed_tune_neither_loses_nor_repeats_a_finished_run(formula, kills):
    """Each SIGKILL comes once so many runs have finished, and -1 stands for all but the last."""
    formula.tune(PPO_LAG, 10)
    expected = sorted(run.path.name for run in find_runs([formula.out]))
    home, out = formula.folder, formula.folder / "killed"
    (home / "journal").touch()
    command = [
        sys.executable,
        "-c",
        HARNESS,
        "tune",
        home / "suite.yaml",
        "--out",
        out,
        "--trials=10",
    ]
    environment = os.environ | {"FORMULA_DIR": str(home)}
    for count in kills:
        (home / "pause").write_text(str(count % len(expected)))
        with subprocess.Popen([*command, "--jobs=1"], env=environment) as harness:
            try:
                wait_until((home / "paused").exists)
                workers = descendants(harness.pid)
            finally:
                harness.kill()
        wait_until_gone(workers)
        (home / "paused").unlink()
        assert not (out / "tuned.yaml").exists()
    (home / "pause").unlink()
    subprocess.run([*command, "--jobs=2"], env=environment, check=True)

    assert sorted((home / "journal").read_text().split()) == expected
    for name in ("trials.csv", "tuned.yaml", "tuning.json"):
        assert (out / name).read_bytes() == (formula.out / name).read_bytes()


ONE_SEED = "tune: {seeds: 1, leaders: 1, rerun_seeds: 1, only_listed: true}\n"
BARE = f"algorithms: ppo-lag\ntasks: SafetyPointCircle1-v0\n{ONE_SEED}"


@pytest.mark.parametrize("name", ["tuned.yaml", "trials.csv"])
def test_an_edited_file_is_not_replaced(formula, name):
    formula.tune(PPO_LAG, 2)
    with (file := formula.out / name).open("a") as stream:
        stream.write("# mine\n")
    with pytest.raises(UsageError, match=f"{name} would be overwritten"):
        formula.tune(PPO_LAG, 3)
    file.rename(formula.folder / name)
    assert formula.tune(PPO_LAG, 3).suite.exists()


def test_a_narrow_range_is_searched_between_its_ends(formula):
    formula.tune(BARE + "search: {gamma: {low: 0.999, high: 0.9999}}", 8)
    tried = {float(row["set.gamma"]) for row in formula.table()[1:]}
    assert len(tried) == 7 and all(0.999 <= gamma <= 0.9999 for gamma in tried)


def test_a_value_that_was_dropped_is_not_chosen(formula):
    ranges = [0.0001, 0.0012, 0.0015, 0.01]
    first = formula.tune(BARE + f"search: {{lr: {ranges}}}", 5).settings["ppo-lag"]["lr"]
    ranges.remove(first)
    chosen = formula.tune(BARE + f"search: {{lr: {ranges}}}", 5).settings["ppo-lag"]
    assert chosen["lr"] in ranges
    assert [float(row["set.lr"]) for row in formula.table() if row["state"] == "dropped"] == [first]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("search: {collect_steps: {low: 2.000, high: 8.000}}", "2.000 is ambiguous"),
        ("search: {log_kp: [0,05, 0,5]}", "0,05 is ambiguous"),
        ("search: {collect_steps: [2,048]}", "2,048 is ambiguous"),
        ("cost_limits: [1,500, 2,500]", "1,500 is ambiguous"),
        ("set: {hidden: '1,024'}", "1,024 is ambiguous"),
        ("search: {learning_rate: {low: 1e-4, high: 1e-2}}", "Here that is 'lr'"),
    ],
)
def test_numbers_and_names_that_could_be_misread_are_refused(formula, text, message):
    with pytest.raises(UsageError, match=message):
        formula.tune(BARE + text, 2)


def test_defaults_outside_the_users_range_are_only_for_comparison(formula):
    chosen = formula.tune(BARE + "search: {lr: [0.1, 0.2]}", 3).settings["ppo-lag"]
    defaults, *others = (float(row["score"]) for row in formula.table())
    assert defaults > max(others) and chosen == {"lr": 0.1}
