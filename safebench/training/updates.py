"""How a run's gradient steps are computed: eagerly or compiled, and in which precision.

Each way rounds differently. So the choice follows from the run and the machine alone, never from
a timing or from what a cache holds.
"""

import os
import shutil

import torch

from safebench.algorithms.base import SafeAlgorithm
from safebench.algorithms.off_policy.settings import OffPolicySettings
from safebench.planning.placement import gradient_steps, largest_product
from safebench.runs.folder import RunFolder
from safebench.runs.records import RunConfig

_SMALLEST_BFLOAT16_PRODUCT = 2**21
"""In multiplications. Below it, converting costs more than it saves."""
_STEPS_THAT_REPAY_CAPTURE = 1000
_STEPS_THAT_REPAY_COMPILING = {"off-policy": 20_000, "other": 50_000}
"""Compiling takes 10 to 15 s, and saves about 0.7 and 0.25 ms a step."""


def updates_option(given: str, folder: RunFolder, device: torch.device) -> str:
    """Under `auto`, a run goes on as it last ran on this kind of device."""
    last = folder.last_stretch()
    return (
        last.updates_option() if given == "auto" and last and last.device == device.type else given
    )


def set_up_runner(algorithm: SafeAlgorithm, config: RunConfig, option: str) -> None:
    if option == "plain":
        return
    runner, settings = algorithm.runner, algorithm.settings
    if algorithm.device.type == "cpu":
        if largest_product(config) >= _SMALLEST_BFLOAT16_PRODUCT and _has_bfloat16():
            runner.precision = torch.bfloat16
        kind = "off-policy" if isinstance(settings, OffPolicySettings) else "other"
        mode, enough = "compiled" if _has_compiler() else "eager", _STEPS_THAT_REPAY_COMPILING[kind]
    else:  # Launches bound a GPU's steps, and conversions to bfloat16 would add more.
        mode, enough = "cuda-graph", _STEPS_THAT_REPAY_CAPTURE
    if algorithm.traceable and (option == "compiled" or gradient_steps(config) >= enough):
        runner.mode = mode


def _has_bfloat16() -> bool:
    """Without these instructions torch imitates them, far more slowly than single precision."""
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def _has_compiler() -> bool:
    return shutil.which(os.environ.get("CXX", "g++")) is not None
