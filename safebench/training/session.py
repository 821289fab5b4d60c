"""Everything that one process opens to train a run: simulators, the algorithm, the folder.

All that can be refused is built before `attach`, so bad input never touches a run folder.
"""

from contextlib import ExitStack
from typing import Any, Literal

import numpy as np
import torch
from gymnasium import spaces

from safebench.algorithms.base import Problem
from safebench.algorithms.limits import CostLimits
from safebench.algorithms.offline.dataset_buffer import load_buffer
from safebench.data import seeds
from safebench.data.buffer import CostBuffer
from safebench.data.episodes import Episodes
from safebench.errors import UsageError, require_posix
from safebench.evaluation.evaluator import Evaluator
from safebench.evaluation.policy_file import pack_policy, read_policy, unpack_policy
from safebench.planning.options import RunOptions
from safebench.planning.plan import Plan, method_of, task_of
from safebench.runs.folder import RunFolder
from safebench.runs.trees import load_tree
from safebench.runs.writer import RunWriter
from safebench.tasks.engines import open_simulator, require_engine
from safebench.tasks.known_functions import known_functions
from safebench.training.device import choose_device
from safebench.training.heartbeat import Heartbeat
from safebench.training.tensor_tree import to_tensors


class Session:
    writer: RunWriter
    heartbeat: Heartbeat
    dataset: CostBuffer | None = None
    """What an offline run learns from."""

    def __init__(self, plan: Plan, options: RunOptions) -> None:
        self.plan, self.config, self.options = plan, plan.config, options
        method, self.task = method_of(plan), task_of(plan)
        require_engine(self.task)
        self.evaluation_task = task_of(plan, evaluation=True)
        self.method, revisions = method, {"task": self.task.revision}
        if not method.succeeds(self.config.revisions["algorithm"]):
            revisions["algorithm"] = method.revision
        self._require_same_code(revisions)
        self.settings: Any = method.settings.from_user(self.config.settings, "setting")
        if self.config.dataset and options.save_transitions:
            raise UsageError(f"{method.name} is offline, so it has no transitions to save.")
        self.samplers: int = getattr(self.settings, "samplers", 0)
        if self.samplers:
            require_posix("training with samplers")
        if self.samplers and options.save_transitions:
            raise UsageError("transitions are saved only by a run without samplers.")
        if options.ray is not None and not self.samplers:
            raise UsageError("--ray places samplers, so it needs --samplers N.")
        device = choose_device(options.device)
        torch.set_num_threads(options.threads)
        with ExitStack() as resources:
            if options.ray is not None:
                from safebench.training.decoupled.on_ray import cluster_for

                resources.enter_context(cluster_for(self.samplers, options.ray))
            width = 1 if self.samplers else self.settings.num_envs  # Samplers have their own.
            self.simulator = open_simulator(self.task, width, options.workers)
            resources.callback(self.simulator.close)
            self._require_usable_actions(method.name, method.discrete_actions)
            self.selection = None
            if self.settings.select_episodes:
                self.selection = self.open_evaluator("select")
                resources.callback(self.selection.close)
            problem = Problem(
                observation_size=self.simulator.observation_space.shape[0],
                action_space=self.simulator.action_space,
                limits=CostLimits(np.array(self.config.cost_limit), self.settings.cost_margin),
                seed=self.config.seed,
                device=device,
                known=known_functions(self.task),
                tick=lambda: self.heartbeat.tick(),
            )
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(seeds.torch_seed(problem.seed, "networks"))
                self.algorithm = method.load()(problem, self.settings)
            if self.config.dataset:
                shape = self.algorithm.policy.shape
                self.dataset = load_buffer(plan.sources["dataset"], self.config, shape, device)
                self.algorithm.take_dataset(self.dataset)
            if self.config.parent and self.config.parent.takes == "policy":
                self._inherit_policy()
            if self.config.parent and self.config.parent.takes == "model":
                state = load_tree(plan.sources["parent"])["state"]["algorithm"]
                self.algorithm.inherit_model(to_tensors(state))
            self.resources = resources.pop_all()

    def attach(self, folder: RunFolder) -> None:
        """Take ownership of a prepared folder."""
        self.writer = self.resources.enter_context(RunWriter(folder))
        unit = "updates" if self.config.dataset else "steps"
        self.heartbeat = Heartbeat(self.writer, self.config.steps, self.options.progress_bar, unit)
        self.resources.callback(self.heartbeat.close)

    def close(self) -> None:
        self.resources.close()

    def open_evaluator(self, phase: Literal["select", "report"]) -> Evaluator:
        episodes = getattr(self.settings, f"{phase}_episodes")
        evaluator = Evaluator(
            self.evaluation_task,
            self.config.seed,
            phase,
            episodes,
            self.options.workers,
            lambda: self.heartbeat.tick(),
        )
        ours, theirs = self.simulator, evaluator.simulator
        same_size = ours.observation_space.shape == theirs.observation_space.shape
        if not same_size or ours.action_space != theirs.action_space:
            evaluator.close()
            raise UsageError(
                "eval_task_args must leave observations and actions as they are: training has "
                f"{ours.observation_space.shape} and {ours.action_space}, evaluation "
                f"{theirs.observation_space.shape} and {theirs.action_space}."
            )
        return evaluator

    def select(self, packed_policy: dict[str, Any]) -> Episodes:
        assert self.selection is not None
        return self.selection.run(unpack_policy(packed_policy), "greedy")

    def pack_policy(self, env_steps: int) -> dict[str, Any]:
        policy, space = self.algorithm.policy, self.simulator.raw_observation_space
        return pack_policy(policy.shape, policy.weights(), space, env_steps)

    def _require_same_code(self, revisions: dict[str, str]) -> None:
        for role, revision in revisions.items():
            if revision != self.config.revisions[role]:
                raise UsageError(
                    f"the {role}'s code has changed since this run was planned (revision "
                    f"{self.config.revisions[role]}, now {revision}). Train it as a new run."
                )

    def _require_usable_actions(self, method: str, discrete_allowed: bool) -> None:
        space = self.simulator.action_space
        if isinstance(space, spaces.Discrete) and not discrete_allowed:
            raise UsageError(
                f"{method} needs continuous (Box) actions, and {self.task.name} has {space}. "
                "The on-policy methods take discrete ones."
            )
        if isinstance(space, spaces.Box) and not space.is_bounded():
            raise UsageError(f"{self.task.name} must bound its actions, but has {space}.")

    def _inherit_policy(self) -> None:
        policy = self.algorithm.policy
        parent = read_policy(self.plan.sources["parent"])
        shape = policy.shape.model_dump(mode="json")
        for name in (name for name in shape | parent["shape"] if name != "std"):
            if (theirs := parent["shape"].get(name)) != (ours := shape.get(name)):
                raise UsageError(
                    f"cannot start from that run's policy: its {name} is {theirs}, not {ours}."
                )
        weights = {name: torch.from_numpy(array) for name, array in parent["weights"].items()}
        policy.load_state_dict(weights | {"budget": policy.budget})
