"""What a search writes for its user: `trials.csv`, and their suite with the chosen settings."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from safebench.common import user_code
from safebench.common.located_yaml import Faults, Node, read_yaml
from safebench.common.text import printable
from safebench.harness.suite import Suite, paths_of
from safebench.harness.suite_file import Entry, Nodes, keys_of
from safebench.report.analysis.grouping import as_text
from safebench.report.tables.exports import records_csv
from safebench.runs.records import constraint_columns, redactor_of
from safebench.tuning.search import Search
from safebench.tuning.space import Values
from safebench.tuning.trials import SuccessiveHalving, Trial, mean_scores
from safebench.verdicts.intervals import violation

_ON_TUNING = ("tune", "search")
_HEADER = "# Written by `safebench tune`, which replaces it only while it is unchanged.\n"


def trials_table(searches: Sequence[Search], is_final: bool) -> bytes:
    rows = [row for search in searches for row in _rows(search, is_final)]
    keys = dict.fromkeys(key for row in rows for key in row)
    columns = dict.fromkeys(sorted(keys, key=lambda column: column.startswith("set.")))
    return records_csv([columns | row for row in rows]).encode("utf-8-sig")


def _rows(search: Search, is_final: bool) -> Iterator[dict[str, Any]]:
    halving, trials = search.halving, search.history.trials
    standings, winner = halving.standings(halving.all_seeds), halving.winner() if is_final else None
    hide = redactor_of(search.history.bases)
    names = dict.fromkeys([*search.axes, *(name for trial in trials for name in trial.values)])
    for trial in trials:
        means, standing = mean_scores(trial, halving.all_seeds), standings.get(trial.number)
        for index, base in enumerate(search.history.bases):
            config, mean = base.config, means[index] if means else None
            costs = constraint_columns("cost", config.constraints)
            values = config.settings | trial.values
            yield {
                "method": search.row.name,
                "trial": trial.number,
                "state": "chosen" if trial is winner else _state(trial, halving, is_final),
                "seeds": len(trial.scores.keys() & halving.all_seeds),
                "score": standing and standing.score,
                "task": config.task,
                "task_args": as_text(hide.tree(config.task_args)) if config.task_args else None,
                "cost_limit": " ".join(f"{limit:g}" for limit in config.cost_limit),
                "risk": config.risk,
                "steps": config.steps,
                "reward": mean and mean.reward,
                **{column: mean and mean.cost[c] for c, column in enumerate(costs)},
                "violation": mean and violation(mean.judged, mean.thresholds),
                "seconds": mean and mean.seconds,
                "error": trial.error and printable(hide.text(trial.error)),
                **{f"set.{name}": _cell(values[name]) for name in names},
            }


def _state(trial: Trial, halving: SuccessiveHalving, is_final: bool) -> str:
    if trial.number in halving.dropped:
        return "dropped"
    if trial.error is not None:
        return "failed"
    if trial.scores.keys() >= set(halving.all_seeds):
        return "rerun"
    if trial.scores.keys() >= set(halving.seeds):
        return "finished"
    return "stopped" if is_final else "open"


def _cell(value: Any) -> Any:
    return value if type(value) in (int, float) else as_text(value)


def tuned_suite(
    suite: Suite, searches: Sequence[Search], chosen: Mapping[str, Values], out: Path
) -> bytes:
    """`out` is the folder that this file is for."""

    def from_out(file: Path) -> str:
        return os.path.relpath(file.parent.resolve() / file.name, out.resolve())

    def moved_method(name: str) -> str:
        file = user_code.file_of(name, suite.path.parent)
        return f"{from_out(file)}:{name.rpartition(':')[2]}" if file else name

    def moved(entry: Entry) -> Nodes:
        """Its keys, with users' files as they are found from the new folder."""
        given = keys_of(entry.node).items()
        keys = {key.replace("-", "_"): node for key, node in given if key not in _ON_TUNING}
        for key, (written, file) in paths_of(entry, suite.path.parent).items():
            if key in keys:
                text = str(keys[key].content).strip()
                keys |= _nodes({key: text.replace(written, from_out(file), 1)})
        if entry.only:
            keys |= _nodes({"only": [moved_method(str(node.content)) for node in entry.only]})
        return keys

    algorithms = [moved(s.row.entry) | _outcome(s, chosen[s.row.name]) for s in searches]
    name = _nodes({"name": f"{suite.name[:400]}-tuned"})
    top = name | moved(replace(suite.file.top, name=None)) | name
    for key, entries in (("algorithms", algorithms), ("tasks", map(moved, suite.file.tasks))):
        top[key] = Node(0, [Node(0, keys) for keys in entries])
    # The base dumper knows no types, so it quotes only what was quoted or must be.
    text = yaml.serialize(
        _as_yaml(Node(0, top)), Dumper=yaml.BaseDumper, allow_unicode=True, width=1000
    )
    return (_HEADER + text).encode()


def _outcome(search: Search, chosen: Values) -> Nodes:
    row, trials = search.row, search.history.trials
    seeds, count = {seed for trial in trials for seed in trial.scores}, len(trials)
    if earlier := row.entry.tuned:
        seeds, count = seeds | {*earlier.seeds}, count + earlier.trials
    keys = _nodes({"label": row.label} if row.label else {})
    keys["set"] = Node(0, row.settings | _nodes(chosen))
    return keys | _nodes({"tuned": {"trials": count, "seeds": sorted(seeds)}})


def _nodes(values: Mapping[str, Any]) -> Nodes:
    return keys_of(read_yaml(Faults(Path()), json.dumps(values, ensure_ascii=False)))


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
