"""Where updates run."""

import platform

import torch

from safebench.errors import UsageError


def choose_device(name: str) -> torch.device:
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if name == "cpu" or (name == "auto" and not gpus):
        return torch.device("cpu")
    index = int(name.partition(":")[2] or 0)
    if index >= gpus:
        seen = f"sees {gpus} GPU(s)" if torch.version.cuda else "was built without CUDA"
        raise UsageError(f"device {name!r} is not there: this torch {seen}. Use --device cpu.")
    return torch.device("cuda", index)


def describe_machine(device: torch.device) -> str:
    """What decides how arithmetic rounds, apart from package versions."""
    cpu = f"{platform.system()} {platform.machine()} {torch.backends.cpu.get_cpu_capability()}"
    return cpu + (f", {torch.cuda.get_device_name(device)}" if device.type == "cuda" else "")
