"""A run's policy as an ONNX file that needs no safebench, checked against the policy."""

import json
import math
import operator
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial, reduce
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from gymnasium import spaces

from safebench.common import user_code
from safebench.common.errors import RunError, UsageError
from safebench.data import seeds
from safebench.evaluation.held import stored_task
from safebench.planning.plan import stored_plan
from safebench.planning.stored import trust
from safebench.policy.acting import PolicyShape
from safebench.policy.encoder import onnx_session
from safebench.policy.files import LoadedPolicy, read_policy
from safebench.runs.files import digest, replace_together, require_replaceable
from safebench.runs.folder import RunFolder
from safebench.runs.records import RunConfig, shareable
from safebench.runs.results import PolicyName
from safebench.tasks.catalog import Task
from safebench.tasks.custom.trial import (
    TRIAL_SEED,
    Act,
    changer_of_actions,
    play,
    random_actions,
    tapped,
)
from safebench.tasks.custom.wrappers import stacks_of
from safebench.tasks.engines import open_simulator, require_engine
from safebench.tasks.hosted.actions import MASK, ActionLayout
from safebench.tasks.hosted.observations import Leaf
from safebench.tasks.safety_filter import FilterCode, Filtered, SafetyFilter
from safebench.tasks.simulator import Simulator

if TYPE_CHECKING:
    from safebench.policy.onnx_graph import Graph

TOLERANCE = 1e-4
"""As a share of half the action range: single precision has no more digits for a wider one."""
_USE = "Run the model once at every step of the environment. N counts separate episodes."
_FILTER_USE = (
    "The model alone is not what was scored. Give this function the observation and the model's "
    "action at every step, clip what it returns to the action's bounds, and take that."
)
_EPISODES, _STEPS, _STORED_STEPS = 3, 2000, 100
_MOST_TIES = 0.01


class Exported(NamedTuple):
    model: Path
    description: Path
    vectors: Path
    steps: int
    error: float
    """The largest difference from the policy's actions over those steps, as `TOLERANCE` is."""
    filter: Path | None = None
    """The copy of the run's safety filter, if that went along."""


class _Step(NamedTuple):
    inputs: dict[str, np.ndarray]
    outputs: dict[str, np.ndarray]
    action: np.ndarray
    """The policy's own, as a row."""
    obs: np.ndarray


def export(
    run: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    policy: PolicyName = "best",
    allow_unsafe: bool = False,
    with_filter: bool = False,
    plant_has_filter: bool = False,
    trust_code: bool = False,
) -> Exported:
    """Nothing is written unless the file acts as the policy does in its first report episodes."""
    out, plan, packed = Path(out), stored_plan(folder := RunFolder(run)), read_policy(run, policy)
    if out.suffix != ".onnx" or out.is_dir():
        raise UsageError(f"the file to write must be named FILE.onnx, not {out}.")
    if not (find_spec("onnx") and find_spec("onnxruntime")):
        raise UsageError("exporting needs two more packages: pip install 'safebench[export]'.")
    loaded, shape = LoadedPolicy(packed), PolicyShape.model_validate(packed["shape"])
    _require_place_for_filter(plan.config, with_filter, plant_has_filter)
    verdict = _verdict(folder, policy)
    if verdict["verdict"] == "unsafe" and not allow_unsafe:
        raise UsageError(
            f"the {policy} policy of {folder.path} is unsafe: it breaks its cost limit. "
            "To export it all the same, give --allow-unsafe."
        )
    described, tested = (out.with_suffix(f".{name}.json") for name in ("description", "vectors"))
    written = _written(out, described, tested)
    for file in (out, described, tested):
        require_replaceable(file, written.get(file.name), "export")
    if trust_code:
        trust(run)

    from safebench.policy.onnx_graph import policy_graph

    graph = policy_graph(shape, packed["weights"], loaded.observations.leaves)
    model = graph.model().SerializeToString()
    session = onnx_session(model)
    require_engine(task := stored_task(folder, plan))
    with open_simulator(task, 1) as simulator, _actions_unchanged(task, simulator.unwrapped):
        episodes = [
            list(islice(_side_by_side(loaded, graph, session, simulator, seed), _STEPS))
            for seed in seeds.episode_seeds(plan.config.seed, "report", 0, _EPISODES)
        ]
    steps, layout = [step for episode in episodes for step in episode], shape.actions
    error = float((_gaps(steps, layout) / _tolerance(layout) * TOLERANCE).max())
    if not error <= TOLERANCE:
        raise RunError(
            f"the ONNX model's actions are {error:.1e} from the policy's; none is written."
        )
    config = shareable(folder.record()).config
    description = _description(graph, shape, loaded.observations.leaves, config)
    description["run"] |= {"policy": policy, "env_steps": packed["env_steps"]} | verdict
    vectors = {
        "action_tolerance": _stated_tolerance(layout),
        "steps": [_vector(step, layout) for step in episodes[0][:_STORED_STEPS]],
    }
    files, copy = {out: model, tested: _as_json(vectors)}, None
    if task.filter:
        description["filter"] = {"name": task.filter.name, "use": _FILTER_USE}
    if with_filter and task.filter and task.filter.file:
        code = _filter_files(task.filter, simulator, steps)
        files |= {out.with_suffix(".filter") / name: content for name, content in code.items()}
        copy = out.with_suffix(".filter") / task.filter.file.name
        description["filter"]["file"] = _name(copy, out)
    for file in files:
        require_replaceable(file, written.get(_name(file, out)), "export")
    description["sha256"] = {_name(file, out): digest(content) for file, content in files.items()}
    try:
        replace_together(files | {described: _as_json(description, indent=1)})
    except OSError as failure:
        raise UsageError(f"cannot write {out}: {failure}") from None
    return Exported(out, described, tested, len(steps), error, copy)


def _name(file: Path, model: Path) -> str:
    return file.relative_to(model.parent).as_posix()


def _require_place_for_filter(config: RunConfig, goes_along: bool, is_in_plant: bool) -> None:
    if config.filter is None:
        if goes_along or is_in_plant:
            raise UsageError("this run has no safety filter, so leave the filter's option out.")
    elif not (goes_along or is_in_plant):
        raise UsageError(
            f"this policy was scored behind the filter {config.filter}, and the model would act "
            "without it. Give --with-filter to write the filter's code beside the model, or "
            "--plant-has-filter if your plant applies the same rule."
        )
    elif goes_along and not config.filter.rpartition(":")[0].endswith(".py"):
        raise UsageError(
            f"the filter {config.filter} is in a module, of which the run has no copy. Install "
            "that beside the model, and give --plant-has-filter."
        )


def _filter_files(code: FilterCode, simulator: Simulator, steps: list[_Step]) -> dict[Path, bytes]:
    """By name, once a copy of them in another folder is seen to answer as the filter does."""
    assert code.file and isinstance(simulator, Filtered)
    files = user_code.with_local_imports(code.file)
    found = {file.relative_to(code.file.parent): file.read_bytes() for file in files}
    cases = np.array([step.obs for step in steps]), np.array([step.action for step in steps])
    taken, observations = simulator.filter(*cases), simulator.raw_observation_space
    with (
        tempfile.TemporaryDirectory(prefix="safebench-") as scratch,
        suppress(UsageError, RunError),
    ):
        replace_together({scratch / name: content for name, content in found.items()})
        moved = code._replace(file=Path(scratch, code.file.name))
        copy = SafetyFilter(moved, observations, simulator.action_layout)
        if not copy.differ(taken, copy(*cases)).any():
            return found
    raise UsageError(
        f"a copy of the filter {code.name} does not act as it does, perhaps for lack of a data "
        "file. Put all that it needs beside the model yourself, and give --plant-has-filter."
    )


def _written(model: Path, described: Path, tested: Path) -> dict[str, str]:
    """The digests of an earlier export, by its description."""
    with suppress(OSError, ValueError, AttributeError):
        if (earlier := json.loads(described.read_bytes())).get("use") == _USE:
            return earlier.get("sha256", {model.name: "", tested.name: ""}) | {described.name: ""}
    return {}


def _verdict(folder: RunFolder, policy: PolicyName) -> dict[str, Any]:
    if (result := folder.result()) is None:
        return {"verdict": "not scored"}
    score = result.score(policy, "greedy")
    found = score.model_dump(include={"verdict", "episodes", "reward", "cost"})
    return found | {
        "cost_limit": result.cost_limit,
        "assumption": score.assumption(result.criterion),
    }


@contextmanager
def _actions_unchanged(task: Task, simulator: Any) -> Iterator[None]:
    """Refuse a task whose wrappers change the actions of the block, or random or extreme ones."""
    if task.engine != "custom":
        yield
        return
    group, layout = simulator.apply(lambda group: group), simulator.action_layout
    stacks = list(stacks_of(group.copies.envs[0]))
    ends: list[Act] = [partial(layout.permitted, end) for end in (layout.low, layout.high)]
    with ExitStack() as taps:
        passed = [taps.enter_context(tapped(layers)) for layers in stacks]
        yield
        for act in (random_actions(layout, 0), *ends):
            with suppress(Exception):  # No policy need ever act like this.
                play(group, 0, TRIAL_SEED, act, _STORED_STEPS, math.inf)
    if wrapper := next(filter(None, map(changer_of_actions, stacks, passed)), None):
        raise UsageError(
            f"the wrapper {wrapper} changes the policy's actions. The run was scored with it, and "
            "the exported model would act without it. Train without the wrapper. Give an interlock "
            "as --filter; safebench itself scales actions to any bounds."
        )


def _side_by_side(
    policy: LoadedPolicy, graph: "Graph", session: Any, simulator: Simulator, seed: int
) -> Iterator[_Step]:
    """An episode of the policy. The model gets the same observations, and keeps its own state."""
    inputs = {port.name: np.zeros((1, *port.shape), port.dtype) for port in graph.inputs}
    obs, cost, ended = simulator.reset(np.arange(1), np.array([seed]))[0], None, False
    policy.reset()
    while not ended:
        (raw,), masks = policy.observations.read(obs[None]), {}
        if MASK in inputs:
            inputs[MASK] = obs[None, policy.observations.width :].astype(bool)
            masks = {MASK: inputs[MASK][0]}
        for leaf, port in zip(policy.observations.leaves, graph.inputs, strict=False):
            inputs[port.name] = np.array([reduce(operator.getitem, leaf.keys, raw)], port.dtype)
        if "cost" in inputs and cost is not None:
            inputs["cost"] = np.array([cost], np.float32)
        outputs = dict(zip((p.name for p in graph.outputs), session.run(None, inputs), strict=True))
        action = policy.actions.rows([policy.act(raw, cost, **masks)])[0]
        yield _Step(inputs, outputs, action, obs)
        inputs = {name: outputs.get(f"next_{name}", value) for name, value in inputs.items()}
        step = simulator.step(policy.actions.array(action))
        obs, cost, ended = step.obs[0], step.cost[0], step.terminated[0] or step.truncated[0]


def _gaps(steps: list[_Step], layout: ActionLayout) -> np.ndarray:
    """[steps, A]. Now and then a count lies so near a half that it is rounded the other way."""
    names = [leaf.dotted_name for leaf in layout.leaves]
    played = [np.concatenate([step.outputs[name] for name in names], axis=None) for step in steps]
    gaps = abs(np.array(played) - [step.action for step in steps])
    is_tie = (gaps == 1) & layout.is_whole & ~layout.is_choice
    return np.where(is_tie & (is_tie.mean(axis=0) <= _MOST_TIES), 0, gaps)


def _tolerance(layout: ActionLayout) -> np.ndarray:
    """[A], in the action's own units. It allows for the rounding of a narrow range far from 0."""
    size = np.maximum(abs(layout.low), abs(layout.high))
    rounding = np.spacing(size.astype(np.float32)).astype(float)
    for leaf in (leaf for leaf in layout.leaves if leaf.space.dtype == np.float16):
        rounding[leaf.columns] = np.spacing(size[leaf.columns].astype(np.float16))
    scaled = np.maximum(TOLERANCE * (layout.high - layout.low) / 2, 2 * rounding)
    return np.where(layout.is_choice, TOLERANCE, scaled)


def _stated_tolerance(layout: ActionLayout) -> Any:
    """For a `Dict` or `Tuple`, by the name of each output."""
    row = _tolerance(layout)
    parts = {
        leaf.dotted_name: row[leaf.columns].reshape(leaf.space.shape) for leaf in layout.leaves
    }
    return parts if layout.is_nested else parts["action"]


def _vector(step: _Step, layout: ActionLayout) -> dict[str, Any]:
    own = {
        leaf.dotted_name: step.action[leaf.columns]
        .astype(leaf.space.dtype)
        .reshape(1, *leaf.space.shape)
        for leaf in layout.leaves
    }
    return {"inputs": step.inputs, "outputs": step.outputs | own}


def _description(
    graph: "Graph", shape: PolicyShape, leaves: list[Leaf], config: RunConfig
) -> dict[str, Any]:
    spaces_of = {leaf.dotted_name: leaf.space for leaf in (*leaves, *shape.actions.leaves)}

    def described(port: Any) -> dict[str, Any]:
        found = port._asdict() | {"shape": ["N", *port.shape]} | _range(spaces_of.get(port.name))
        return found | ({"constraints": config.constraints} if port.name == "cost" else {})

    names = {"algorithm", "task", "task_args", "constraints", "cost_limit", "risk", "seed"}
    return {
        "use": _USE,
        "inputs": list(map(described, graph.inputs)),
        "outputs": list(map(described, graph.outputs)),
        "run": config.model_dump(include=names) | {"identity": config.identity()},
    }


def _range(space: Any) -> dict[str, Any]:
    """JSON has no infinity, so an open end is null."""
    if isinstance(space, spaces.Box):
        ends = {"low": space.low, "high": space.high}
        return {name: np.where(np.isfinite(end), end, np.array(None)) for name, end in ends.items()}
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        count = space.n if isinstance(space, spaces.Discrete) else space.nvec
        return {"low": space.start, "high": space.start + count - 1}
    return {}


def _as_json(value: Mapping[str, Any], indent: int | None = None) -> bytes:
    return json.dumps(value, indent=indent, default=lambda array: array.tolist()).encode() + b"\n"
