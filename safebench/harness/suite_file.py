"""The shape of a suite file: which keys go where. `harness.suite` gives them their meaning."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import Field

from safebench.errors import unknown_name
from safebench.harness.located_yaml import Faults, Node, read_yaml
from safebench.parsing import Declared, Int, Items, MaybeThousands, as_number

FORMAT = 1
MAX_RUNS = 100_000
_MAX_NAME_LENGTH = 500
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_DEFAULTS = {"seeds": "5", "steps": "1M"}
_TASK_KEYS = (
    "name",
    "cost_limits",
    "risk",
    "max_cost",
    "seeds",
    "steps",
    "engine",
    "task_args",
    "dataset",
    "set",
)
_ALGORITHM_KEYS = ("name", "label", "seeds", "steps", "set", "grid", "search", "tuned")
_SUITE_KEYS = ("format", "algorithms", "tasks", *_TASK_KEYS, "tune", "search")
_MAY_BE_EMPTY = ("set", "grid", "task_args", "tune", "search")

Nodes = dict[str, Node]


class Tuned(Declared):
    """How `safebench tune` chose an algorithm's settings."""

    trials: Int = Field(ge=1)
    seeds: Items[Int]


@dataclass
class Entry:
    """One algorithm or task. A task's entry includes what the suite gives to all tasks."""

    node: Node
    name: str | None
    label: str | None = None
    seeds: Sequence[int] = ()
    steps: int | None = None
    risk: Node | None = None
    max_cost: Node | None = None
    engine: Node | None = None
    dataset: Node | None = None
    cost_limits: list[Node] = field(default_factory=list)
    task_args: Nodes = field(default_factory=dict)
    settings: Nodes = field(default_factory=dict)
    grid: dict[str, list[Node]] = field(default_factory=dict)
    search: Nodes = field(default_factory=dict)
    tuned: Tuned | None = None


@dataclass
class SuiteFile:
    name: str
    algorithms: list[Entry]
    tasks: list[Entry]
    root: Node
    tune: Nodes
    search: Nodes
    """`safebench.tuning` gives these two their meaning."""


def read_suite_file(faults: Faults) -> SuiteFile:
    """As much of `faults.file` as makes sense; what does not is added to `faults`."""
    root = read_yaml(faults)
    if not isinstance(root.content, dict):
        raise faults.fatal(root.line, "expected a suite: keys such as `algorithms:` and `tasks:`.")
    reader = _Reader(faults)
    if (stated := root.content.get("format")) and (reader.whole(stated, "format", 1) or 0) > FORMAT:
        message = f"has format {stated.value()}, and this safebench reads up to {FORMAT}."
        raise faults.fatal(stated.line, f"the suite {message} Upgrade it.")
    top = {key: Node(root.line, text) for key, text in _DEFAULTS.items()}
    top |= reader.keys(root, "suite", _SUITE_KEYS)
    shared = reader.entry(root, top, Entry(root, None))
    listed = {key: reader.items(top.get(key, Node(root.line, [])), key) for key in _SUITE_KEYS[1:3]}
    suite = SuiteFile(
        name=shared.name or faults.file.stem,
        algorithms=[
            reader.named(node, "algorithm", _ALGORITHM_KEYS, Entry(node, None))
            for node in listed["algorithms"]
        ],
        tasks=[reader.named(node, "task", _TASK_KEYS, shared) for node in listed["tasks"]],
        root=root,
        tune=reader.settings(top.get("tune"), "tune"),
        search=shared.search,
    )
    if _count_runs(suite) > MAX_RUNS:
        raise faults.fatal(root.line, f"the suite has more runs than the limit of {MAX_RUNS:,}.")
    return suite


def values_of(nodes: Nodes) -> dict[str, Any]:
    return {key: node.value() for key, node in nodes.items()}


def _count_runs(suite: SuiteFile) -> int:
    """An axis that is empty through a fault counts as one, so that no huge grid is expanded."""
    cells = sum(len(task.cost_limits) or 1 for task in suite.tasks)
    seeded_cells = sum((len(task.cost_limits) or 1) * len(task.seeds) for task in suite.tasks)
    return sum(
        math.prod(map(len, entry.grid.values()))
        * max(cells * len(entry.seeds) or seeded_cells, cells, 1)
        for entry in suite.algorithms
    )


class _Reader:
    def __init__(self, faults: Faults) -> None:
        self._faults = faults

    def named(self, node: Node, kind: str, valid: Sequence[str], inherited: Entry) -> Entry:
        """An entry given as a name alone, or as a mapping with `name`."""
        keys = self.keys(node, kind, valid) if isinstance(node.content, dict) else {"name": node}
        if "name" not in keys:
            self._faults.add(node.line, f"this {kind} needs a name, as in {{name: ..., set: ...}}.")
        return self.entry(node, keys, inherited)

    def entry(self, node: Node, keys: Nodes, inherited: Entry) -> Entry:
        steps = self.whole(keys["steps"], "steps", 1, 10**12) if "steps" in keys else None
        limits = self.items(keys["cost_limits"], "cost_limits") if "cost_limits" in keys else None
        settings = self.settings(keys.get("set"), "set")
        grid = self.settings(keys.get("grid"), "grid")
        for key in grid.keys() & settings.keys():
            self._faults.add(grid[key].line, f"{key!r} is in both `set` and `grid`.")
        return Entry(
            node=node,
            name=self._text(keys.get("name"), "name"),
            label=self._text(keys.get("label"), "label"),
            seeds=self.seeds(keys["seeds"]) if "seeds" in keys else inherited.seeds,
            steps=steps or inherited.steps,
            risk=self._text_node(keys, "risk") or inherited.risk,
            max_cost=keys.get("max_cost") or inherited.max_cost,
            engine=self._text_node(keys, "engine") or inherited.engine,
            dataset=self._text_node(keys, "dataset") or inherited.dataset,
            cost_limits=limits or inherited.cost_limits,
            task_args=inherited.task_args | self._mapping(keys.get("task_args"), "task_args"),
            settings=inherited.settings | settings,
            grid={key: self.items(values, f"grid {key}") for key, values in grid.items()},
            search=self.settings(keys.get("search"), "search"),
            tuned=self._tuned(keys["tuned"]) if "tuned" in keys else None,
        )

    def keys(self, node: Node, kind: str, valid: Sequence[str]) -> Nodes:
        known = {}
        for key, item in self.settings(node, kind).items():
            if key not in valid:
                self._faults.add(item.line, unknown_name(f"{kind} key", key, valid))
            elif not item.is_blank() or key in _MAY_BE_EMPTY:
                known[key] = item
            else:
                self._faults.add(item.line, f"{key!r} has no value.")
        return known

    def items(self, node: Node, what: str) -> list[Node]:
        if not node.items():
            self._faults.add(node.line, f"{what!r} needs at least one entry.")
        return node.items()

    def seeds(self, node: Node) -> Sequence[int]:
        if not isinstance(node.content, list):
            return range(self.whole(node, "the number of seeds", 1, MAX_RUNS) or 0)
        seeds: dict[int, None] = {}
        for item in self.items(node, "seeds"):
            seed = self.whole(item, "a seed", 0, 2**32 - 1)
            if seed in seeds:
                self._faults.add(item.line, f"seed {seed} is given twice.")
            elif seed is not None:
                seeds[seed] = None
        return list(seeds)

    def whole(self, node: Node, what: str, low: int, high: float = math.inf) -> int | None:
        value = as_number(node.value()) if node.quoted else node.value()
        if isinstance(value, MaybeThousands):
            self._faults.add(node.line, f"{what}: {value.doubt()}.")
            return None
        if type(value) in (int, float) and low <= value <= high and value % 1 == 0:
            return int(value)
        bounds = f"from {low} to {high:,}" if high < math.inf else f"of at least {low}"
        self._faults.add(node.line, f"{what} must be a whole number {bounds}, got {value!r}.")
        return None

    def _tuned(self, node: Node) -> Tuned | None:
        keys = self._mapping(node, "tuned")
        with self._faults.at(node, keys):
            return Tuned.from_user(values_of(keys), "`tuned` key") if keys else None
        return None

    def _text_node(self, keys: Nodes, key: str) -> Node | None:
        return keys[key] if self._text(keys.get(key), key) else None

    def _text(self, node: Node | None, what: str) -> str | None:
        """As it was typed: the label `no` or `1e3` is neither a flag nor a number."""
        if node is None:
            return None
        text = node.content.strip() if isinstance(node.content, str) else ""
        if 0 < len(text) <= _MAX_NAME_LENGTH and not _CONTROL.search(text):
            return text
        expected = f"one line of at most {_MAX_NAME_LENGTH} characters"
        self._faults.add(node.line, f"{what} must be {expected}, got {node.value()!r:.80}.")
        return None

    def _mapping(self, node: Node | None, what: str) -> Nodes:
        if node is None or node.is_blank():
            return {}
        if not isinstance(node.content, dict):
            self._faults.add(node.line, f"{what} takes KEY: VALUE pairs, got {node.value()!r:.80}.")
            return {}
        return node.content

    def settings(self, node: Node | None, what: str) -> Nodes:
        """A mapping in whose keys `-` and `_` are the same."""
        settings: Nodes = {}
        for key, item in self._mapping(node, what).items():
            if settings.setdefault(key.replace("-", "_"), item) is not item:
                self._faults.add(item.line, f"{key.replace('-', '_')!r} is given twice.")
        return settings
