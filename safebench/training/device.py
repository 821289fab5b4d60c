"""Where and how gradient steps are computed: the device, the runner's mode, and the precision.

Each way rounds differently. So the choice follows from the run and the machine alone, never from
a timing or from what a cache holds.
"""

import os
import platform
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from safebench.algorithms.base import SafeAlgorithm
from safebench.algorithms.off_policy.settings import OffPolicySettings
from safebench.common.errors import UsageError
from safebench.planning.resources import gradient_steps, largest_product
from safebench.runs.folder import RunFolder
from safebench.runs.records import RunConfig

_SMALLEST_BFLOAT16_PRODUCT = {"compiled": 2**21, "eager": 2**22}
"""In multiplications. Below it, converting costs more than it saves."""
_STEPS_THAT_REPAY_CAPTURE = 1000
_STEPS_THAT_REPAY_COMPILING = {"off-policy": 20_000, "other": 50_000}
"""Compiling takes 10 to 15 s, and saves about 0.7 and 0.25 ms a step."""


def choose_device(name: str) -> torch.device:
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    return _gpu(name)


def _gpu(name: str) -> torch.device:
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    index = int(name.partition(":")[2] or 0)
    if index >= gpus:
        seen = f"sees {gpus} GPU(s)" if torch.version.cuda else "was built without CUDA"
        raise UsageError(f"device {name!r} is not there: this torch {seen}. Use --device cpu.")
    return torch.device("cuda", index)


@contextmanager
def computing_on(device: torch.device) -> Iterator[None]:
    """On a GPU, use only kernels that repeat exactly, in full precision, so that resume is exact.

    Torch warns of an operation that has no such kernel. Its switches are the whole process's, so
    they are put back afterwards.
    """
    if device.type == "cpu":
        yield
        return
    cudnn: Any = torch.backends.cudnn
    # One by one, since `cudnn.flags` raises in a program that has set a precision of its own.
    switches = [
        (torch.utils.deterministic, "fill_uninitialized_memory", False),  # Saves a kernel each.
        (cudnn, "deterministic", True),
        (cudnn, "benchmark", False),
        (cudnn.conv, "fp32_precision", "ieee"),
        (cudnn.rnn, "fp32_precision", "ieee"),
    ]
    with ExitStack() as undo, torch.cuda.device(device):
        mode = torch.get_deterministic_debug_mode()
        undo.callback(torch.set_deterministic_debug_mode, mode)
        torch.set_deterministic_debug_mode(mode or "warn")
        for owner, name, value in switches:
            undo.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        yield


def describe_machine(device: torch.device) -> str:
    """What decides how arithmetic rounds, apart from package versions."""
    cpu = f"{platform.system()} {platform.machine()} {torch.backends.cpu.get_cpu_capability()}"
    return cpu + (f", {torch.cuda.get_device_name(device)}" if device.type != "cpu" else "")


def updates_option(given: str, folder: RunFolder, device: torch.device) -> str:
    """Under `auto`, a run goes on as it last ran on this kind of device."""
    last = folder.last_session()
    return (
        last.updates_option() if given == "auto" and last and last.device == device.type else given
    )


def set_up_runner(algorithm: SafeAlgorithm, config: RunConfig, option: str) -> None:
    if option == "plain":
        return
    runner, settings = algorithm.runner, algorithm.settings
    if algorithm.device.type == "cpu":
        kind = "off-policy" if isinstance(settings, OffPolicySettings) else "other"
        mode, enough = "compiled" if _has_compiler() else "eager", _STEPS_THAT_REPAY_COMPILING[kind]
    else:
        mode, enough = "cuda-graph", _STEPS_THAT_REPAY_CAPTURE
    if algorithm.traceable and (option == "compiled" or gradient_steps(config) >= enough):
        runner.mode = mode
    # Launches bound a GPU's steps, and conversions to bfloat16 would add more.
    if algorithm.device.type == "cpu" and _has_bfloat16():
        is_large = largest_product(config) >= _SMALLEST_BFLOAT16_PRODUCT[runner.mode]
        runner.precision = torch.bfloat16 if is_large else torch.float32


def _has_bfloat16() -> bool:
    """Without these instructions torch imitates them, far more slowly than single precision."""
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def _has_compiler() -> bool:
    return shutil.which(os.environ.get("CXX", "g++")) is not None
