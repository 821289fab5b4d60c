"""Where updates run."""

import platform
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from safebench.errors import UsageError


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
