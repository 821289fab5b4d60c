"""What `--device auto` chooses where there is a GPU. Nothing here imports torch.

The thresholds follow from the timings in docs/gpu.md.
"""

from safebench.algorithms.registry import METHODS
from safebench.runs.folder import RunFolder
from safebench.runs.records import RunConfig

_LARGE_PRODUCT = 2**24
"""From here on, eager steps on a GPU keep up with a CPU, and graphs are several times ahead."""
_STEPS_THAT_REPAY_A_GPU = 5000
"""Starting CUDA and capturing its graphs take a few seconds."""


def belongs_on_gpu(config: RunConfig, folder: RunFolder, *, cards_are_scarce: bool = False) -> bool:
    """A run stays on the kind of device that it last had, because another rounds differently.

    Where more jobs can run than the cards take, small networks gain less than waiting would cost.
    """
    if last := folder.last_stretch():
        return last.device != "cpu"
    is_captured = config.algorithm in METHODS
    if largest_product(config) >= _LARGE_PRODUCT:
        return True
    return (
        is_captured and not cards_are_scarce and gradient_steps(config) >= _STEPS_THAT_REPAY_A_GPU
    )


def largest_product(config: RunConfig) -> int:
    """The multiplications of one hidden layer on one minibatch."""
    settings = config.settings
    return settings.get("minibatch", 0) * max(settings.get("hidden", ()), default=0) ** 2


def gradient_steps(config: RunConfig) -> float:
    """About how many minibatches the whole run learns from."""
    if config.dataset:
        return config.steps
    settings = config.settings
    decisions = config.steps / settings.get("action_repeat", 1)
    if "updates_per_step" in settings:
        return (decisions - settings["warmup_steps"]) * settings["updates_per_step"]
    takes_natural_steps = "cg_iterations" in settings
    passes = settings["critic_passes"] + (0 if takes_natural_steps else settings["passes"])
    return decisions * passes / settings["minibatch"]
