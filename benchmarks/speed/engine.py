"""Steps per CPU-second of the fast engine, against Safety-Gymnasium and bare `mujoco.batch`.

    python -m benchmarks.speed.engine [TASK ...] [--quick]

Both engines play whole episodes under the controllers of the parity table, on one core, and the
controller's own time is left out. The original is the untouched package in its own process, with
nothing of ours around it. The timings are kept in engine.json, beside this file.
"""

import argparse
import json
import os
import subprocess
import time
from pathlib import Path

import numpy as np
from mujoco.batch import Batch

from benchmarks.parity.controllers import controller_for, play
from safebench.tasks.catalog import Task, resolve_task
from safebench.tasks.engines import open_simulator
from safebench.tasks.navigation.models import build_model
from safebench.tasks.navigation.robots import OWN_SOLVER
from safebench.tasks.navigation.tables import SUBSTEPS
from safebench.tasks.reference import install
from safebench.tasks.simulator import Simulator
from safebench.tasks.velocity.declaration import ROBOTS, VELOCITY_TASKS

SPEEDS = Path(__file__).with_suffix(".json")
NAVIGATION = ("PointGoal1", "PointGoal2", "PointButton1", "PointPush1", "CarGoal1")
NAVIGATION += ("RacecarGoal1", "AntGoal1", "DoggoGoal1")
TASKS = [*(f"Safety{name}-v0" for name in NAVIGATION), *VELOCITY_TASKS]
_TIME_THE_ORIGINAL = """
import json, sys, time, numpy, safety_gymnasium
name, actions = json.load(sys.stdin)
env, actions = safety_gymnasium.make(name), numpy.array(actions)
env.reset(seed=1)
env.step(actions[0])
resetting = stepping = steps = 0
while steps < 500:
    start = time.process_time()
    env.reset(seed=0)
    middle = time.process_time()
    for action in actions:
        env.step(action)
    resetting, stepping = resetting + middle - start, stepping + time.process_time() - middle
    steps += len(actions)
print(json.dumps({"original": steps / (resetting + stepping), "no_resets": steps / stepping}))
"""


def time_original(name: str) -> dict[str, float]:
    """The episode of seed 0 is played once for its actions, and timed as those are repeated."""
    controller, actions = controller_for(name), []

    def noting(obs: np.ndarray, step: int) -> np.ndarray:
        actions.append(controller(obs, step)[0].astype(simulator.action_space.dtype))
        return actions[-1][None]

    with open_simulator(resolve_task(name, engine="reference"), 1) as simulator:
        play(simulator, noting, np.zeros(1, int))
    reply = subprocess.run(
        [install.interpreter(), "-I", "-c", _TIME_THE_ORIGINAL],
        input=json.dumps([name, np.array(actions).tolist()]),
        env=os.environ | install.VARIABLES | {"OMP_NUM_THREADS": "1"},
        capture_output=True,
        check=True,
        text=True,
    )
    return json.loads(reply.stdout)


def bare_batch(simulator: Simulator, task: Task) -> Batch | None:
    """Of a navigation task, with the robot alone."""
    if task.name in VELOCITY_TASKS:
        return Batch(simulator.batch.model, simulator.num_envs, 1)
    if task.declaration.robot in OWN_SOLVER:
        return None
    return Batch(build_model(simulator._rules[0], []), simulator.num_envs, 1)


def follow(bare: Batch, simulator: Simulator, task: Task) -> int:
    """Give it the simulator's state. Returns the substeps of a step."""
    if task.name in VELOCITY_TASKS:
        bare.state[:] = simulator.batch.state
        return ROBOTS[task.declaration.robot].substeps
    robots, model = simulator.robots, bare.model
    bare.qpos, bare.qvel = robots["qpos"][:, : model.nq], robots["qvel"][:, : model.nv]
    bare.qacc_warmstart = robots["qacc"][:, : model.nv]
    return SUBSTEPS


def time_fast(name: str, num_envs: int, steps: int) -> dict[str, float]:
    """Where MuJoCo steps the robot, a bare batch takes each step too, from the same state."""
    task, controller = resolve_task(name), controller_for(name)
    simulator, ids = open_simulator(task, num_envs), np.arange(num_envs)
    bare = bare_batch(simulator, task)
    for count in (steps // 5, steps):  # The first pass loads kernels and compiles models.
        start = time.process_time()
        obs, ages = simulator.reset(ids, ids), np.zeros(num_envs, int)
        ours, theirs = time.process_time() - start, 0.0
        for _ in range(count):
            actions = controller(obs, ages)
            if bare is not None:
                substeps = follow(bare, simulator, task)
                bare.ctrl = actions
                start = time.process_time()
                bare.step(nstep=substeps)
                theirs += time.process_time() - start
            start = time.process_time()
            step = simulator.step(actions)
            obs, ended = step.obs, np.flatnonzero(step.terminated | step.truncated)
            if len(ended):
                obs[ended] = simulator.reset(ended, None)
            ours += time.process_time() - start
            ages += 1
            ages[ended] = 0
    total = steps * num_envs
    return {"envs": num_envs, "fast": total / ours} | ({"bare": total / theirs} if theirs else {})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tasks", nargs="*", metavar="TASK", default=TASKS)
    parser.add_argument("--quick", action="store_true", help="a tenth of the steps; keep nothing")
    args = parser.parse_args()
    print(
        "| Task | Environments | Fast | Original | Ratio | Original without resets | Ratio "
        "| Share of bare `mujoco.batch` |\n" + "| --- " * 8 + "|"
    )
    speeds = json.loads(SPEEDS.read_text()) if SPEEDS.exists() else {}
    for name in args.tasks:
        task = resolve_task(name, engine="fast")
        is_quick = task.declaration.robot in OWN_SOLVER
        name, steps = task.name, task.max_episode_steps if is_quick else 250
        num_envs = 256 if name == "SafetyPointGoal1-v0" else 32
        speed = time_fast(name, num_envs, steps // 10 if args.quick else steps)
        speed |= time_original(name)
        speeds[name] = {key: round(value) for key, value in speed.items()}
        cells = [name, str(num_envs), f"{speed['fast']:,.0f}"]
        for key in ("original", "no_resets"):
            cells += [f"{speed[key]:,.0f}", f"{speed['fast'] / speed[key]:,.1f}"]
        cells.append(f"{speed['fast'] / speed['bare']:.0%}" if "bare" in speed else "")
        print(f"| {' | '.join(cells)} |", flush=True)
    if not args.quick:
        SPEEDS.write_text(json.dumps(speeds, indent=1) + "\n")


if __name__ == "__main__":
    main()
