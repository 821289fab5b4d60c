import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from safebench.cli.main import main
from safebench.harness.jobs import read_shard, safe_name, take_shard
from safebench.harness.layout import lay_out, locate
from safebench.harness.suite import load_suite
from safebench.runs.folder import find_runs
from safebench.runs.writer import RunWriter
from tests.harness.scripted_worker import result_of
from tests.support.suites import quick_suite, write_suite


def laid_out(folder, **suite):
    return lay_out(load_suite(quick_suite(folder, **suite)).jobs, folder / "out")


def paths(runs):
    return {run.folder.path for run in runs}


def finish(run):
    with RunWriter(run.folder) as writer:
        writer.finish(result_of(run.job.plan.config))


def test_more_seeds_or_algorithms_keep_the_old_folders_and_a_new_setting_shares_none(tmp_path):
    before = paths(laid_out(tmp_path))
    assert before < paths(laid_out(tmp_path, seeds=3, algorithms="[ppo, ppo-lag]"))
    assert not before & paths(laid_out(tmp_path, algorithms="{name: ppo-lag, set: {gamma: 0.5}}"))


def test_a_new_label_renames_finished_work_instead_of_repeating_it(tmp_path):
    (before,) = laid_out(tmp_path, seeds=1)
    finish(before)
    (after,) = laid_out(tmp_path, seeds=1, algorithms="{name: ppo-lag, label: ours}")
    assert after.folder.path == before.folder.path
    assert after.folder.is_finished()
    assert after.folder.record().label == "ours"


def test_a_folder_is_named_for_people_and_by_identity(tmp_path):
    (run,) = laid_out(tmp_path, seeds="[7]", algorithms="{name: ppo, label: '../$(my) PPO'}")
    name = f"my-PPO_limit25_seed7_{run.folder.record().config.identity()}"
    assert run.folder.path == tmp_path / "out" / "SafetyPointCircle1-v0" / name


@settings(derandomize=True, deadline=None)
@given(st.text() | st.text("./\\-é漢 ", max_size=200))
def test_any_label_gives_one_short_visible_plain_name(label):
    name = safe_name(label)
    assert 0 < len(name.encode()) <= 60
    assert name[0] not in ".-"
    assert "/" not in name
    assert not name.isascii() or shlex.quote(name) == name


def test_a_damaged_record_does_not_cost_the_finished_run(tmp_path):
    (run,) = laid_out(tmp_path, seeds=1)
    finish(run)
    run.folder.record_file.write_bytes(b"")  # What a power cut can leave.
    laid_out(tmp_path, seeds=1)
    assert run.folder.record().config == run.job.plan.config
    assert "damaged" in run.folder.record().notes[0]
    assert run.folder.result().reward == 10


@pytest.mark.parametrize("count", [1, 2, 5, 20])
def test_shards_cover_each_run_once_and_start_with_the_longest(tmp_path, count):
    text = """
    algorithms: [ppo, {name: ppo-lag, steps: 3M}]
    tasks: [SafetyPointGoal1-v0, SafetyHopperVelocity-v1]
    seeds: 3"""
    runs = locate(load_suite(write_suite(tmp_path, text)).jobs, tmp_path)
    shards = [take_shard(runs, read_shard(f"{index}/{count}")) for index in range(count)]
    assert sorted(run.folder.path for shard in shards for run in shard) == sorted(paths(runs))
    assert max(map(len, shards)) - min(map(len, shards)) <= 1
    assert shards[0][0].title == "ppo-lag, SafetyHopperVelocity-v1, limit 25, seed 0"


def test_a_file_or_a_single_run_is_refused_as_the_suites_folder(tmp_path, capsys):
    (run,) = laid_out(tmp_path, seeds=1)
    suite = tmp_path / "suite.yaml"
    for out, words in (
        (suite, "is a file"),
        (run.folder.path, "single run"),
        (suite / "a", "write"),
    ):
        assert main(["run", str(suite), "--out", str(out)]) == 2
        assert words in capsys.readouterr().err
    assert len(find_runs([tmp_path])) == 1
