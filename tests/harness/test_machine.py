import os

import pytest

from safebench.common.machine import usable_cores, usable_memory
from safebench.harness.resources import jobs_that_fit

V1 = {"cpu/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        (None, {}, 8),
        ("0::/", {"cpu.max": "max 100000\n"}, 8),
        ("0::/", {"cpu.max": "250000 100000\n"}, 2),
        ("0::/", {"cpu.max": "50000 100000\n"}, 1),
        ("0::/", {"cpu.max": "6400000 100000\n"}, 8),
        ("0::/a/b", {"a/cpu.max": "300000 100000\n", "a/b/cpu.max": "500000 100000\n"}, 3),
        ("3:cpuset:/\n2:cpu,cpuacct:/docker/1", V1 | {"cpu/cpu.cfs_quota_us": "400000\n"}, 4),
        ("2:cpu:/", V1 | {"cpu/cpu.cfs_quota_us": "-1\n"}, 8),
    ],
)
def test_cores_honour_affinity_and_quotas(tmp_path, monkeypatch, membership, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)), raising=False)
    contents = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (contents | ({"proc/self/cgroup": membership} if membership else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert usable_cores(tmp_path) == cores


@pytest.mark.parametrize(
    ("membership", "folder", "cap", "usage", "prefix"),
    [
        ("0::/a/b", "a", "max", "current", ""),
        ("4:memory:/", "memory", "limit_in_bytes", "usage_in_bytes", "total_"),
    ],
)
def test_memory_honours_a_containers_limit(tmp_path, membership, folder, cap, usage, prefix):
    stat = f"anon 1500\n{prefix}active_file 100\n{prefix}inactive_file 200\n"
    files = {cap: "2000\n", usage: "1800\n", "stat": stat}
    files = {f"sys/fs/cgroup/{folder}/memory.{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert usable_memory(root=tmp_path) == 2000
    assert usable_memory(free=True, root=tmp_path) == 2000 - 1800 + 300


@pytest.mark.parametrize(("memory", "jobs"), [(1, 1), (7, 1), (8, 2), (9, 3)])
def test_as_many_jobs_run_as_fit_if_the_largest_meet(memory, jobs):
    assert jobs_that_fit([1, 5, 3], memory) == jobs
