"""The time of one collection's updates, on one CPU core and on a GPU, alone and shared."""

import itertools
import multiprocessing
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from typing import Any

import torch

import safebench
from benchmarks.gpu.methods import TASK
from safebench.common.machine import usable_cores

METHODS = ("ppo-lag", "cpo", "td3-lag", "sac-lag", "cvpo")
WIDTHS = (64, 256, 1024)
WAYS = {"cpu": ("cpu", "auto"), "gpu-eager": ("cuda", "plain"), "gpu": ("cuda", "auto")}
"""The device and `--updates` of each column. The runs are long, so `auto` compiles or captures."""
_SECONDS, _WAIT_SECONDS = 0.4, 200


def _warmed_up(algo: str, width: int, way: str) -> Any:
    settings = {"hidden": [width, width], "minibatch": 256}
    settings |= {"collect_steps": 4000} if algo in ("ppo-lag", "cpo") else {}
    device, updates = WAYS[way]
    trainer = safebench.make_trainer(
        algo=algo,
        task=TASK["task"],
        steps="1000M",
        settings=settings,
        device=device,
        updates=updates,
    )
    while not trainer.metrics("run")["updates"]:
        trainer.step()
    return trainer


def _update_seconds(trainer: Any, seconds: float) -> list[float]:
    """An update ends by reading its losses, so the device has finished when the clock is read."""
    found, end = [], time.monotonic() + seconds
    while len(found) < 2 or time.monotonic() < end:
        before = trainer._counters.seconds()["update"]  # `metrics` rounds to milliseconds.
        trainer.step()
        found.append(trainer._counters.seconds()["update"] - before)
    return found


def _together(work: Callable[..., Any], parts: Sequence[Any]) -> list[Any]:
    """`work(part, barrier, lock)` for each part, in processes that all run at once."""
    spawn = multiprocessing.get_context("spawn")
    with spawn.Manager() as manager, ProcessPoolExecutor(len(parts), spawn) as pool:
        shared = manager.Barrier(len(parts), timeout=_WAIT_SECONDS), manager.Lock()
        return list(pool.map(work, parts, *map(itertools.repeat, shared)))


def _time_row(row: tuple[str, int], barrier: Any, lock: Any) -> dict[str, Any]:
    """Rows compile side by side, and are then timed one at a time."""
    with ExitStack() as stack:
        trainers = {way: stack.enter_context(_warmed_up(*row, way)) for way in WAYS}
        barrier.wait()
        with lock:
            seconds = {way: _update_seconds(each, _SECONDS) for way, each in trainers.items()}
        barrier.wait()
    row_ms = {way: 1000 * statistics.median(times) for way, times in seconds.items()}
    return row_ms | {"cpu ran": " ".join(trainers["cpu"].algorithm.runner.describe().values())}


def time_updates() -> dict[str, dict[str, Any]]:
    """Median milliseconds, by method and by the width of two hidden layers."""
    rows, cores = list(itertools.product(METHODS, WIDTHS)), usable_cores()
    groups = (rows[first : first + cores] for first in range(0, len(rows), cores))
    times = [row for group in groups for row in _together(_time_row, group)]
    return {f"{algo} {width}": row for (algo, width), row in zip(rows, times, strict=True)}


def _shared_by() -> list[int]:
    return [jobs for jobs in (1, 2, 4, 8, 16) if jobs <= usable_cores()]


def _take_part(rank: int, barrier: Any, _: Any) -> dict[str, float]:
    rates = {}
    for algo in ("ppo-lag", "sac-lag"):
        with _warmed_up(algo, 256, "gpu") as trainer:
            for jobs in _shared_by():
                torch.cuda.synchronize()
                barrier.wait()
                steps, start = trainer.env_steps, time.monotonic()
                if rank < jobs:
                    _update_seconds(trainer, 3 * _SECONDS)
                rates[f"{algo} x{jobs}"] = (trainer.env_steps - steps) / (time.monotonic() - start)
            barrier.wait()
    free, total = torch.cuda.mem_get_info()
    barrier.wait()
    return rates | {"MB a job": (total - free) / 1e6 / barrier.parties**2}


def time_sharing() -> dict[str, float]:
    """Training steps a second, summed over the jobs that share the card, at a width of 256."""
    parts = _together(_take_part, range(max(_shared_by())))
    return {name: sum(part[name] for part in parts) for name in parts[0]}
