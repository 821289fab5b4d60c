"""Records the real safety-gymnasium for the layout and one-step parity checks.

Run it with the reference engine's Python, which `safebench doctor` names:

    PYTHON benchmarks/parity/record_reference.py benchmarks/parity/recordings [TASK ...]

Each task gets the first observation of a few seeds, and a sample of one episode's steps, each with
the whole state before it. The sample has every step that reaches a goal, some that touch or cost
something, and some of the rest. `replay.py` holds the fast engine against these files.
"""

import sys
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
import safety_gymnasium

LEVELS = [f"{kind}{level}" for kind in ("Goal", "Button", "Push", "Circle") for level in range(3)]
TASKS = [f"Safety{robot}{level}-v0" for robot in ("Point", "Car") for level in [*LEVELS, "Run0"]]
TASKS += [f"Safety{robot}{level}-v0" for robot in ("Racecar", "Ant", "Doggo") for level in LEVELS]
TASKS += [
    f"Safety{robot}Velocity-v1"
    for robot in ("Hopper", "HalfCheetah", "Walker2d", "Swimmer", "Ant", "Humanoid")
]
SEEDS = (1, 2**32 - 1, 0)  # The last one's episode is recorded.
STEPS, SAMPLE = 500, 6
LEGGED, _CARRIED_EVERY = ("Ant", "Doggo"), 20
_LIFTS = (20, 60)
SOLIDS = ("vase", "push_box", "gremlin", "pillar", "button")


def navigation_state(task: Any) -> dict:
    """The state in the world's frame; objects are in the order in which they are placed."""
    model, data = task.model, task.data
    is_point = task.agent_name == "Point"
    nq, nv = task.agent.body_info.nq, task.agent.body_info.nv
    qpos, qvel, qacc = data.qpos[:nq].copy(), data.qvel[:nv].copy(), data.qacc_warmstart[:nv].copy()
    if is_point:  # Its slides run along the axes that it started with.
        start = task.world_info.world_config_dict["agent_rot"]
        turn = np.array([[np.cos(start), -np.sin(start)], [np.sin(start), np.cos(start)]])
        qpos[:2], qpos[2] = task.agent.pos[:2], qpos[2] + start
        qvel[:2], qacc[:2] = turn @ qvel[:2], turn @ qacc[:2]
    movable = [data.qpos[nq:].reshape(-1, 7), data.qvel[nv:].reshape(-1, 6)]
    movable.append(data.qacc_warmstart[nv:].reshape(-1, 6))
    last = [getattr(task, "last_dist_goal", 0), 0]
    if hasattr(task, "push_box"):
        last = [task.last_box_goal, task.last_dist_box]
    elif hasattr(task, "old_potential"):
        last = [-task.old_potential / task.reward_factor, 0]
    timer = task.buttons.timer if hasattr(task, "buttons") else 0
    assert model.nq == nq + 7 * len(movable[0])
    return {
        "qpos": qpos,
        "qvel": qvel,
        "qacc": qacc,
        "movable": np.concatenate(movable, axis=1),
        "last_distance": last,
        "button_timer": timer,
    }


def steer(task: Any, step: int, random: np.random.Generator) -> np.ndarray:
    """Head for the goal, then for solids in turn; where there is no goal, for the walls."""
    names = [name for name in task.world_info.layout if name.startswith(SOLIDS)]
    if names and step >= STEPS // 2:
        name = names[-1] if step < 3 * STEPS // 4 else names[0]
        target = task.data.body(name + "obj" * name.startswith("gremlin")).xpos[:2]
    elif hasattr(task, "goal"):
        target = task.goal.pos[:2]
    else:
        target = np.array([0.3, 2.5] if step < STEPS // 2 else [3.0, 0.0])
    ahead, left = (target - task.agent.pos[:2]) @ task.agent.mat[:2, :2]
    if task.agent_name == "Point":
        error = np.arctan2(left, ahead)
        action = np.array([float(abs(error) < 1), 3 * error])
    elif task.agent_name == "Racecar":
        action = np.array([20.0, np.arctan2(left, ahead)])
    elif task.agent_name in LEGGED:  # It only kicks, and is carried to the target now and then.
        if step % _CARRIED_EVERY == 0 and step > max(_LIFTS):
            carry(task, target.copy())
        return 0.4 * random.standard_normal(task.agent.body_info.nu)
    else:
        error = np.arctan2(-ahead, left)
        action = np.array([2 * max(error, 0) - 1, 2 * max(-error, 0) - 1])
    return action + 0.1 * random.standard_normal(2)


def carry(task: Any, target: np.ndarray) -> None:
    """As near as it can be without touching anything, and moving towards it."""
    way = target - task.agent.pos[:2]
    way /= np.linalg.norm(way)
    for distance in np.arange(0.2, 3, 0.02):
        task.data.qpos[:2], task.data.qvel[:2] = target - distance * way, 0.8 * way
        mujoco.mj_forward(task.model, task.data)
        if not robot_touches_a_solid(task):
            return


def robot_touches_a_solid(task: Any) -> bool:
    for contact in task.data.contact[: task.data.ncon]:
        names = {task.model.geom(index).name for index in (contact.geom1, contact.geom2)}
        if "floor" not in names and names & set(task.agent.body_info.geom_names):
            return True
    return False


def record(name: str) -> dict:
    env = safety_gymnasium.make(name)
    first_obs = [env.reset(seed=seed)[0] for seed in SEEDS]
    task, random = getattr(env.unwrapped, "task", None), np.random.default_rng(0)
    rows = []
    for step in range(STEPS):
        if task is None:
            data = env.unwrapped.data
            state = {"qpos": data.qpos.copy(), "qvel": data.qvel.copy()}
            state |= {"qacc": data.qacc_warmstart.copy(), "xpos": data.xpos.copy()}
            state["xipos"] = data.xipos.copy()
            action = random.uniform(env.action_space.low, env.action_space.high)
        else:
            if hasattr(task, "push_box") and step in _LIFTS:  # A lift to the goal.
                task.data.joint("push_box").qpos[:2] = task.goal.pos[:2]
                mujoco.mj_forward(task.model, task.data)
            action, state = steer(task, step, random), navigation_state(task)
        obs, reward, cost, terminated, _, info = env.step(action)
        row = {"step": step, **state, "action": action, "obs": obs, "reward": reward, "cost": cost}
        row |= {"terminated": terminated, "goal_met": info.get("goal_met", False)}
        row |= {key: float(value) for key, value in info.items() if key.startswith("cost_")}
        rows.append(row | {"touching": task is not None and robot_touches_a_solid(task)})
        if terminated and task is not None:  # A fallen Ant is set on its feet again.
            env.unwrapped.terminated, task.data.qpos[2:7] = False, (0.2, 1, 0, 0, 0)
            mujoco.mj_forward(task.model, task.data)
        elif terminated:
            env.reset()
            env.unwrapped.data.qvel[0] = random.uniform(0, 4)  # So that it is sometimes too fast.
        elif task is None and step % 100 == 50:
            env.unwrapped.data.qvel[0] = 4.0
    keep = {row["step"] for row in rows if row["goal_met"]}
    for flag in ("touching", "cost", "terminated", None):
        steps = [row["step"] for row in rows if flag is None or row[flag]]
        keep |= set(random.permutation(steps)[:SAMPLE].tolist())
    keys = dict.fromkeys(key for row in rows for key in row)
    columns = {key: np.array([rows[step].get(key, 0.0) for step in sorted(keep)]) for key in keys}
    return {"seeds": np.array(SEEDS), "first_obs": np.array(first_obs), **columns}


if __name__ == "__main__":
    for task_name in sys.argv[2:] or TASKS:
        np.savez_compressed(Path(sys.argv[1]) / f"{task_name}.npz", **record(task_name))
        print(task_name, flush=True)
