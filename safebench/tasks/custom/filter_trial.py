"""What a short trial with random actions shows of a run's safety filter."""

import hashlib

import numpy as np

from safebench.common.errors import RunError
from safebench.tasks.catalog import Task
from safebench.tasks.custom.trial import TRIAL_SEED, random_actions
from safebench.tasks.engines import open_simulator
from safebench.tasks.safety_filter import Filtered

_STEPS = 200


def filter_behaviour(task: Task) -> str:
    """A hash of its answers. It raises `RunError` if it fails, or gives two answers to one case."""
    with open_simulator(task, 1) as simulator:
        assert isinstance(simulator, Filtered)
        layout, size = simulator.action_layout, simulator.observation_space.shape[0]
        draw, cases, obs = random_actions(layout, TRIAL_SEED), [], None
        for number in range(_STEPS):
            if obs is None:
                obs = simulator.reset(np.arange(1), np.array([TRIAL_SEED - number]))
            step = simulator.step(asked := layout.array(draw(obs[0, size:])))
            cases.append((obs, asked.reshape(1, -1), simulator.taken(asked)))
            obs = None if step.terminated[0] or step.truncated[0] else step.obs
        seen, asked, taken = (np.concatenate(each[::-1]) for each in zip(*cases, strict=True))
        if simulator.filter.differ(taken, simulator.filter(seen, asked)).any():
            raise RunError(
                f"The filter {simulator.filter.name} gives two answers for one observation and "
                "action. It serves many episodes at once, so it can keep no state and draw no "
                "noise. Put what it must remember into the observation."
            )
    text = " ".join(f"{total:.3e}" for total in abs(taken).sum(axis=0))
    return hashlib.sha256(text.encode()).hexdigest()[:16]
