"""Holds the fast engine against recordings of the real safety-gymnasium.

Two of the three parity checks: the same seed gives the same layout and goals, and single steps
from recorded states agree. Point's steering chatters chaotically, so whole episodes cannot.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from safebench.tasks.catalog import FAST_TASKS, resolve_task
from safebench.tasks.engines import open_simulator
from safebench.tasks.navigation.layout import place_goal
from safebench.tasks.navigation.random_stream import uniform
from safebench.tasks.navigation.sensing import locate
from safebench.tasks.navigation.simulator import NavigationSimulator
from safebench.tasks.simulator import Simulator, Transition

RECORDINGS = Path(__file__).with_name("recordings")
ONE = np.arange(1)


@dataclass(frozen=True)
class Replay:
    """Largest absolute errors, by recorded step.

    A step in which only one engine reaches the goal counts in `flags_agree` and has no errors.
    """

    layout_error: float
    """In the first observation of each seed; on navigation tasks, in its lidars and compass."""
    place_error: np.ndarray
    """In what positions decide: lidars (so every new goal too) and compass, or joint angles."""
    motion_error: np.ndarray
    """In the rest of the observation: velocities, accelerations and forces."""
    reward_error: np.ndarray
    flags_agree: np.ndarray
    """Cost, each of its parts, goal reached and termination."""
    cost_agrees: np.ndarray


def replay(name: str) -> Replay:
    recorded = dict(np.load(RECORDINGS / f"{name}.npz"))
    keys = tuple(key for key in FAST_TASKS[name].info_keys if key in recorded)
    simulator = open_simulator(replace(resolve_task(name), info_keys=keys), 1)
    place = _place_columns(simulator, recorded)
    first = [simulator.reset(ONE, np.array([seed]))[0] for seed in recorded["seeds"]]
    first_error = np.abs(first - recorded["first_obs"])
    is_navigation = isinstance(simulator, NavigationSimulator)

    steps = []
    for row in rows_of(recorded):
        steps.append((_step_navigation if is_navigation else _step_velocity)(simulator, row))
    obs, reward, cost, terminated, _, info = (np.concatenate(x) for x in zip(*steps, strict=True))
    agree = (cost[:, 0] == recorded["cost"]) & (terminated == recorded["terminated"])
    for column, key in enumerate(keys):
        agree &= info[:, column] == recorded[key]
    same_goal = info[:, keys.index("goal_met")] == recorded["goal_met"] if is_navigation else ...
    error = np.abs(obs - recorded["obs"])[same_goal]
    return Replay(
        layout_error=float(first_error[:, place].max() if is_navigation else first_error.max()),
        place_error=error[:, place].max(axis=1),
        motion_error=error[:, ~place].max(axis=1),
        reward_error=np.abs(reward - recorded["reward"])[same_goal],
        flags_agree=agree,
        cost_agrees=cost[:, 0] == recorded["cost"],
    )


def rows_of(recorded: dict[str, np.ndarray]) -> list[dict[str, np.ndarray]]:
    keys = recorded.keys() - {"seeds", "first_obs"}
    return [{key: recorded[key][index] for key in keys} for index in range(len(recorded["step"]))]


def _place_columns(simulator: Simulator, recorded: dict[str, np.ndarray]) -> np.ndarray:
    columns = np.arange(simulator.observation_space.shape[0])
    if isinstance(simulator, NavigationSimulator):
        return (simulator.observation_space.low == 0) | np.isin(columns, (9, 10, 11))
    return columns < recorded["qpos"].shape[1] - simulator._robot.hidden_positions


def restore_navigation(simulator: NavigationSimulator, row: dict[str, np.ndarray]) -> None:
    """Everything but the goal and the random stream, which must stay in step by themselves."""
    robots, bodies = simulator.robots, simulator.bodies
    for _ in range(row["step"] - robots["steps"][0]):
        uniform(robots["random"][0], 0.0, 1.0)
    robots["steps"] = row["step"]
    for field in ("qpos", "qvel", "qacc", "last_distance"):
        robots[field][0, : len(row[field])] = row[field]
    robots["button_timer"] = row["button_timer"]
    locate(simulator._rules[0], robots[0])
    movable = simulator._things["movable"]
    for field, values in zip(
        ("qpos", "qvel", "qacc"), np.split(row["movable"], [7, 13], axis=1), strict=True
    ):
        bodies[field][0, movable] = values
    bodies["disturbed"][0, movable] = True


def _step_navigation(simulator: NavigationSimulator, row: dict[str, np.ndarray]) -> Transition:
    restore_navigation(simulator, row)
    before = simulator.state_dict()
    step = simulator.step(row["action"][None])
    if step.info[0, simulator.info_keys.index("goal_met")] != row["goal_met"]:
        # A grazing touch of a button: side with the recording, so that later goals stay in step.
        simulator.load_state_dict(before)
        robot = simulator.robots[0]
        robot["steps"] += 1
        uniform(robot["random"], 0.0, 1.0)
        if row["goal_met"]:
            place_goal(simulator._rules[0], simulator._things, robot, simulator.bodies[0])
    return step


def _step_velocity(simulator: Simulator, row: dict[str, np.ndarray]) -> Transition:
    batch, mass = simulator.batch, simulator.batch.model.body_mass
    batch.qpos, batch.qvel, batch.qacc_warmstart = row["qpos"], row["qvel"], row["qacc"]
    simulator._place[0] = {
        "root joint": row["qpos"][:2],
        "torso": row["xpos"][1, :2],
        "centre of mass": mass @ row["xipos"][:, :2] / mass.sum(),
    }[simulator._robot.tracks]
    return simulator.step(row["action"][None])
