"""The time of one collection's updates, on one CPU core and on a GPU, alone and shared."""

import multiprocessing
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import torch

import safebench
from benchmarks.gpu.methods import TASK

METHODS = ("ppo-lag", "cpo", "sac-lag", "td3-lag", "cvpo", "mbpo-lag")
WIDTHS = (64, 256, 1024)
SHARED_BY = (1, 2, 4, 8)
_SECONDS = 0.7
_SHORTER = {
    "ppo-lag": {"collect_steps": 4000},
    "cpo": {"collect_steps": 4000},
    "mbpo-lag": {"first_fit_updates": 10, "rollout_every": 10**6, "updates_per_step": 0.32},
}


def _warmed_up(algo: str, width: int, device: str) -> Any:
    settings = {"hidden": [width, width]} | _SHORTER.get(algo, {})
    trainer = safebench.make_trainer(
        algo=algo, task=TASK["task"], steps="1000M", settings=settings, device=device
    )
    while not trainer.metrics("run")["updates"]:
        trainer.step()
    return trainer


def _update_seconds(trainer: Any, seconds: float) -> list[float]:
    """An update ends by reading its losses, so the device has finished when the clock is read."""
    found, end = [], time.monotonic() + seconds
    while len(found) < 2 or time.monotonic() < end:
        before = trainer.metrics("seconds")["update"]
        trainer.step()
        found.append(trainer.metrics("seconds")["update"] - before)
    return found


def time_updates(methods: tuple[str, ...] = METHODS, widths: tuple[int, ...] = WIDTHS) -> dict:
    """Median milliseconds, by method and by the width of two hidden layers."""
    table: dict[str, dict[str, float]] = {}
    for algo in methods:
        for width in widths:
            row = table[f"{algo} {width}"] = {}
            for way, device in (("cpu", "cpu"), ("gpu", "cuda")):
                with _warmed_up(algo, width, device) as trainer:
                    row[way] = 1000 * statistics.median(_update_seconds(trainer, _SECONDS))
    return table


def _take_part(rank: int, barrier: Any) -> dict[str, float]:
    rates = {}
    for algo in ("ppo-lag", "sac-lag"):
        with _warmed_up(algo, 256, "cuda") as trainer:
            for jobs in SHARED_BY:
                torch.cuda.synchronize()
                barrier.wait(120)
                steps, start = trainer.env_steps, time.monotonic()
                if rank < jobs:
                    _update_seconds(trainer, 2 * _SECONDS)
                rates[f"{algo} x{jobs}"] = (trainer.env_steps - steps) / (time.monotonic() - start)
    free, total = torch.cuda.mem_get_info()
    barrier.wait(120)
    return rates | {"MB a job": (total - free) / 1e6 / max(SHARED_BY) ** 2}


def time_sharing() -> dict[str, float]:
    """Training steps a second, summed over the jobs that share the card, at a width of 256."""
    spawn, jobs = multiprocessing.get_context("spawn"), max(SHARED_BY)
    with spawn.Manager() as manager, ProcessPoolExecutor(jobs, spawn) as pool:
        parts = list(pool.map(_take_part, range(jobs), [manager.Barrier(jobs)] * jobs))
    return {name: sum(part[name] for part in parts) for name in parts[0]}
