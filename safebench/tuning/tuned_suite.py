"""`tuned.yaml`: the user's suite, as it was typed, with the chosen settings put in."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from safebench import user_code
from safebench.harness.located_yaml import Faults, Node, read_yaml
from safebench.harness.suite import Suite
from safebench.harness.suite_file import Nodes
from safebench.planning.datasets import find_dataset
from safebench.tuning.search import Search
from safebench.tuning.space import Values

_HEADER = "# Written by `safebench tune`, which replaces it only while it is unchanged.\n"


def tuned_suite(
    suite: Suite, searches: Sequence[Search], chosen: Mapping[str, Values], base: Path, out: Path
) -> bytes:
    """`base` is the folder of the user's suite, and `out` the one that this file is for."""

    def moved(keys: Nodes) -> Nodes:
        """Users' files are found from the new folder."""
        name, dataset = (
            str(keys[k].content).strip() if k in keys else "" for k in ("name", "dataset")
        )
        paths = {"dataset": _relative(find_dataset(dataset, base), out)} if dataset else {}
        if file := user_code.file_of(name, base):
            paths["name"] = f"{_relative(file, out)}:{name.rpartition(':')[2]}"
        return keys | _nodes(paths)

    top = {
        k: node for k, node in _keys(suite.file.root).items() if k not in ("name", "tune", "search")
    }
    algorithms = [moved(_algorithm(search, chosen[search.row.name])) for search in searches]
    tasks = [moved(_keys(entry.node)) for entry in suite.file.tasks]
    top = _nodes({"name": f"{suite.name[:400]}-tuned"}) | moved(top)
    for key, entries in (("algorithms", algorithms), ("tasks", tasks)):
        top[key] = Node(0, [Node(0, keys) for keys in entries])
    # The base dumper knows no types, so it quotes only what was quoted or must be.
    text = yaml.serialize(
        _as_yaml(Node(0, top)), Dumper=yaml.BaseDumper, allow_unicode=True, width=1000
    )
    return (_HEADER + text).encode()


def _algorithm(search: Search, chosen: Values) -> Nodes:
    row, trials = search.row, search.history.trials
    seeds, count = {seed for trial in trials for seed in trial.scores}, len(trials)
    if earlier := row.entry.tuned:
        seeds, count = seeds | {*earlier.seeds}, count + earlier.trials
    keys = {key: node for key, node in _keys(row.entry.node).items() if key != "search"}
    keys |= _nodes({"label": row.label} if row.label else {})
    keys["set"] = Node(0, row.settings | _nodes(chosen))
    return keys | _nodes({"tuned": {"trials": count, "seeds": sorted(seeds)}})


def _keys(entry: Node) -> Nodes:
    return dict(entry.content) if isinstance(entry.content, dict) else {"name": entry}


def _nodes(values: Mapping[str, Any]) -> Nodes:
    return _keys(read_yaml(Faults(Path()), json.dumps(values, ensure_ascii=False)))


def _relative(file: Path, out: Path) -> str:
    return os.path.relpath(file.parent.resolve() / file.name, out.resolve())


def _as_yaml(node: Node) -> yaml.Node:
    if isinstance(node.content, dict):
        pairs = [(_as_yaml(Node(0, key)), _as_yaml(item)) for key, item in node.content.items()]
        return yaml.MappingNode(yaml.BaseDumper.DEFAULT_MAPPING_TAG, pairs)
    if isinstance(node.content, list):
        is_flat = all(isinstance(item.content, str) for item in node.content)
        items = list(map(_as_yaml, node.content))
        return yaml.SequenceNode(yaml.BaseDumper.DEFAULT_SEQUENCE_TAG, items, flow_style=is_flat)
    text, style = (node.content, '"') if node.quoted else (node.content or "null", None)
    return yaml.ScalarNode(yaml.BaseDumper.DEFAULT_SCALAR_TAG, text, style=style)
