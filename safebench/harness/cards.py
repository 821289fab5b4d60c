"""This machine's GPUs, found without importing torch, and how many jobs each takes at a time."""

import os
import subprocess
import sys
from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import takewhile

from safebench.errors import UsageError

JOBS_PER_GPU = 4
"""Each job holds its own CUDA context, and the card serves one context at a time."""


class Cards:
    """Shares GPUs out. `visible` has a `CUDA_VISIBLE_DEVICES` for each; None leaves it as it is."""

    def __init__(self, visible: Sequence[str | None], jobs_each: int = JOBS_PER_GPU) -> None:
        self._caps = dict.fromkeys(visible, jobs_each)
        self._card: dict[Hashable, str | None] = {}
        self._most_together: dict[Hashable, int] = {}

    def __len__(self) -> int:
        return len(self._caps)

    def has_room(self) -> bool:
        return bool(self._room())

    def take(self, job: Hashable) -> dict[str, str]:
        """Put a job on the card with most room. Gives the variables that its process needs."""
        ((card, _),) = self._room().most_common(1)
        self._card[job] = card
        together = [other for other, theirs in self._card.items() if theirs == card]
        for other in together:
            self._most_together[other] = max(self._most_together.get(other, 0), len(together))
        return {} if card is None else {"CUDA_VISIBLE_DEVICES": card}

    def thin_out(self, job: Hashable) -> bool:
        """Halve the jobs on the card of one that ran out of memory. False if it was there alone."""
        card, together = self._card[job], self._most_together[job]
        if together > 1:
            self._caps[card] = min(self._caps[card], together // 2)
        return together > 1

    def release(self, job: Hashable) -> None:
        del self._card[job], self._most_together[job]

    def _room(self) -> Counter[str | None]:
        return Counter(self._caps) - Counter(self._card.values())


def gpus_to_share(device: str) -> Sequence[str | None]:
    """The cards that `--device` allows, for `Cards`."""
    if device not in ("auto", "cuda"):
        return [] if device == "cpu" else [None]
    gpus = _visible_gpus()
    if device == "cuda" and not gpus:
        raise UsageError(
            "--device cuda needs a GPU, and neither CUDA_VISIBLE_DEVICES nor nvidia-smi lists one."
        )
    return gpus if device == "cuda" or (gpus and _torch_has_cuda()) else []


def _visible_gpus() -> list[str]:
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    if listed is None:
        listed = _output_of("nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader")
    # CUDA reads no further than the first entry that names no card.
    names = listed.replace(",", " ").split()
    return list(
        takewhile(lambda name: name.isdecimal() or name.startswith(("GPU-", "MIG-")), names)
    )


def _torch_has_cuda() -> bool:
    """It has none if it was built for the CPU, or for a newer driver."""
    question = "import torch; print(torch.cuda.is_available())"
    return _output_of(sys.executable, "-P", "-c", question).strip() == "True"


def _output_of(*command: str) -> str:
    try:
        return subprocess.run(
            command, capture_output=True, text=True, timeout=120, check=True
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return ""
