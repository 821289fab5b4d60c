"""Builds all that one process needs to train a run: simulators, the algorithm, the folder.

All that can be refused comes before the folder, so bad input never touches it.
"""

from contextlib import ExitStack
from functools import partial

import torch

from safebench.algorithms.offline.dataset_buffer import load_buffer
from safebench.common.errors import UsageError, require_posix
from safebench.evaluation.evaluator import Evaluator
from safebench.evaluation.held import require_same_behaviour
from safebench.planning.options import RunOptions
from safebench.planning.plan import Plan, method_of, task_of
from safebench.planning.resources import require_memory
from safebench.runs.folder import RunFolder
from safebench.runs.writer import RunWriter
from safebench.tasks.catalog import Task
from safebench.tasks.custom.findings import notes_before_running
from safebench.tasks.custom.repeats import behaviour_of
from safebench.tasks.engines import open_simulator, require_engine
from safebench.tasks.simulator import Simulator
from safebench.training.building import build_algorithm, inherit, require_planned_code
from safebench.training.device import choose_device, set_up_runner, updates_option
from safebench.training.heartbeat import Heartbeat


class Session:
    """A trainer hands these things to the parts that use them. `resources` closes them all."""

    def __init__(self, plan: Plan, options: RunOptions, folder: RunFolder) -> None:
        config, method, task = plan.config, method_of(plan), task_of(plan)
        self.plan, self.options, self.method, self.task = plan, options, method, task
        require_engine(task)
        require_planned_code(plan, method, task)
        require_usable_options(plan, options)
        settings = method.settings.from_record(config.settings)
        device = choose_device(options.device)
        torch.set_num_threads(options.threads)
        unit = "updates" if config.dataset else "steps"
        self.heartbeat = Heartbeat(config.steps, options.progress_bar, unit)
        self.evaluation_task = task_of(plan, evaluation=True)
        notes = _environment_notes(plan, [task, self.evaluation_task], options, folder)
        behaviour = behaviour_of([task, self.evaluation_task])
        if folder.record_file.exists():
            require_same_behaviour(folder, folder.record(), behaviour)
        self.open_evaluator = partial(
            Evaluator,
            self.evaluation_task,
            config.seed,
            workers=options.workers,
            tick=self.heartbeat.tick,
        )
        with ExitStack() as resources:
            if options.ray is not None:
                from safebench.training.decoupled.on_ray import cluster_for

                resources.enter_context(cluster_for(plan.samplers, options.ray))
            width = 1 if plan.samplers else settings.num_envs  # Samplers have their own.
            self.simulator = resources.enter_context(open_simulator(task, width, options.workers))
            require_memory(config, self.simulator.observation_space.shape[0])
            self.selection = None
            if settings.select_episodes or settings.eval_task_args:
                evaluator = self.open_evaluator("select", settings.select_episodes or 1)
                resources.callback(evaluator.close)
                _require_same_spaces(self.simulator, evaluator.simulator)
                self.selection = evaluator if settings.select_episodes else None
            self.algorithm = build_algorithm(
                plan, method, task, self.simulator, device, self.heartbeat.tick
            )
            set_up_runner(self.algorithm, config, updates_option(options.updates, folder, device))
            if config.dataset:
                file, shape = plan.sources["dataset"], self.algorithm.policy.shape
                self.dataset = load_buffer(file, config, shape, self.simulator, device)
                self.algorithm.take_dataset(self.dataset)
            inherit(self.algorithm, plan)
            folder.prepare(config, plan.sources, given=plan.given)
            self.writer = self.heartbeat.writer = resources.enter_context(RunWriter(folder))
            resources.callback(self.heartbeat.close)
            if behaviour and not self.writer.record.behaviour:
                self.writer.update(behaviour=behaviour)
            for note in notes:
                self.writer.note(note)
            self.resources = resources.pop_all()


def _environment_notes(
    plan: Plan, tasks: list[Task], options: RunOptions, folder: RunFolder
) -> list[str]:
    """A run that has begun is never refused for its environment, and has its notes already."""
    if folder.last_session():
        return []
    continues = plan.config.parent is not None and plan.config.parent.takes == "state"
    return notes_before_running(tasks, options.workers, may_refuse=not continues)


def require_usable_options(plan: Plan, options: RunOptions) -> None:
    choose_device(options.device)
    if plan.config.dataset and options.save_transitions:
        raise UsageError(f"{plan.config.algorithm} is offline, so it has no transitions to save.")
    if plan.samplers:
        require_posix("training with samplers")
    if plan.samplers and options.save_transitions:
        raise UsageError("transitions are saved only by a run without samplers.")
    if options.ray is not None and not plan.samplers:
        raise UsageError("--ray places samplers, so it needs --samplers N.")


def _require_same_spaces(training: Simulator, evaluation: Simulator) -> None:
    ours, theirs = (((s.row_size,), s.action_space) for s in (training, evaluation))
    if ours != theirs:
        raise UsageError(
            "eval_task_args must leave observations and actions as they are: training has "
            f"{ours[0]} and {ours[1]}, evaluation {theirs[0]} and {theirs[1]}."
        )
