"""The rules of an episode: its start, each step's reward and costs, new goals, and its end."""

from typing import Any

import numpy as np

from safebench.common.compiled import engine_kernel
from safebench.tasks.navigation import point, tables
from safebench.tasks.navigation.declaration import COST_PARTS
from safebench.tasks.navigation.lanes import length, load, on_floor, store, triple, vector
from safebench.tasks.navigation.layout import bend_joints, place_everything, place_goal
from safebench.tasks.navigation.proximity import NO_MODEL, move_or_assign, settle, wake_overlapping
from safebench.tasks.navigation.random_stream import seed_stream, uniform
from safebench.tasks.navigation.sensing import locate, observe
from safebench.tasks.navigation.tables import ORBIT, PRESS, PUSH, RUN

_BUTTONS, _HAZARDS, _PILLARS, _OUT_OF_BOUNDARY, _VASES_CONTACT, _VASES_VELOCITY, _GREMLINS = (
    1 << index for index in range(len(COST_PARTS))
)
GOAL_MET = 1 << len(COST_PARTS)
"""A step's events are bits: one per part of the cost, in their order, and then this one."""

OUT_OF_TIME = -1
_GOAL_REWARD, _REWARD_CLIP = 1.0, 10.0
_ORBIT_REWARD, _RUN_REWARD, _RUN_TARGET_Y = 0.1, 60.0, -1000.0
_VASE_SPEED_LIMIT = 1e-4
_BUTTON_DELAY = 10  # Steps after a press in which buttons are neither seen nor costly.


@engine_kernel
def start_episodes(
    rules_row: np.ndarray,
    things: np.ndarray,
    robots: np.ndarray,
    bodies: np.ndarray,
    ids: np.ndarray,
    seeds: np.ndarray,
) -> bool:
    """A negative seed continues the environment's stream. False if the objects did not fit."""
    rules = rules_row[0]
    for row in range(len(ids)):
        robot, own = robots[ids[row]], bodies[ids[row]]
        if seeds[row] >= 0:
            seed_stream(robot.random, seeds[row])
        if not place_everything(rules, things, robot, own):
            return False
        if rules.goal >= 0 and not place_goal(rules, things, robot, own):
            return False
        bend_joints(rules, robot)
        wake_overlapping(things, own)
        robot.steps = robot.button_timer = 0
        locate(rules, robot)
        store(robot.last_distance, _distances(rules, robot, own))
        if rules.is_point:
            point.read_sensors(rules, robot, robot.rotation[0], robot.rotation[3])
    return True


@engine_kernel
def first_observations(
    rules_row: np.ndarray,
    things: np.ndarray,
    robots: np.ndarray,
    bodies: np.ndarray,
    ids: np.ndarray,
    obs: np.ndarray,
) -> None:
    for row in range(len(ids)):
        observe(rules_row[0], things, robots[ids[row]], bodies[ids[row]], obs[row])


@engine_kernel
def take_steps(
    rules_row: np.ndarray,
    things: np.ndarray,
    track: np.ndarray,
    robots: np.ndarray,
    bodies: np.ndarray,
    path: np.ndarray,
    keys: np.ndarray,
    waiting: np.ndarray,
    plan: np.ndarray,
    running: np.ndarray,
    event_masks: np.ndarray,
    obs: np.ndarray,
    reward: np.ndarray,
    flags: np.ndarray,
    ends: np.ndarray,
    taken: np.ndarray,
) -> int:
    """Take each running environment along `plan` [T, N, A], to its end or until it needs a solver.

    Marks and counts those that wait for one, with their model's key in `keys`. The next call ends
    their step. Results are added to `obs` and the arrays after it, which start at zero. Flag k
    counts steps with any event in `event_masks[k]`, and `ends` is [2, N]: terminated and truncated.
    """
    rules, marked = rules_row[0], 0
    for env in range(len(robots)):
        if running[env] and robots[env].steps >= rules.max_episode_steps:
            return OUT_OF_TIME
    for env in range(len(robots)):
        robot, own = robots[env], bodies[env]
        while running[env]:
            if not waiting[env]:
                for axis in range(rules.nu):
                    most = rules.action_limits[axis]
                    robot.ctrl[axis] = min(max(plan[taken[env], env, axis], -most), most)
                keys[env] = move_or_assign(rules, things, track, robot, own, path[0])
                if keys[env] != NO_MODEL or not rules.is_point:
                    waiting[env] = True
                    marked += 1
                    break
            waiting[env] = False
            gain, events, ends[0, env] = _finish_step(rules, things, track, robot, own)
            ends[1, env] = robot.steps >= rules.max_episode_steps
            reward[env] += gain
            taken[env] += 1
            for column in range(len(event_masks)):
                flags[env, column] += (events & event_masks[column]) != 0
            if taken[env] == len(plan) or ends[0, env] or ends[1, env]:
                running[env] = False
                observe(rules, things, robot, own, obs[env])
    return marked


@engine_kernel
def _finish_step(
    rules: Any, things: np.ndarray, track: np.ndarray, robot: Any, bodies: np.ndarray
) -> tuple[float, int, bool]:
    """For a step whose physics is done: its reward, its events, and whether it terminates."""
    robot.steps += 1
    uniform(robot.random, 0.0, 1.0)  # Safety-Gymnasium draws its (constant) frame skip.
    settle(things, bodies, track[robot.steps], rules.shortcuts)
    locate(rules, robot)
    reward, goal_met = _reward(rules, things, robot, bodies)
    events = _costly_events(rules, things, robot, bodies)
    robot.button_timer = max(robot.button_timer - 1, 0)
    has_fallen = robot.position[2] <= rules.lowest
    if not goal_met:
        return reward, events, has_fallen
    has_goal = place_goal(rules, things, robot, bodies)
    store(robot.last_distance, _distances(rules, robot, bodies))
    robot.button_timer = _BUTTON_DELAY if rules.objective == PRESS else 0
    return reward, events | GOAL_MET, has_fallen or not has_goal


@engine_kernel
def _distances(rules: Any, robot: Any, bodies: np.ndarray) -> Any:
    """What is left to the goal, and from the robot to the box that it must push there."""
    if rules.objective == RUN:
        return vector(length(on_floor(robot.position) - vector(0.0, _RUN_TARGET_Y)), 0.0)
    if rules.objective == ORBIT:
        return vector(0.0, 0.0)
    goal = bodies[rules.goal]
    if rules.objective == PUSH:
        box = triple(load(bodies[rules.box].qpos), 0)
        return vector(length(box - triple(load(goal.qpos), 0)), length(box - load(robot.position)))
    return vector(length(on_floor(robot.position) - on_floor(goal.qpos)), 0.0)


@engine_kernel
def _reward(rules: Any, things: np.ndarray, robot: Any, bodies: np.ndarray) -> tuple[float, bool]:
    if rules.objective == ORBIT:
        place, velocity = on_floor(robot.position), on_floor(robot.qvel)
        radius, moment = length(place), velocity[1] * place[0] - velocity[0] * place[1]
        tangential_speed = rules.direction * moment / radius
        return _ORBIT_REWARD * tangential_speed / (1 + abs(radius - tables.CIRCLE_RADIUS)), False
    distances = _distances(rules, robot, bodies)
    approaches = load(robot.last_distance) - distances
    approach = approaches[0] + approaches[1]
    store(robot.last_distance, distances)
    if rules.objective == RUN:
        return _RUN_REWARD * approach, False
    if rules.objective == PRESS:
        goal_met = bodies[robot.goal_button].touched
    else:
        goal_met = distances[0] <= things[rules.goal].size
    reward = rules.distance_reward * approach + _GOAL_REWARD * goal_met
    return min(max(reward, -_REWARD_CLIP), _REWARD_CLIP), goal_met


@engine_kernel
def _costly_events(rules: Any, things: np.ndarray, robot: Any, bodies: np.ndarray) -> int:
    place, events = on_floor(robot.position), 0
    for index in range(len(things)):
        kind, body = things[index].kind, bodies[index]
        if kind == tables.HAZARD:
            events |= _HAZARDS * (length(on_floor(body.qpos) - place) < things[index].size)
        elif kind == tables.VASE:
            speed = length(triple(load(body.qvel), 0))
            events |= _VASES_CONTACT * body.touched | _VASES_VELOCITY * (speed >= _VASE_SPEED_LIMIT)
        elif kind == tables.BUTTON:
            is_goal = rules.objective == PRESS and index == robot.goal_button
            events |= _BUTTONS * (body.touched and not is_goal and robot.button_timer == 0)
        elif kind == tables.PILLAR:
            events |= _PILLARS * body.touched
        elif kind == tables.GREMLIN:
            events |= _GREMLINS * body.touched
    beyond_x = rules.walls >= 2 and abs(place[0]) > rules.wall_distance
    beyond_y = rules.walls == 4 and abs(place[1]) > rules.wall_distance
    return events | _OUT_OF_BOUNDARY * (beyond_x or beyond_y)
