"""A run's algorithm: new, from its parent's weights, or as its training left it."""

from collections.abc import Callable

import numpy as np
import torch

from safebench.algorithms.base import Problem, SafeAlgorithm
from safebench.algorithms.registry import Method
from safebench.common.errors import UsageError
from safebench.data import seeds
from safebench.planning.changes import with_values
from safebench.planning.options import PathLike
from safebench.planning.plan import (
    Plan,
    method_of,
    require_whole_state,
    revisions_of,
    stored_plan,
    task_of,
)
from safebench.planning.stored import require_trusted, trust
from safebench.policy.acting import PolicyShape
from safebench.policy.encoder import GRAPH
from safebench.policy.files import read_policy, require_network
from safebench.policy.preference import with_preferences
from safebench.runs.folder import RunFolder
from safebench.runs.trees import load_tree
from safebench.tasks.catalog import Task
from safebench.tasks.engines import open_simulator
from safebench.tasks.known_functions import known_functions
from safebench.tasks.simulator import Simulator
from safebench.training.checkpoints import to_tensors
from safebench.verdicts.limits import CostLimits

_MAY_DIFFER = ("std", "action_repeat", "preferences")
_ANOTHER_ENCODER = "cannot start from that run's policy: its method has another make_encoder."


def build_algorithm(
    plan: Plan,
    method: Method,
    task: Task,
    simulator: Simulator,
    device: torch.device,
    tick: Callable[[], None] = lambda: None,
) -> SafeAlgorithm:
    config, trained = plan.config, plan.config.training_criterion()
    problem = Problem(
        observation_size=simulator.observation_space.shape[0],
        action_space=simulator.action_space,
        limits=CostLimits(np.array(trained.limit), risk=trained.risk),
        seed=config.seed,
        device=device,
        steps=config.steps,
        known=known_functions(task),
        tick=tick,
        masked=task.masked,
        observation_space=simulator.raw_observation_space,
    )
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seeds.torch_seed(problem.seed, "networks"))
        return method.load()(problem, method.settings.from_record(config.settings))


def require_planned_code(plan: Plan, method: Method, task: Task) -> None:
    planned = plan.config.revisions
    for role, revision in ({"algorithm": method.revision} | revisions_of(task)).items():
        is_corrected = role == "algorithm" and method.succeeds(planned[role])
        if revision != planned[role] and not is_corrected:
            raise UsageError(
                f"the {role}'s code has changed since this run was planned (revision "
                f"{planned[role]}, now {revision}). Train it as a new run."
            )


def inherit(algorithm: SafeAlgorithm, plan: Plan) -> None:
    """Take a parent's model or policy. Its whole state is loaded as a checkpoint is."""
    takes, policy = plan.config.parent and plan.config.parent.takes, algorithm.policy
    if takes == "model":
        algorithm.inherit_model(to_tensors(load_tree(plan.sources["parent"])["state"]["algorithm"]))
    if takes == "policy":
        require_network(parent := read_policy(plan.sources["parent"]))
        shape = PolicyShape.model_validate(parent["shape"])
        if shape.encoded != policy.shape.encoded:
            raise UsageError(_ANOTHER_ENCODER)
        for name, theirs in shape:
            if theirs != (ours := getattr(policy.shape, name)) and name not in _MAY_DIFFER:
                raise UsageError(
                    f"cannot start from that run's policy: its {name} is {theirs}, not {ours}."
                )
        arrays = with_preferences(parent, policy.shape.preferences)
        weights = {name: torch.from_numpy(each) for name, each in arrays.items() if name != GRAPH}
        own = policy.state_dict()
        if any(name not in own or own[name].shape != each.shape for name, each in weights.items()):
            raise UsageError(_ANOTHER_ENCODER)
        policy.load_state_dict(own | weights | {"budget": policy.budget})
        algorithm.renew_policy_copies()


def load_algorithm(run: PathLike, *, trust_code: bool = False) -> SafeAlgorithm:
    """On the CPU, as at the run's latest checkpoint: with its critics, and its `last` policy."""
    plan = stored_plan(folder := RunFolder(run))
    if not folder.checkpoints():
        raise UsageError(f"{folder.path} has no checkpoint, which would hold its algorithm.")
    if trust_code:
        trust(run)
    require_trusted(plan, "algorithm", "task")
    state = load_tree(folder.checkpoints()[0])["state"]
    require_whole_state(folder, state)
    config = with_values(plan.config, state["changes"])
    method, task = method_of(plan), task_of(plan)
    require_planned_code(plan, method, task)
    with open_simulator(task, 1) as simulator:
        now = Plan(config, plan.sources)
        algorithm = build_algorithm(now, method, task, simulator, torch.device("cpu"))
    algorithm.load_state_dict(algorithm.state_dict() | to_tensors(state["algorithm"]))
    if (result := folder.result()) and result.frontier:  # Calibration follows the checkpoint.
        algorithm.policy.preference.copy_(torch.tensor(result.frontier.preference))
    return algorithm
