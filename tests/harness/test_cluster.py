"""What `--ray` checks before it joins or starts. test_same_results.py has the real cluster."""

import socket

import pytest
from filelock import FileLock

from safebench import __version__
from safebench.cli.main import main
from safebench.harness.worker import Outcome

pytest.importorskip("ray")
from safebench.harness import cluster


def test_a_node_must_have_the_version_the_folder_and_its_locks(tmp_path):
    probe = tmp_path / ".probe"
    assert "does not see the shared folder" in cluster.node_fault(probe, __version__)
    with FileLock(probe):
        assert cluster.node_fault(probe, __version__) is None
        assert f"has safebench {__version__}, not 0.0" in cluster.node_fault(probe, "0.0")
        assert list(tmp_path.iterdir()) == [probe]
    probe.touch()  # The file is there, but its lock does not reach this node.
    assert "does not share file locks" in cluster.node_fault(probe, __version__)


def test_the_version_is_the_one_that_a_job_would_import(tmp_path, monkeypatch):
    (tmp_path / "safebench.py").write_text("__version__ = '0.0.9'")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert "has safebench 0.0.9, not" in cluster.node_fault(tmp_path / ".probe", __version__)


def test_a_job_out_of_gpu_memory_asks_for_twice_the_share_up_to_a_whole_gpu(tmp_path):
    executor = object.__new__(cluster.RayExecutor)
    executor._gpu_shares, crowded = (
        {tmp_path: 0.3},
        Outcome(kind="gpu-memory", reason="no memory"),
    )
    tries = [
        (executor._make_room(tmp_path, crowded).kind, *executor._gpu_shares.values()) for _ in "123"
    ]
    assert tries == [("gpu-memory", 0.6), ("gpu-memory", 1), ("raised", 1)]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--ray local", "HOST:PORT, or auto"),
        ("--ray {closed}", "cannot join the Ray cluster"),
        ("--ray {closed} --device cuda:1", "without a number"),
        ("--ray {closed} --jobs-per-gpu 2", "is for local jobs"),
        ("--ray {closed} --gpus-per-job 1.5", "from 0.001 to 1"),
        ("--ray {closed} --gpus-per-job 0.5 --device cpu", "contradicts"),
    ],
)
def test_bad_addresses_and_requests_are_refused(tmp_path, capsys, monkeypatch, flags, words):
    monkeypatch.setattr(cluster.ray, "init", lambda *_, **__: pytest.fail("Ray was started"))
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))  # Ours, and not listening.
        flags = flags.format(closed=f"127.0.0.1:{reserved.getsockname()[1]}").split()
        assert main(["run", "quickstart", "--out", str(tmp_path / "out"), *flags]) == 2
    assert words in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
