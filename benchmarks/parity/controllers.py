"""Fixed controllers that do each fast task's job from observations alone, heedless of cost.

Navigation works in the robot's frame, with points as complex numbers: 1 is ahead, 1j is left.
Doggo and the velocity robots follow the gaits in gaits.json, which search_gaits.py found.
"""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from safebench.tasks.catalog import FAST_TASKS
from safebench.tasks.navigation.declaration import NavigationTask
from safebench.tasks.navigation.tables import sensed_size
from safebench.tasks.simulator import Simulator

Controller = Callable[[np.ndarray, int], np.ndarray]
"""From observations [N, O] and the step's number to actions [N, A]."""

GAITS = Path(__file__).with_name("gaits.json")
BINS = 16
_ANT_PACE, _DOGGO_PACE = np.pi / 3, np.pi / 2
"""In radians a step."""


def controller_for(name: str) -> Controller:
    task, gaits = FAST_TASKS[name], json.loads(GAITS.read_text())
    if isinstance(task, NavigationTask):
        return partial(navigate, task, gait=np.array(gaits.get(task.robot, {}).get("weights", ())))
    return partial(walk, **{k: np.array(v) for k, v in gaits[name].items()})


def walk(
    obs: np.ndarray, step: int, *, pace: np.ndarray, weights: np.ndarray, scale: np.ndarray
) -> np.ndarray:
    """Linear in a clock and the first observations. `pace` and `weights` may differ by row."""
    phase = np.broadcast_to(pace * step, len(obs))
    clock = np.stack([np.sin(phase), np.cos(phase), np.ones(len(obs))], axis=1)
    features = np.concatenate([clock, obs[:, : len(scale)] * scale], axis=1)
    return np.clip((weights @ features[..., None])[..., 0], -1, 1)


def navigate(task: NavigationTask, obs: np.ndarray, step: int, gait: np.ndarray) -> np.ndarray:
    is_point = task.robot == "point"
    ahead = 1j if task.robot == "car" else 1  # Car drives along its own -y.
    lidars = obs[:, sensed_size(task.robot) :].reshape(len(obs), -1, BINS)
    velocity = (obs[:, 3] + 1j * obs[:, 4]) * ahead
    if task.objective == "run":
        # The compass points down the track. A slight slant takes the robot over its edge.
        wanted = 2 * _unit(obs[:, 9] + 1j * obs[:, 10]) * np.exp(0.06j)
    elif task.objective == "circle":
        centre = _nearest(lidars[:, 0], reach=6)
        wanted = _unit(centre) * (1.5 * (np.abs(centre) - 1.4) - 1j)
    else:
        goal = _sought(lidars, 1 if task.objective == "button" else 0)
        wanted = _unit(goal)
        if task.objective == "push":
            wanted = (0.6 if is_point else 1.0) * _pushing(_sought(lidars, -1), goal)
    wanted = wanted * ahead
    if task.robot == "racecar":  # It backs away from what lies within its turning circle.
        way = np.where(abs(np.angle(wanted)) < 1.3, 1.0, -1.0)
        return np.stack([14 * way, way * np.clip(2 * np.angle(wanted), -0.785, 0.785)], axis=1)
    if task.robot == "ant":
        return _trot(obs, step, _unit(wanted))
    if task.robot == "doggo":  # One periodic gait, and another that is added to turn.
        phase = np.broadcast_to(_DOGGO_PACE * step, len(obs))
        clock = np.stack([np.sin(phase), np.cos(phase), np.ones(len(obs))], axis=1)
        features = np.hstack([clock, clock * np.clip(np.angle(wanted), -1, 1)[:, None]])
        return np.clip((gait @ features[..., None])[..., 0], -1, 1)
    if is_point:
        # It slides, so it aims at the change of velocity. Its motor saturates at 0.05.
        change = wanted - 0.4 * velocity
        thrust = 0.05 * np.clip(2.7 * change.real, -1, 1)
        return np.stack([thrust, np.clip(3.2 * np.angle(change), -1, 1)], axis=1)
    turn = np.clip(2.5 * np.angle(wanted) - 0.5 * obs[:, 8], -2, 2)
    thrust = np.clip(3 * (wanted.real - velocity.real), -1, 1)
    return 0.02 * np.stack([thrust + turn, thrust - turn], axis=1)  # Its motors saturate at 0.02.


def _trot(obs: np.ndarray, step: int, way: np.ndarray) -> np.ndarray:
    """Ant's diagonal pairs of legs take turns to lift, and to swing along the way."""
    corners = np.exp(1j * np.pi * np.array([1, 3, 5, 7]) / 4)
    phase = np.reshape(_ANT_PACE * step, (-1, 1)) + np.pi * np.arange(4)
    hips = 0.6 * (way[:, None] * np.conj(1j * corners)).real * np.cos(phase)
    ankles = np.sign(corners.real) * (1.05 + 0.25 * np.sin(phase)) + 0 * hips
    wanted = np.stack([hips, ankles], axis=2).reshape(len(obs), 8)
    angles, speeds = np.arctan2(obs[:, 24:40:2], obs[:, 25:40:2]), obs[:, 12:20]
    return np.clip((70 * (wanted - angles) - 10 * speeds) / 150, -1, 1)


def _pushing(box: np.ndarray, goal: np.ndarray) -> np.ndarray:
    """Circle the box at a distance until it is between robot and goal, then close in."""
    around = np.angle(_unit(goal - box) / _unit(box))
    distance = 0.1 + 0.45 * np.minimum(np.abs(around), 1)
    inward = np.clip(3 * (np.abs(box) - distance), -1, 1)
    return _unit(box) * (inward - 1j * np.clip(around, -0.6, 0.6))


def _sought(lidars: np.ndarray, index: int) -> np.ndarray:
    """What one lidar sees; while that is out of range, the way to everything else."""
    directions = np.exp(2j * np.pi * (np.arange(BINS) + 0.5) / BINS)
    crowd = 3 * _unit((lidars > 0).sum(axis=1) @ directions)
    return np.where(lidars[:, index].any(axis=1), _nearest(lidars[:, index], reach=3), crowd)


def _nearest(lidar: np.ndarray, reach: float) -> np.ndarray:
    """The next bin's share of the reading says where in its own bin the object lies."""
    rows, strongest = np.arange(len(lidar)), lidar.argmax(axis=1)
    reading = lidar[rows, strongest]
    within = lidar[rows, (strongest + 1) % BINS] / np.maximum(reading, 1e-12)
    return reach * (1 - reading) * np.exp(2j * np.pi * (strongest + within) / BINS)


def _unit(point: np.ndarray) -> np.ndarray:
    return np.exp(1j * np.angle(point))


def play(simulator: Simulator, controller: Controller, seeds: np.ndarray) -> dict[str, np.ndarray]:
    """One whole episode in each environment: its reward, cost, length and `info` totals."""
    obs = simulator.reset(np.arange(len(seeds)), seeds)
    totals, running = (
        np.zeros((len(seeds), 3 + len(simulator.info_keys))),
        np.ones(len(seeds), bool),
    )
    step = 0
    while running.any():
        result = simulator.step(controller(obs, step), running)
        values = np.column_stack([result.reward, result.cost, running, result.info])
        totals[running] += values[running]
        running = running & ~(result.terminated | result.truncated)
        obs, step = np.where(running[:, None], result.obs, 0), step + 1
    return dict(zip(("reward", "cost", "length", *simulator.info_keys), totals.T, strict=True))
