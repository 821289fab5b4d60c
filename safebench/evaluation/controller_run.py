"""A run of no steps, whose policy is the user's controller. No torch needed."""

import os
import platform
from collections.abc import Callable
from contextlib import closing
from itertools import product
from pathlib import Path
from typing import Any, Unpack, get_args

from pydantic import Field

from safebench.algorithms.settings import Settings
from safebench.common import own_files, user_code
from safebench.common.errors import UsageError, unknown_name
from safebench.common.parsing import Declared, Int, Items
from safebench.evaluation.controller import Controller, ControllerActor
from safebench.evaluation.evaluator import Evaluator, episode_rows
from safebench.evaluation.filter_effect import filter_effect
from safebench.evaluation.held import reusable_result
from safebench.evaluation.settling import Judge
from safebench.planning.episode_counts import (
    USUAL_STEPS,
    cost_range,
    episode_counts,
    settling_steps,
)
from safebench.planning.options import PathLike, ProblemArguments
from safebench.planning.plan import Plan, plan_problem, revisions_of, sources_of, task_of
from safebench.policy.acting import PolicyShape, describe_actions
from safebench.policy.files import pack_policy
from safebench.runs.folder import RunFolder
from safebench.runs.provenance import describe_session
from safebench.runs.results import ActionMode, Headline, PolicyName, Result, TrainingTotals
from safebench.runs.writer import RunWriter
from safebench.tasks.custom.findings import notes_before_running
from safebench.tasks.custom.repeats import behaviour_of
from safebench.tasks.engines import require_engine


class _Protocol(Declared):
    report_episodes: Int | None = Field(None, ge=1, le=100_000)
    record_info: Items[str] = ()
    eval_task_args: dict[str, Any] = Field(default_factory=dict)


def score(
    *,
    controller: str | Callable[..., Any],
    out: PathLike,
    episodes: int | str | None = None,
    **arguments: Unpack[ProblemArguments],
) -> Result:
    """Play a controller on the report episodes of that seed, and write a run folder."""
    for key in arguments.keys() - ProblemArguments.__annotations__.keys():
        raise unknown_name("argument", key, ProblemArguments.__annotations__)
    given = dict(arguments.get("settings") or {})
    given |= {} if episodes is None else {"report_episodes": episodes}
    protocol = _Protocol.from_user(given, "setting of a controller")
    if user_code.split_reference(name := user_code.name_of("controller", controller)) is None:
        raise UsageError(f"a controller is given as file.py:NAME or module:NAME, got {name!r}.")
    file = user_code.file_of(name)
    resolved, config = plan_problem(arguments, protocol.record_info)
    usual = episode_counts(Settings(), {}, resolved, config.criterion, USUAL_STEPS)
    count = {"report_episodes": protocol.report_episodes or usual["report_episodes"]}
    config = config.model_copy(
        update={
            "algorithm": user_code.portable_name(name),
            "settings": protocol.model_dump(mode="json") | count,
            "revisions": {"algorithm": user_code.revision_of(name, file), **revisions_of(resolved)},
        }
    )
    plan = Plan(config, sources_of(resolved, algorithm=file), tuple(sorted(given)))
    folder = RunFolder(out)
    folder.require_unused()
    own_files.trust(config.code_keys())  # The user has named it.
    return reusable_result(plan, folder) or _run(plan, folder)


def _run(plan: Plan, folder: RunFolder) -> Result:
    """The folder is made last, so a controller that fails can be edited and scored again."""
    config, task, file = plan.config, task_of(plan, evaluation=True), plan.sources.get("algorithm")
    require_engine(task)
    controller, notes = Controller(config.algorithm, file), notes_before_running([task], 0)
    count, behaviour = config.settings["report_episodes"], behaviour_of([task_of(plan), task])
    with closing(Evaluator(task, config.seed, "report", count)) as evaluator:
        simulator = evaluator.simulator
        actions = describe_actions(simulator.action_space)
        observations = simulator.raw_observation_space
        shape = PolicyShape(
            kind="categorical" if "n" in actions else "deterministic",
            observation_size=simulator.observation_space.shape[0],
            action_space=actions,
            hidden=(),
            activation="",
            normalize_obs=False,
            masked=task.masked,
        )
        actor = ControllerActor(shape, observations, len(task.constraints), lambda: controller)
        judge = Judge(config.criterion, cost_range(task, config.criterion, config.max_cost))
        steps = 0 if "report_episodes" in plan.given else settling_steps(task, USUAL_STEPS)
        play = evaluator.onward(actor, "greedy", 0)
        played = judge.settle(play(count), play, count, steps)
        effect = filter_effect(played, evaluator, actor, "greedy", config.criterion)
        session = describe_session(0, "cpu", platform.machine(), 1, evaluator.simulator.versions())
    place = file and Path(os.path.relpath(file, folder.path.resolve())).as_posix()
    packed = pack_policy(shape, {}, observations, 0) | {"controller": {"file": place}}
    about = {"engine": task.engine, "policy": "best", "actions": "greedy", "policy_env_steps": 0}
    first, scores = judge.score(played, task.info_keys, **about, filter=effect), []
    folder.prepare(config, plan.sources, given=plan.given)
    with RunWriter(folder) as writer:
        writer.update(notes=notes, stretches=[session], behaviour=behaviour)
        writer.rewind()
        writer.log(progress=[{"epoch": 0, "env_steps": 0}])
        # Every view of a report finds its score: best and last, greedy and sampled are all one.
        for policy, mode in product(get_args(PolicyName), get_args(ActionMode)):
            writer.save_policy(policy, packed)
            writer.log(episodes=episode_rows(played, task, "report", 0, policy, mode))
            scores.append(first.model_copy(update={"policy": policy, "actions": mode}))
        headline = Headline.of(first, 0, config.criterion)
        writer.finish(result := Result(**dict(headline), scores=scores, training=TrainingTotals()))
    return result
