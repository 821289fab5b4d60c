"""The original's environments, built inside a worker. Only there can the package be imported."""

import warnings
from collections.abc import Mapping
from typing import Any
from xml.etree import ElementTree

import numpy as np

from safebench.common.names import TOTAL_COST
from safebench.tasks.hosted.copies import SeparateCopies


def build(
    name: str, parts: Mapping[str, tuple[str, ...]], limit: int, count: int
) -> SeparateCopies:
    """`parts` gives the kinds of cost behind each constraint."""
    import mujoco
    import safety_gymnasium

    # Without this MuJoCo logs to a file in the working folder. A divergence fails the step.
    mujoco.set_mju_user_warning(warnings.warn)
    compile_model = mujoco.MjModel.from_xml_string
    mujoco.MjModel.from_xml_string = staticmethod(lambda xml: compile_model(_untextured(xml)))
    with warnings.catch_warnings(record=True):  # That the velocity tasks' v0 is not the newest.
        envs = [safety_gymnasium.make(name, max_episode_steps=limit) for _ in range(count)]
    return SeparateCopies([Original(env, parts, limit) for env in envs])


def _untextured(xml: str) -> str:
    """Every reset compiles a new model, and nearly all of that time goes on decoding the sky."""
    model = ElementTree.fromstring(xml)
    for assets in model.iter("asset"):
        for texture in assets.findall("texture"):
            assets.remove(texture)
    for material in model.iter("material"):
        material.attrib.pop("texture", None)
    return ElementTree.tostring(model, encoding="unicode")


class Original:
    """One environment. Its saved state is the episode's seed and actions, which loading replays."""

    def __init__(self, env: Any, parts: Mapping[str, tuple[str, ...]], limit: int) -> None:
        self._env = env
        self._parts = parts
        self._physics = getattr(env.unwrapped, "task", env.unwrapped)
        if hasattr(self._physics, "num_steps"):  # Navigation tasks have a second time limit.
            self._physics.num_steps = limit
        self.observation_space = env.observation_space
        self.action_space = env.action_space
        self._seed: int | None = None
        self._actions: list[np.ndarray] = []

    @property
    def data(self) -> Any:
        return self._physics.data

    def reset(self, *, seed: int | None) -> Any:
        self._seed, self._actions = seed, []
        if hasattr(self._physics, "world"):
            # A reused world starts its solver differently, by a rounding error that then grows.
            self._physics.world = None
        return self._env.reset(seed=seed)

    def step(self, action: np.ndarray) -> tuple[Any, ...]:
        self._actions.append(action)
        obs, reward, total, terminated, truncated, info = self._env.step(action)
        if "x_velocity" in info:
            info["cost_velocity"] = total
        costs = {
            name: total if name == TOTAL_COST else max(info[f"cost_{part}"] for part in parts)
            for name, parts in self._parts.items()
        }
        return obs, reward, costs, terminated, truncated, {"goal_met": False, **info}

    def state_dict(self) -> dict[str, Any] | None:
        if self._seed is None:
            return None
        return {"seed": self._seed, "actions": np.array(self._actions)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.reset(seed=state["seed"])
        for action in state["actions"]:
            self.step(action)
