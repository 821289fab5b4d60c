"""A run of no steps, whose policy is the user's controller. No torch needed."""

import os
import platform
from collections.abc import Callable, Mapping
from contextlib import closing
from itertools import product
from pathlib import Path
from typing import Any, get_args

from pydantic import Field

from safebench import own_files, user_code
from safebench.algorithms.actor import PolicyShape, describe_actions
from safebench.algorithms.settings import Settings
from safebench.data.episodes import Episodes
from safebench.errors import UsageError
from safebench.evaluation.controller import Controller, ControllerActor
from safebench.evaluation.evaluator import Evaluator
from safebench.evaluation.policy_file import pack_policy
from safebench.evaluation.provenance import describe_stretch
from safebench.evaluation.same_task import reusable_result
from safebench.evaluation.settling import Judge
from safebench.parsing import Declared, Int, Items, Seed
from safebench.planning.cost_limit import (
    USUAL_LIMIT,
    CostLimit,
    read_cost_limit,
    read_max_cost,
    require_limit,
)
from safebench.planning.episode_counts import (
    USUAL_STEPS,
    cost_range,
    episode_counts,
    settling_steps,
)
from safebench.planning.plan import Plan, task_of
from safebench.risk import MEAN, Criterion, read_risk
from safebench.runs.folder import RunFolder
from safebench.runs.records import (
    ActionMode,
    Headline,
    PolicyName,
    Result,
    RunConfig,
    TrainingTotals,
)
from safebench.runs.writer import RunWriter
from safebench.tasks.catalog import Task, resolve_task
from safebench.tasks.custom.findings import notes_before_running
from safebench.tasks.custom.repeats import behaviour_of
from safebench.tasks.engines import require_engine
from safebench.training.log_rows import episode_rows


class _Protocol(Declared):
    report_episodes: Int | None = Field(None, ge=1, le=100_000)
    record_info: Items[str] = ()
    eval_task_args: dict[str, Any] = Field(default_factory=dict)


class _Seed(Declared):
    seed: Seed


def score(
    *,
    controller: str | Callable[..., Any],
    task: str | Callable[..., Any],
    out: str | os.PathLike[str],
    cost_limit: CostLimit | None = None,
    risk: str = MEAN,
    max_cost: CostLimit | None = None,
    seed: int | str = 0,
    episodes: int | str | None = None,
    settings: Mapping[str, Any] | None = None,
    task_args: Mapping[str, Any] | None = None,
    engine: str | None = None,
) -> Result:
    """Play a controller on the report episodes of that seed, and write a run folder."""
    given = dict(settings or {}) | ({} if episodes is None else {"report_episodes": episodes})
    protocol = _Protocol.from_user(given, "setting of a controller")
    names, limits = read_cost_limit(USUAL_LIMIT if cost_limit is None else cost_limit)
    criterion, name = (
        Criterion(read_risk(risk), limits),
        user_code.name_of("controller", controller),
    )
    if user_code.split_reference(name) is None:
        raise UsageError(f"a controller is given as file.py:NAME or module:NAME, got {name!r}.")
    file, keys = user_code.file_of(name), protocol.record_info
    resolved = resolve_task(
        task, task_args, engine=engine, constraints=names or len(limits), info_keys=keys
    )
    if cost_limit is None:
        require_limit(resolved.name, resolved.engine)
    usual = episode_counts(Settings(), {}, resolved, criterion, USUAL_STEPS)["report_episodes"]
    config = RunConfig(
        algorithm=user_code.portable_name(name),
        task=resolved.name,
        task_args=resolved.args,
        engine=resolved.engine,
        constraints=list(resolved.constraints),
        cost_limit=limits,
        risk=criterion.risk,
        max_cost=read_max_cost(max_cost, criterion, resolved.constraints),
        steps=0,
        seed=_Seed.from_user({"seed": seed}, "argument").seed,
        settings=protocol.model_dump(mode="json")
        | {"report_episodes": protocol.report_episodes or usual},
        revisions={"algorithm": user_code.revision_of(name, file), "task": resolved.revision},
    )
    files = {"algorithm": file, "task": resolved.file}
    plan = Plan(config, {role: path for role, path in files.items() if path}, tuple(sorted(given)))
    folder = RunFolder(out)
    folder.require_unused()
    own_files.trust(config.code_key())  # The user has named it.
    return reusable_result(plan, folder) or _run(plan, folder, criterion)


def _run(plan: Plan, folder: RunFolder, criterion: Criterion) -> Result:
    """The folder is made last, so a controller that fails can be edited and scored again."""
    config, task, file = plan.config, task_of(plan, evaluation=True), plan.sources.get("algorithm")
    require_engine(task)
    controller, notes = Controller(config.algorithm, file), notes_before_running([task], 0)
    count, behaviour = config.settings["report_episodes"], behaviour_of([task_of(plan), task])
    with closing(Evaluator(task, config.seed, "report", count)) as evaluator:
        simulator = evaluator.simulator
        actions, observations = (
            describe_actions(simulator.action_space),
            simulator.raw_observation_space,
        )
        shape = PolicyShape(
            kind="categorical" if "n" in actions else "deterministic",
            observation_size=simulator.observation_space.shape[0],
            action_space=actions,
            hidden=(),
            activation="",
            normalize_obs=False,
        )
        actor = ControllerActor(shape, observations, len(task.constraints), lambda: controller)
        judge = Judge(criterion, cost_range(task, criterion, config.max_cost))
        steps = 0 if "report_episodes" in plan.given else settling_steps(task, USUAL_STEPS)
        none = Episodes.zeros(0, len(task.constraints), len(task.info_keys))
        played = judge.settle(none, evaluator.onward(actor, "greedy", 0), count, steps)
        stretch = describe_stretch(0, "cpu", platform.machine(), 1, evaluator.simulator.versions())
    place = file and Path(os.path.relpath(file, folder.path.resolve())).as_posix()
    packed = pack_policy(shape, {}, observations, 0) | {"controller": {"file": place}}
    folder.prepare(config, plan.sources, given=plan.given)
    with RunWriter(folder) as writer:
        writer.update(notes=notes, stretches=[stretch], behaviour=behaviour)
        return _finish(writer, packed, task, played, judge)


def _finish(
    writer: RunWriter,
    packed: dict[str, Any],
    task: Task,
    played: Episodes,
    judge: Judge,
) -> Result:
    """Every view of a report finds its score: best and last, greedy and sampled are all one."""
    writer.rewind()
    writer.log(progress=[{"epoch": 0, "env_steps": 0}])
    about = {"engine": task.engine, "policy": "best", "actions": "greedy", "policy_env_steps": 0}
    first, scores = judge.score(played, task.info_keys, **about), []
    for policy, actions in product(get_args(PolicyName), get_args(ActionMode)):
        writer.save_policy(policy, packed)
        writer.log(episodes=episode_rows(played, task, "report", 0, policy, actions))
        scores.append(first.model_copy(update={"policy": policy, "actions": actions}))
    headline = Headline.of(first, 0, judge.criterion)
    writer.finish(result := Result(**dict(headline), scores=scores, training=TrainingTotals()))
    return result
