from safebench.cli.main import main
from safebench.cli.policies import describe
from safebench.common.text import COMPILING
from safebench.harness.jobs import Job, log_file
from safebench.harness.layout import lay_out
from safebench.harness.status import read_state
from safebench.harness.suite import load_suite
from safebench.planning.plan import plan_run
from safebench.runs.writer import RunWriter
from tests.harness.scripted_worker import result_of
from tests.support.made_up_runs import write_run
from tests.support.suites import quick_suite


def test_status_tells_every_state_from_the_folders_alone(tmp_path, capsys):
    suite = quick_suite(tmp_path, algorithms="{name: ppo, label: '[bold]:smile:'}", seeds=6)
    _, finished, running, killed, failed, damaged = lay_out(load_suite(suite).jobs, tmp_path)
    with RunWriter(finished.folder) as writer:
        writer.finish(result_of(finished.job.plan.config))
    with RunWriter(killed.folder) as writer:
        writer.update(status="running")
        writer.beat("train", 200, seconds_left=9)
    with RunWriter(failed.folder) as writer:
        writer.update(status="failed", error="cost is NaN\nat step 3")
    damaged.folder.record_file.write_text("{")
    with RunWriter(running.folder) as writer:
        writer.update(status="running")
        writer.beat("train", 500, reward=1.26, cost=[30], seconds_left=3725)
        assert main(["status", str(tmp_path)]) == 0
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    name = "[bold]:smile:, SafetyPointCircle1-v0, limit 25, seed"
    assert lines[:9] == [
        "6 runs: 1 running, 1 failed, 1 damaged, 1 interrupted, 1 finished, 1 planned",
        "run status done reward cost left",
        f"{name} 2 running 25% 1.3 30.0 1:02:05",
        f"{name} 4 failed 0%",
        f"{damaged.folder.path.name} damaged 0%",
        f"{name} 3 interrupted 10%",
        f"{name} 1 finished 100% 11.0 3.0",
        f"{name} 0 planned 0%",
        f"failed: {name} 4: cost is NaN at step 3",
    ]
    assert f"cannot read {damaged.folder.record_file}" in lines[9]


def test_small_scores_keep_two_digits(tmp_path):
    run = write_run(tmp_path / "small", reward=-0.0042, cost=0.026, limit=0.03)
    assert read_state(run).scores().startswith("reward -0.0042, cost 0.026,")
    line = describe(run.result().scores[0], ["cost"], run.result().criterion)
    assert "reward -0.0042" in line


def test_the_last_policy_is_shown_where_it_is_not_the_best(tmp_path):
    fell = write_run(tmp_path / "fell", 20, 10, other_scores={("last", "greedy"): (47, 853)})
    assert read_state(fell).scores().endswith("; last policy: reward 47.0, cost 853.0")
    held = write_run(tmp_path / "held", 20, 10, other_scores={("last", "greedy"): (20, 10)})
    assert "last policy" not in read_state(held).scores()


def test_a_job_that_said_so_shows_as_compiling_until_its_first_steps(tmp_path, capsys):
    (run,), shown = lay_out(load_suite(quick_suite(tmp_path, seeds=1)).jobs, tmp_path), []
    with RunWriter(run.folder) as writer:
        writer.update(status="running")
        for log, steps in (("", 0), (COMPILING, 0), (COMPILING, 500)):
            log_file(run.folder).write_text(log)
            writer.beat("training", steps)
            main(["status", str(tmp_path)])
            shown.append(capsys.readouterr().out.split()[-2:])
    assert shown == [["running", "0%"], ["compiling", "0%"], ["running", "25%"]]


def test_a_long_list_is_cut_unless_all_is_asked_for(tmp_path, capsys):
    lay_out(load_suite(quick_suite(tmp_path, seeds=53)).jobs, tmp_path)
    main(["status", str(tmp_path)])
    assert capsys.readouterr().out.endswith("... and 3 more; --all lists them.\n")
    main(["status", str(tmp_path), "--all"])
    assert capsys.readouterr().out.count("seed") == 53


def test_a_folder_without_runs_is_bad_input(tmp_path, capsys):
    assert main(["status", str(tmp_path)]) == 2
    assert "holds no runs" in capsys.readouterr().err


def test_runs_with_one_title_are_told_apart_by_folder(tmp_path, capsys):
    plans = [plan_run(algo="ppo", task="SafetyPointGoal1-v0", steps=steps) for steps in (1, 2)]
    runs = lay_out([Job(plan, None, 1) for plan in plans], tmp_path)
    assert main(["status", str(tmp_path)]) == 0
    out = capsys.readouterr().out
    assert all(run.folder.path.name in out for run in runs)
