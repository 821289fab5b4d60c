import pytest

from safebench.harness import resources
from safebench.harness.local import GpuPool
from safebench.harness.resources import gpus_to_share
from safebench.runs.folder import find_runs
from tests.support.suites import wait_until


def test_gpus_come_from_the_environment_or_else_the_driver(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(resources, "_torch_has_cuda", lambda: True)
    assert gpus_to_share("auto") == []
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho GPU-a\necho GPU-b\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    assert gpus_to_share("auto") == ["GPU-a", "GPU-b"]
    assert (gpus_to_share("cpu"), gpus_to_share("cuda:1")) == ([], [None])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3, 5")
    assert gpus_to_share("cuda") == ["3", "5"]
    for listed, cards_seen in {"-1": [], "-1,0": [], "1,-2,0": ["1"], "NoDevFiles": []}.items():
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", listed)
        assert gpus_to_share("auto") == cards_seen


def test_auto_takes_no_gpu_that_torch_cannot_use(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4000")
    assert gpus_to_share("auto") == []


def test_cards_fill_evenly_and_only_the_crowded_one_is_thinned_out():
    two = GpuPool(["a", "b"], jobs_each=4)
    assert [two.take(job)["CUDA_VISIBLE_DEVICES"] for job in range(8)] == list("abababab")
    assert not two.has_room()
    assert two.halve_capacity(0)
    for job in range(8):
        two.release(job)
    assert sorted(two.take(job)["CUDA_VISIBLE_DEVICES"] for job in range(6)) == list("aabbbb")
    assert not two.has_room()


def test_a_job_counts_as_crowded_even_if_its_neighbour_has_just_left():
    one = GpuPool([None])
    assert one.take("first") == one.take("second") == {}
    one.release("first")
    assert one.halve_capacity("second")
    one.release("second")
    one.take("second")
    assert not one.has_room() and not one.halve_capacity("second")


@pytest.mark.parametrize(("flags", "most"), [((), 4), (("--jobs-per-gpu", "2"), 2)])
def test_many_cores_put_only_a_few_jobs_on_one_gpu(scripted, monkeypatch, flags, most):
    scripted.set(5, dict.fromkeys(range(5), ("wait",)))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    harness = scripted.launch("--jobs", "64", "--device", "cuda", *flags)
    wait_until(lambda: len(scripted.journal()) >= most)
    (scripted.folder / "go").touch()
    events = [line.split()[0] for line in harness.communicate(timeout=120)[1].splitlines()]
    assert events[: events.index("finished")].count("starting:") == most
    assert len({entry["pid"] for entry in scripted.journal()}) == 5, "no idle worker holds memory"


def test_a_job_out_of_gpu_memory_is_retried_until_it_fails_alone(scripted, monkeypatch, capsys):
    scripted.set(2, {0: ["overflow", "finish"], 1: ["overflow"]})
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    assert scripted.run("--jobs", "2", "--device", "cuda", "--retries", "0") == 1
    assert scripted.seeds_tried() == [0, 0, 1, 1]
    fitted, too_large = (run.record() for run in find_runs([scripted.out]))
    assert fitted.status == "finished" and "CUDA out of memory" in too_large.error
    assert capsys.readouterr().err.count("retry with fewer jobs beside it") == 2
