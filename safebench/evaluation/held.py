"""The episodes that a run's folder holds, and whether its task is still the one behind them.

Each counts towards its policy's verdict. A hash of source files cannot see an edited data file,
package or notebook cell. So a user's task is also known by its behaviour: a short trial with random
actions, and a few stored episodes replayed.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress

import numpy as np
from numpy.typing import ArrayLike

from safebench.common.errors import UsageError
from safebench.data import seeds
from safebench.data.episodes import Episodes
from safebench.evaluation.evaluator import Evaluator, unpack_policy
from safebench.planning.plan import Plan, finished_result, require_same_code, task_of
from safebench.planning.stored import require_trusted
from safebench.policy.files import read_policy
from safebench.runs.files import DamagedFile
from safebench.runs.folder import RunFolder
from safebench.runs.migration import certificate_episodes
from safebench.runs.provenance import package_versions
from safebench.runs.records import RunConfig, RunRecord, constraint_columns
from safebench.runs.results import Evaluation, Result, Score
from safebench.runs.trees import load_tree
from safebench.tasks.catalog import Task
from safebench.tasks.custom.findings import examine, require_no_fault
from safebench.tasks.custom.repeats import behaviour_of

_FIRST, _COSTLIEST, _IF_UNREPEATABLE = 3, 2, 64
_TOLERANCE, _FALSE_ALARM = 1e-4, 1e-4
_ADVICE = "Restore what changed, such as a data file, a module or a cell, or use another folder."


def held_episodes(
    folder: RunFolder, config: RunConfig, result: Result, own: Score, engine: str
) -> tuple[Episodes, int]:
    """Those of the policy and actions behind `own`, and how far they go along the report list."""
    parts = [
        _evaluated(each, config)
        for each in folder.evaluations()
        if each.score.engine == engine and result.is_same_play(each.score, own)
    ]
    if engine == config.engine:
        parts.insert(0, _reported(folder, config, own))
        is_certified_play = result.is_same_play(result.scores[0], own)
        if is_certified_play and (kept := certificate_episodes(folder.path, load_tree)):
            chosen = seeds.episode_seeds(config.seed, "certify", 0, len(kept["rewards"]))
            parts.append(_episodes(config, chosen, kept["rewards"], kept["costs"]))
    found = Episodes.join([_episodes(config, []), *parts])
    found = found[np.sort(np.unique(found.seed, return_index=True)[1])]
    listed = seeds.episode_seeds(config.seed, "report", 0, len(found) + 1)
    reached = int(np.isin(listed, found.seed).argmin())
    # Any that lie beyond a gap will be played again.
    is_kept = np.isin(found.seed, listed[:reached]) | ~seeds.is_of(found.seed, "report")
    return found[is_kept], reached


def _episodes(
    config: RunConfig,
    seed: Sequence[int] | np.ndarray,
    reward: ArrayLike = 0,
    cost: ArrayLike = 0,
    length: ArrayLike = 0,
    info: ArrayLike = np.nan,
) -> Episodes:
    found = Episodes.zeros(len(seed), len(config.constraints), len(config.info_keys))
    found.seed[:], found.reward[:], found.cost[:] = seed, reward, cost
    found.length[:], found.info[:] = length, info
    return found


def _reported(folder: RunFolder, config: RunConfig, own: Score) -> Episodes:
    log, keys = folder.episode_log, config.info_keys
    table = log.columns(phase="report", policy=own.policy, actions=own.actions)
    if not table.get("seed"):
        return _episodes(config, [])
    seed, reward, length = log.numbers(table, ["seed", "reward", "length"]).T
    cost = log.numbers(table, constraint_columns("cost", config.constraints))
    if not np.isfinite([seed, reward, length, cost.sum(axis=1)]).all():
        raise log.damaged("a reported episode has a value missing")
    info = log.numbers(table, [f"info.{key}" for key in keys])
    return _episodes(config, seed, reward, cost, length, info)


def _evaluated(stored: Evaluation, config: RunConfig) -> Episodes:
    means = [stored.score.info.get(key) for key in config.info_keys]
    try:
        info = np.array(stored.infos or means, float)
        return _episodes(config, stored.seeds, stored.rewards, stored.costs, stored.lengths, info)
    except ValueError:
        raise DamagedFile(f"the lists in evaluations/{stored.name} differ in size.") from None


def stored_task(folder: RunFolder, plan: Plan, engine: str | None = None) -> Task:
    """The task on which a folder's policies are scored, once it is known to be unchanged."""
    require_trusted(plan, "task")
    require_same_code(plan, task := task_of(plan, evaluation=True, engine=engine))
    require_no_fault(task, examine(task))
    require_unchanged(plan, [folder])
    return task


def reusable_result(plan: Plan, folder: RunFolder) -> Result | None:
    """The result, if the folder holds this run finished and its task has not changed since."""
    if result := finished_result(plan, folder):
        require_unchanged(plan, [folder])
    return result


def require_unchanged_tasks(plans: Iterable[Plan], folders: Iterable[RunFolder]) -> None:
    """Of all the runs among `folders` that name the task of one of these plans."""
    own = {
        plan.config.task_key(): plan
        for plan in plans
        if plan.config.engine == "custom" or plan.config.filter
    }
    alike = defaultdict(list)
    for folder in folders if own else ():
        with suppress(UsageError):
            alike[folder.record().config.task_key()].append(folder)
    for key in own.keys() & alike.keys():
        require_unchanged(own[key], alike[key])


def require_unchanged(plan: Plan, folders: Sequence[RunFolder]) -> None:
    """The folders hold runs of the plan's task. One finished run's episodes speak for all."""
    is_own, records = plan.config.engine == "custom", [folder.record() for folder in folders]
    if is_own and any(record.behaviour for record in records):
        now = behaviour_of([task_of(plan), task_of(plan, evaluation=True)])
        for folder, record in zip(folders, records, strict=True):
            require_same_behaviour(folder, record, now)
    for folder, record in zip(folders, records, strict=True):
        is_controller = not record.config.steps
        has_code = is_own or is_controller or record.config.filter
        if has_code and folder.is_finished() and not folder.is_archived():
            return _replay(task_of(plan, evaluation=True), folder, record)


def require_same_behaviour(folder: RunFolder, record: RunRecord, now: str | None) -> None:
    if record.behaviour and now and record.behaviour != now:
        raise UsageError(
            f"{_with_filter(record.config)} no longer behaves as it did when {folder.path} was "
            f"made, so it is another task. {_ADVICE}"
        )


def _replay(task: Task, folder: RunFolder, record: RunRecord) -> None:
    result, config = folder.result(), record.config
    assert result is not None
    held, _ = held_episodes(folder, config, result, result.scores[0], config.engine)
    if not len(held):
        return
    costliest = np.argsort(-held.cost.sum(axis=1), kind="stable")[:_COSTLIEST]
    few = held[np.union1d(np.arange(min(_FIRST, len(held))), costliest)]
    actor = unpack_policy(read_policy(folder.path))
    with closing(Evaluator(task, config.seed, "report", len(few))) as evaluator:
        again = evaluator.play(actor, few.seed)
        if _are_equal(again, few):
            return
        # Other software may round otherwise, and noise may ignore the seed.
        versions = record.stretches[-1].versions if record.stretches else {}
        is_same_stack = package_versions().items() <= versions.items()
        is_repeatable = bool(record.behaviour) or task.engine != "custom"
        is_repeatable = is_repeatable and _are_equal(evaluator.play(actor, few.seed), again)
        many = held.seed[:_IF_UNREPEATABLE]
        if not (is_same_stack and is_repeatable) and _are_alike(evaluator.play(actor, many), held):
            return
    what = _with_filter(config) + f" or {config.algorithm}" * (not config.steps)
    raise UsageError(
        f"episodes that {folder.path} holds now go otherwise: they cost "
        f"{few.cost.sum(axis=1).mean():.4g} and earned {few.reward.mean():.4g}, and now "
        f"{again.cost.sum(axis=1).mean():.4g} and {again.reward.mean():.4g}. So {what} has "
        f"changed. {_ADVICE}"
    )


def _with_filter(config: RunConfig) -> str:
    return config.task + f" with the filter {config.filter}" * bool(config.filter)


def _totals(episodes: Episodes) -> np.ndarray:
    return np.column_stack([episodes.reward, episodes.cost])


def _are_equal(first: Episodes, second: Episodes) -> bool:
    return np.allclose(_totals(first), _totals(second), rtol=_TOLERANCE, atol=1e-9)


def _are_alike(first: Episodes, second: Episodes) -> bool:
    """Whether they may come from one distribution, as far as so few episodes can tell."""
    from scipy.stats import mannwhitneyu  # Deferred: it is slow to load, and seldom needed.

    # In four digits, so that rounding cannot part the costs of a task that has few values.
    ours, theirs = (np.char.mod("%.3e", _totals(each)).astype(float) for each in (first, second))
    return not (mannwhitneyu(ours, theirs).pvalue < _FALSE_ALARM).any()
