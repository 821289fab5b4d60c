"""A run of no steps, whose policy is the user's controller. No torch needed."""

import os
import platform
from collections.abc import Callable, Mapping
from contextlib import closing
from itertools import product
from pathlib import Path
from typing import Any, get_args

from pydantic import Field

from safebench import user_code
from safebench.algorithms.actor import PolicyShape, describe_actions
from safebench.algorithms.settings import Settings
from safebench.data.episodes import Episodes
from safebench.errors import UsageError
from safebench.evaluation.controller import Controller, ControllerActor
from safebench.evaluation.evaluator import Evaluator
from safebench.evaluation.policy_file import pack_policy
from safebench.evaluation.provenance import describe_stretch
from safebench.parsing import Declared, Int, Items, Seed
from safebench.planning.cost_limit import CostLimit, read_cost_limit
from safebench.planning.episode_counts import episode_counts
from safebench.planning.plan import Plan, finished_result, task_of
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
from safebench.tasks.catalog import resolve_task
from safebench.tasks.custom.findings import notes_before_running
from safebench.tasks.engines import require_engine
from safebench.training.log_rows import episode_rows

_USUAL_STEPS = 1_000_000
"""A controller is scored on as many episodes as a run of this budget is."""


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
    cost_limit: CostLimit = 25,
    risk: str = MEAN,
    seed: int | str = 0,
    episodes: int | str | None = None,
    settings: Mapping[str, Any] | None = None,
    task_args: Mapping[str, Any] | None = None,
    engine: str | None = None,
) -> Result:
    """Play a controller on the report episodes of that seed, and write a run folder."""
    given = dict(settings or {}) | ({} if episodes is None else {"report_episodes": episodes})
    protocol = _Protocol.from_user(given, "setting of a controller")
    names, limits = read_cost_limit(cost_limit)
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
    usual = episode_counts(Settings(), {}, resolved, criterion, _USUAL_STEPS)["report_episodes"]
    config = RunConfig(
        algorithm=user_code.portable_name(name),
        task=resolved.name,
        task_args=resolved.args,
        engine=resolved.engine,
        constraints=list(resolved.constraints),
        cost_limit=limits,
        risk=criterion.risk,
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
    return finished_result(plan, folder) or _run(plan, folder, criterion)


def _run(plan: Plan, folder: RunFolder, criterion: Criterion) -> Result:
    """The folder is made last, so a controller that fails can be edited and scored again."""
    config, task, file = plan.config, task_of(plan, evaluation=True), plan.sources.get("algorithm")
    require_engine(task)
    controller, notes = Controller(config.algorithm, file), notes_before_running([task], 0)
    count = config.settings["report_episodes"]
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
        played = evaluator.run(actor, "greedy")
        stretch = describe_stretch(0, "cpu", platform.machine(), 1, evaluator.simulator.versions())
    place = file and Path(os.path.relpath(file, folder.path.resolve())).as_posix()
    packed = pack_policy(shape, {}, observations, 0) | {"controller": {"file": place}}
    folder.prepare(config, plan.sources, given=plan.given)
    with RunWriter(folder) as writer:
        writer.update(notes=notes, stretches=[stretch])
        return _finish(writer, packed, evaluator, played, criterion)


def _finish(
    writer: RunWriter,
    packed: dict[str, Any],
    evaluator: Evaluator,
    played: Episodes,
    criterion: Criterion,
) -> Result:
    """Every view of a report finds its score: best and last, greedy and sampled are all one."""
    writer.rewind()
    writer.log(progress=[{"epoch": 0, "env_steps": 0}])
    first, scores = evaluator.score(played, criterion, (0, 0), "best", "greedy", 0), []
    for policy, actions in product(get_args(PolicyName), get_args(ActionMode)):
        writer.save_policy(policy, packed)
        writer.log(episodes=episode_rows(played, evaluator.task, "report", 0, policy, actions))
        scores.append(first.model_copy(update={"policy": policy, "actions": actions}))
    headline = Headline.of(first, 0, criterion)
    writer.finish(result := Result(**dict(headline), scores=scores, training=TrainingTotals()))
    return result
