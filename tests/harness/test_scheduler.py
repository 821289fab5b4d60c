"""Faults, with real worker processes that follow a script instead of training."""

import os
import pty
import signal
import sys
from contextlib import suppress

import pytest

from safebench.cli.main import main
from safebench.harness import local
from safebench.harness.jobs import log_file
from safebench.harness.layout import lay_out
from safebench.harness.suite import load_suite
from safebench.runs.folder import find_runs
from safebench.runs.writer import RunWriter
from tests.support.suites import living_processes, wait_until, wait_until_gone


def statuses(out):
    return [run.record().status for run in find_runs([out])]


def processes_of(journal):
    return [entry[key] for entry in journal for key in ("pid", "child") if key in entry]


def test_a_job_that_raises_fails_alone_and_is_the_only_one_run_again(scripted, capsys):
    scripted.set(4, {1: ["raise", "finish"]})
    assert scripted.run("--jobs", "1") == 1
    assert statuses(scripted.out) == ["finished", "failed", "finished", "finished"]
    log, errors = log_file(find_runs([scripted.out])[1]), capsys.readouterr().err
    assert "seed 1: ZeroDivisionError: scripted [red]" in errors
    assert str(log) in errors
    assert "\x1b" not in errors
    assert "attempt 0 says hello" in log.read_text()
    assert "Traceback" in log.read_text()
    assert len(set(processes_of(scripted.journal()))) == 4, "each job has a process of its own"
    assert len({entry["worker"] for entry in scripted.journal()}) == 1

    assert scripted.run() == 0
    assert scripted.seeds_tried() == [0, 1, 1, 2, 3]
    assert "attempt 0 says hello" in log.read_text()


def test_deaths_are_retried_a_bounded_number_of_times(scripted, capsys):
    scripted.set(2, {0: ["die", "finish"], 1: ["die"]})
    assert scripted.run("--retries", "1") == 1
    assert scripted.seeds_tried() == [0, 0, 1, 1]
    assert statuses(scripted.out) == ["finished", "failed"]
    capsys.readouterr()
    main(["status", str(scripted.out)])
    assert "seed 1: its process was killed by SIGKILL" in capsys.readouterr().out


def test_what_a_finished_job_started_ends_before_the_next_job(scripted):
    scripted.set(2, {0: ["leave"], 1: ["wait"]})
    harness = scripted.launch("--jobs", "1")
    wait_until(lambda: len(scripted.journal()) == 2)
    wait_until_gone(processes_of(scripted.journal()[:1]))
    assert (scripted.folder / "unclosed").read_text() == "buffered"
    (scripted.folder / "go").touch()
    assert harness.wait(120) == 0


def test_a_job_that_calls_exit_has_not_finished(scripted):
    scripted.set(1, {0: ["exit"]})
    assert scripted.run() == 1
    assert statuses(scripted.out) == ["failed"]


def test_a_silent_job_is_killed_and_its_log_says_where_it_was(scripted, monkeypatch):
    scripted.set(1, {0: ["hang"]})
    # The clock starts only once the job hangs, however slowly its process starts.
    monkeypatch.setattr(local.Watchdog, "seconds", lambda _: 601 * len(scripted.journal()))
    assert scripted.run("--retries", "0") == 1
    (hung,) = find_runs([scripted.out])
    assert hung.record().error == "no sign of progress for 600 s"
    assert "scripted_worker.py" in log_file(hung).read_text()
    wait_until_gone(processes_of(scripted.journal()))


def test_silence_is_time_without_a_new_pulse_while_the_watcher_was_awake(scripted, monkeypatch):
    scripted.set(1)
    (run,) = lay_out(load_suite(scripted.suite).jobs, scripted.out)
    with RunWriter(run.folder) as writer, monkeypatch.context() as patch:
        patch.setattr(local.time, "monotonic", iter([0, 2, 4, 6, 7, 9000]).__next__)
        silence = local.Watchdog(run.folder)
        assert [silence.seconds(), silence.seconds()] == [2, 4]
        writer.beat("train", 1)
        assert [silence.seconds(), silence.seconds(), silence.seconds()] == [0, 1, 6]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_every_process_and_says_how_to_continue(scripted, stop):
    scripted.set(2, {0: ["wait", "finish"]})
    harness = scripted.launch("--jobs", "1")
    journal = wait_until(scripted.journal)
    harness.send_signal(stop)
    assert "same command continues" in harness.communicate(timeout=60)[1]
    assert harness.returncode == 130
    assert journal[0]["pid"] not in living_processes()
    wait_until_gone(processes_of(journal))
    assert scripted.seeds_tried() == [0]


def test_a_worker_that_ignores_the_request_to_stop_is_killed(scripted, monkeypatch):
    scripted.set(1, {0: ["freeze"]})
    monkeypatch.setattr(local, "GRACE_SECONDS", 0.2)

    def interrupt_once_started(*_):
        wait_until(scripted.journal)
        raise KeyboardInterrupt

    monkeypatch.setattr(local.LocalExecutor, "collect", interrupt_once_started)
    assert scripted.run() == 130
    wait_until_gone(processes_of(scripted.journal()))


def test_workers_and_their_children_die_with_a_killed_harness(scripted, capsys):
    scripted.set(2, {0: ["wait"], 1: ["freeze" if sys.platform == "linux" else "wait"]})
    harness = scripted.launch("--jobs", "2")
    wait_until(lambda: len(scripted.journal()) == 2)
    main(["status", str(scripted.out)])
    assert "2 runs: 2 running" in capsys.readouterr().out
    harness.kill()
    wait_until_gone(processes_of(scripted.journal()) + [e["worker"] for e in scripted.journal()])
    wait_until(lambda: not any(run.is_owned() for run in find_runs([scripted.out])))
    main(["status", str(scripted.out)])
    assert "2 runs: 2 interrupted" in capsys.readouterr().out


def test_two_harnesses_on_one_folder_run_each_job_once(scripted):
    scripted.set(6, {0: ["wait"], 1: ["wait"]})
    harnesses = [scripted.launch("--jobs", "1") for _ in range(2)]
    wait_until(lambda: len(scripted.journal()) == 2)
    (scripted.folder / "go").touch()
    for harness in harnesses:
        assert "finished 6/6" in harness.communicate(timeout=120)[1]
        assert harness.returncode == 0
    assert scripted.seeds_tried() == list(range(6))


def test_a_harness_takes_over_from_one_that_was_killed(scripted):
    scripted.set(1, {0: ["wait", "finish"]})
    first = scripted.launch()
    wait_until(scripted.journal)
    second = scripted.launch()
    assert any("left to another process" in line for line in second.stderr)
    first.kill()
    assert second.wait(120) == 0
    assert statuses(scripted.out) == ["finished"]


def test_a_run_held_by_a_stuck_process_is_not_awaited_for_ever(scripted, capsys):
    scripted.set(1)
    (run,) = lay_out(load_suite(scripted.suite).jobs, scripted.out)
    with RunWriter(run.folder):
        assert scripted.run("--silence-seconds", "0.01") == 1
    assert "another process holds the run" in capsys.readouterr().err
    assert statuses(scripted.out) == ["planned"]


def test_a_superseded_worker_stops_writing_and_does_not_count_as_a_failure(scripted):
    scripted.set(1, {0: ["wait", "finish"]})
    harness = scripted.launch()
    wait_until(scripted.journal)
    (folder,) = find_runs([scripted.out])
    (folder.path / ".lock").unlink()  # As when a file server hands the lock on.
    with RunWriter(folder):
        assert any("left to another process" in line for line in harness.stderr)
        folder.pulse_file.unlink()
        (scripted.folder / "go").touch()
        assert "has taken over" in log_file(folder).read_text()
        assert not (folder.pulse_file.exists() or folder.is_finished())
    assert harness.wait(120) == 0


def test_jobs_get_one_gpu_each_in_turn_and_no_more_threads_than_asked(scripted, monkeypatch):
    scripted.set(3)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,7")
    monkeypatch.setenv("OMP_NUM_THREADS", "64")
    assert scripted.run("--jobs", "3", "--device", "cuda") == 0
    journal = sorted(scripted.journal(), key=lambda entry: entry["seed"])
    assert [entry["CUDA_VISIBLE_DEVICES"] for entry in journal] == ["4", "7", "4"]
    for entry in journal:
        assert entry["device"] == "cuda"
        assert {entry[f"{pool}_NUM_THREADS"] for pool in ("OMP", "MKL", "NUMBA")} == {"1"}


def test_shards_split_the_work_and_write_no_report(scripted):
    scripted.set(5)
    assert scripted.run("--shard", "1/2", "--jobs", "1") == 0
    assert statuses(scripted.out) == ["planned", "finished", "planned", "finished", "planned"]
    assert scripted.run("--shard", "0/2", "--jobs", "1") == 0
    assert scripted.run("--shard", "8/9") == 0
    assert scripted.seeds_tried() == list(range(5))
    assert not (scripted.out / "report").exists()


def test_a_terminal_gets_a_live_table(scripted):
    scripted.set(1, {0: ["wait"]})
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    harness = scripted.launch(stderr=terminal, env=environment)
    os.close(terminal)
    shown = b""
    while b"0:00:05" not in shown:
        shown += os.read(screen, 4096)
    (scripted.folder / "go").touch()
    with suppress(OSError):  # Linux reports the end of a terminal's output as an error.
        while more := os.read(screen, 4096):
            shown += more
    os.close(screen)
    assert harness.wait(120) == 0
    for part in (b"1 running", b"50%", b"1.5", b"7.0", b"finished 1/1", b"\x1b[2K"):
        assert part in shown


def test_jobs_go_on_when_nobody_reads_the_progress(scripted):
    scripted.set(2)
    harness = scripted.launch("--jobs", "1")
    harness.stderr.close()
    harness.wait(120)
    assert statuses(scripted.out) == ["finished", "finished"]
