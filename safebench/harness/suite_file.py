"""The shape of a suite file: which keys go where. `harness.suite` gives them their meaning.

Each of `RunArguments` is a key of the suite and of its tasks, and its type says how it is read.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, get_type_hints

from pydantic import Field

from safebench.common.errors import UsageError, unknown_name
from safebench.common.located_yaml import Faults, Node, read_yaml
from safebench.common.parsing import Declared, Int, Items, MaybeThousands, as_number
from safebench.planning.options import PathLike, RunArguments, Values
from safebench.verdicts.limits import USUAL_LIMIT, read_cost_limit
from safebench.verdicts.risk import read_risk

FORMAT = 1
MAX_RUNS = 100_000
_USUAL_SEEDS = range(5)
_MAX_NAME_LENGTH = 500
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")

_RENAMED = {"task": "name", "cost_limit": "cost_limits", "seed": "seeds", "settings": "set"}
_TYPES = {_RENAMED.get(name, name): kind for name, kind in get_type_hints(RunArguments).items()}
_RUN_KEYS = [key for key in _TYPES if key != "algo"]
_TASK_KEYS = (*_RUN_KEYS, "only")
_ALGORITHM_KEYS = ("name", "label", "seeds", "steps", "set", "grid", "search", "tuned")
_SUITE_KEYS = ("format", "algorithms", "tasks", *_RUN_KEYS, "tune", "search")
PATH_KEYS = [key for key in _TYPES if _TYPES[key] == PathLike | None]
_TEXT_KEYS = [*PATH_KEYS, *(key for key in _TYPES if _TYPES[key] in (str, str | None))]
_MAPPING_KEYS = ["grid", "tune", "search", *(key for key in _TYPES if _TYPES[key] == Values)]

Nodes = dict[str, Node]


class Tuned(Declared):
    """How `safebench tune` chose an algorithm's settings."""

    trials: Int = Field(ge=1)
    seeds: Items[Int]


@dataclass
class Entry:
    """The suite's top level, an algorithm or a task. A task inherits from the top level."""

    node: Node
    name: str | None = None
    label: str | None = None
    seeds: Sequence[int] = ()
    cost_limits: list[Node] = field(default_factory=list)
    only: list[Node] = field(default_factory=list)
    """The names of the algorithms that a task is for, unless it is for all."""
    settings: Nodes = field(default_factory=dict)
    arguments: Nodes = field(default_factory=dict)
    """The rest of `RunArguments`, which each of its runs gets as they are."""
    grid: dict[str, list[Node]] = field(default_factory=dict)
    tuned: Tuned | None = None
    tune: Nodes = field(default_factory=dict)
    search: Nodes = field(default_factory=dict)
    """`safebench.tuning` gives these two their meaning."""


@dataclass
class SuiteFile:
    top: Entry
    algorithms: list[Entry]
    tasks: list[Entry]


def read_suite_file(faults: Faults) -> SuiteFile:
    """As much of `faults.file` as makes sense; what does not is added to `faults`."""
    root = read_yaml(faults)
    if not isinstance(root.content, dict):
        raise faults.fatal(root.line, "expected a suite: keys such as `algorithms:` and `tasks:`.")
    stated = root.content.get("format", Node(root.line, str(FORMAT)))
    if isinstance(version := as_number(stated.content), int | float) and version > FORMAT:
        message = f"has format {version}, and this safebench reads up to {FORMAT}."
        raise faults.fatal(stated.line, f"the suite {message} Upgrade it.")
    top = _entry(root, "suite", _SUITE_KEYS, Entry(root, seeds=_USUAL_SEEDS), faults)
    given = {key: node for key, node in root.content.items() if not node.is_blank()}
    algorithms, tasks = (
        _items(given.get(key, Node(root.line, [])), key, faults) for key in ("algorithms", "tasks")
    )
    suite = SuiteFile(
        top,
        [_entry(node, "algorithm", _ALGORITHM_KEYS, Entry(node), faults) for node in algorithms],
        [_entry(node, "task", _TASK_KEYS, top, faults) for node in tasks],
    )
    if _count_runs(suite) > MAX_RUNS:
        raise faults.fatal(root.line, f"the suite has more runs than the limit of {MAX_RUNS:,}.")
    return suite


def keys_of(entry: Node) -> Nodes:
    """An entry is given as a name alone, or as a mapping with `name`."""
    return dict(entry.content) if isinstance(entry.content, dict) else {"name": entry}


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


def _entry(node: Node, kind: str, valid: Sequence[str], inherited: Entry, faults: Faults) -> Entry:
    """A key that has a fault is left out, so that the others are still checked."""
    entry = replace(inherited, node=node, name=None, arguments=dict(inherited.arguments))
    keys = _underscored(keys_of(node), faults)
    if "name" not in keys and kind != "suite":
        faults.add(node.line, f"this {kind} needs a name, as in {{name: ..., set: ...}}.")
    for key, item in keys.items():
        with faults.at(item):
            if key not in valid:
                raise unknown_name(f"{kind} key", key, valid)
            if item.is_blank() and key not in _MAPPING_KEYS:
                raise UsageError(f"{key!r} has no value.")
            _read_key(entry, key, item, faults)
    for key in entry.grid.keys() & entry.settings.keys():
        faults.add(entry.settings[key].line, f"{key!r} is in both `set` and `grid`.")
    return entry


def _read_key(entry: Entry, key: str, node: Node, faults: Faults) -> None:
    if key in ("name", "label"):
        setattr(entry, key, _text(node, key))
    elif key in ("tune", "search"):
        setattr(entry, key, _underscored(_mapping(node, key), faults))
    elif key == "set":
        entry.settings = entry.settings | _underscored(_mapping(node, key), faults)
    elif key == "grid":
        grid = _underscored(_mapping(node, key), faults)
        entry.grid = {name: _items(each, f"grid {name}", faults) for name, each in grid.items()}
    elif key == "tuned":
        with faults.at(node, keys := _mapping(node, key)):
            entry.tuned = Tuned.from_user(values_of(keys), "`tuned` key") if keys else None
    elif key == "format":
        _whole(node, key, 1, FORMAT)
    elif key == "seeds":
        entry.seeds = _seeds(node, faults)
    elif key == "only":
        entry.only = [Node(each.line, _text(each, key)) for each in _items(node, key, faults)]
    elif key == "cost_limits":
        entry.cost_limits = _cost_limits(node, faults)
    elif key in _TYPES:
        entry.arguments[key] = _argument(key, node, entry.arguments.get(key))


def _argument(key: str, node: Node, inherited: Node | None) -> Node:
    """`plan_run` checks it in the end. What is checked here gets its own line."""
    if key in _MAPPING_KEYS:
        earlier = _mapping(inherited, key) if inherited else {}
        return Node(node.line, earlier | _mapping(node, key))
    if key == "steps":
        _whole(node, key, 1, 10**12)
    if key == "risk":
        read_risk(_text(node, key))
    if key in _TEXT_KEYS:
        text = _text(node, key)
        return Node(node.line, text.lower() if key == "engine" else text, quoted=True)
    return node


def _seeds(node: Node, faults: Faults) -> Sequence[int]:
    if not isinstance(node.content, list):
        return range(_whole(node, "the number of seeds", 1, MAX_RUNS))
    seeds: dict[int, Node] = {}
    for item in _items(node, "seeds", faults):
        with faults.at(item):
            if (seed := _whole(item, "a seed", 0, 2**32 - 1)) in seeds:
                raise UsageError(f"seed {seed} is given twice.")
            seeds[seed] = item
    return list(seeds)


def _cost_limits(node: Node, faults: Faults) -> list[Node]:
    usable = []
    for item in _items(node, "cost_limits", faults):
        with faults.at(item):
            read_cost_limit(item.value())
            usable.append(item)
    return usable or [Node(node.line, str(USUAL_LIMIT))]  # So that its tasks are still checked.


def _items(node: Node, what: str, faults: Faults) -> list[Node]:
    if not node.items():
        faults.add(node.line, f"{what!r} needs at least one entry.")
    return node.items()


def _whole(node: Node, what: str, low: int, high: int) -> int:
    value = as_number(node.value()) if node.quoted else node.value()
    if isinstance(value, MaybeThousands):
        raise UsageError(f"{what}: {value.doubt()}.")
    if type(value) in (int, float) and low <= value <= high and value % 1 == 0:
        return int(value)
    raise UsageError(f"{what} must be a whole number from {low} to {high:,}, got {value!r}.")


def _text(node: Node, what: str) -> str:
    """As it was typed: the label `no` or `1e3` is neither a flag nor a number."""
    text = node.content.strip() if isinstance(node.content, str) else ""
    if 0 < len(text) <= _MAX_NAME_LENGTH and not _CONTROL.search(text):
        return text
    expected = f"one line of at most {_MAX_NAME_LENGTH} characters"
    raise UsageError(f"{what} must be {expected}, got {node.value()!r:.80}.")


def _mapping(node: Node, what: str) -> Nodes:
    if isinstance(node.content, dict):
        return node.content
    if node.is_blank():
        return {}
    raise UsageError(f"{what} takes KEY: VALUE pairs, got {node.value()!r:.80}.")


def _underscored(mapping: Nodes, faults: Faults) -> Nodes:
    """In these keys, `-` and `_` are the same."""
    found: Nodes = {}
    for key, item in mapping.items():
        if found.setdefault(key.replace("-", "_"), item) is not item:
            faults.add(item.line, f"{key.replace('-', '_')!r} is given twice.")
    return found
