"""A dataset from the policies of finished runs. No torch needed."""

import tempfile
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Literal

from safebench.common.errors import UsageError
from safebench.data.dataset import Dataset
from safebench.data.other_layouts import MOST_VALUES
from safebench.data.recorder import Recorder
from safebench.evaluation.evaluator import Evaluator, unpack_policy
from safebench.evaluation.held import stored_task
from safebench.planning.plan import Plan, stored_plan, task_of
from safebench.policy.files import read_policy
from safebench.runs.folder import RunFolder
from safebench.runs.results import ActionMode

Policies = Literal["best", "last", "snapshots"]
_SAME_FOR_ALL = ("task", "task_args", "engine", "constraints", "masked", "filter")


def collect_dataset(
    runs: Sequence[RunFolder], policies: Policies, actions: ActionMode, episodes: int, seed: int
) -> Dataset:
    """`episodes` of each policy. Their seeds are training seeds, so no evaluation uses them."""
    plan, result = _common_plan(runs), runs[0].result()
    actors = [unpack_policy(read_policy(file)) for run in runs for file in _files(run, policies)]
    per_step = 2 * actors[0].shape.observation_size + actors[0].shape.action_size
    length = (result and result.scores[0].length) or 1
    if len(actors) * episodes * length * per_step > MOST_VALUES:
        raise UsageError(
            f"{episodes:,} episodes of {len(actors)} policies could pass a dataset's limit of "
            f"{MOST_VALUES:,} values. Ask for fewer."
        )
    stored_task(runs[0], plan)
    task = task_of(plan)
    parts = []
    with tempfile.TemporaryDirectory(prefix="safebench-") as scratch:
        for number, actor in enumerate(actors):
            with closing(Evaluator(task, seed * len(actors) + number, "train", episodes)) as player:
                recorder = Recorder(
                    Path(scratch, "steps"), task, player.simulator, actor.shape.origin
                )
                player.run(actor, actions, recorder.watch)
            parts.append(recorder.dataset())
    return Dataset.join([part for part in parts if part])


def _common_plan(runs: Sequence[RunFolder]) -> Plan:
    plans = [stored_plan(run) for run in runs]
    for run, plan in zip(runs, plans, strict=True):
        if not run.is_finished():
            raise UsageError(f"{run.path} has not finished training; resume it first.")
        for name in _SAME_FOR_ALL:
            if (theirs := getattr(plan.config, name)) != (ours := getattr(plans[0].config, name)):
                raise UsageError(
                    f"a dataset is of one task, but {name} is {ours!r} in {runs[0].path} and "
                    f"{theirs!r} in {run.path}."
                )
        for role in ("task", "filter"):
            if plan.config.revisions.get(role) != plans[0].config.revisions.get(role):
                raise UsageError(
                    f"the {role}'s code differs between {runs[0].path} and {run.path}."
                )
    return plans[0]


def _files(run: RunFolder, policies: Policies) -> list[Path]:
    if policies != "snapshots":
        return [run.policy_file(policies)]
    if not (files := sorted(run.path.glob("snapshots/*.safetensors"))):
        raise UsageError(f"{run.path} has no snapshots: train it with --snapshot-every.")
    return files
