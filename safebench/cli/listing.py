"""`safebench list KIND [NAME]`: what there is, or one of them in full."""

import argparse
import json
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, get_args, get_origin

from safebench.common.errors import unknown_name
from safebench.common.parsing import Declared
from safebench.harness import builtin_suites
from safebench.tasks.catalog import FAST_TASKS, Family, parts_by_constraint, resolve_task
from safebench.tasks.reference.names import REFERENCE_TASKS

_WIDTH = 100


def list_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("kind", metavar="|".join(_KINDS))
    parser.add_argument(
        "name", metavar="NAME", nargs="?", help="show its settings, its arguments or its file"
    )


def list_command(args: argparse.Namespace) -> int:
    if args.kind not in _KINDS:
        raise unknown_name("list", args.kind, _KINDS)
    every, one = _KINDS[args.kind]
    print(*(every() if args.name is None else one(args.name)), sep="\n")
    return 0


def _algorithms() -> Iterator[str]:
    from safebench.algorithms.registry import METHODS

    return _table([(method.name, method.kind, method.summary) for method in METHODS.values()])


def _algorithm(name: str) -> Iterator[str]:
    from safebench.algorithms.registry import METHODS, find_method, named_actions

    method = find_method(name)
    yield f"{method.name}: {method.summary}"
    if method.name in METHODS:
        yield f"\n{method.description()}\n"
    yield "Constraints: one." if method.single_constraint else "Constraints: any number."
    yield f"Actions: {named_actions(method.action_kinds)}."
    changeable = ", ".join(["cost_limit", *method.settings.changeable()])
    yield from textwrap.wrap(f"Changeable during a run: {changeable}.", _WIDTH)
    yield "\nSettings (--set KEY=VALUE), with the defaults that differ by family of tasks:\n"
    presets = {family: method.defaults(family) for family in get_args(Family)}
    yield from _described(method.settings, method.settings.first_values(), presets)


def _policies() -> Iterator[str]:
    from safebench.runs.folder import RunFolder
    from safebench.runs.ready import SHIPPED, ready_names

    rows: list[Sequence[str]] = [("POLICY", "ALGORITHM", "LIMIT", "REWARD", "COST")]
    for name in ready_names():
        run = RunFolder(SHIPPED.parent / name)
        result = run.result()
        assert result is not None
        figures = (f"{each:.4g}" for each in (*result.cost_limit, result.reward, *result.cost))
        rows.append((name, run.record().config.algorithm, *figures))
    return _table(rows)


def _policy(name: str) -> Iterator[str]:
    from safebench.runs.folder import RunFolder

    run = RunFolder(f"ready/{name.removeprefix('ready/')}")
    yield run.record().config.model_dump_json(indent=1)


def _tasks() -> Iterator[str]:
    rows = [("TASK", "ENGINES", "STEPS", "COSTS")]
    for name in FAST_TASKS | REFERENCE_TASKS:
        task, engines = REFERENCE_TASKS[name], "fast, " * (name in FAST_TASKS) + "reference"
        rows.append((name, engines, str(task.max_episode_steps), ", ".join(task.cost_groups)))
    return _table(rows)


def _task(name: str) -> Iterator[str]:
    task = resolve_task(name, constraints=0)
    yield f"{task.name}: {task.engine} engine, family {task.family}"
    yield f"Time limit: {task.max_episode_steps or 'none'}"
    if described := task.declaration or REFERENCE_TASKS.get(task.name):
        yield f"Costs (--cost-limit NAME=LIMIT): {', '.join(parts_by_constraint(described))}"
        yield f"Info (--set record_info=KEY,KEY): {', '.join(described.info_keys)}"
    else:
        yield f"Costs (--cost-limit): {', '.join(task.constraints)}"
    if task.declaration:
        yield "\nArguments (--task-arg KEY=VALUE):\n"
        yield from _described(type(task.declaration), task.declaration.model_dump(), {})
    else:
        own = ", and those of its factory" * (task.engine == "custom")
        yield f"Arguments (--task-arg KEY=VALUE): max_episode_steps{own}"


def _suites() -> Iterator[str]:
    rows = []
    for name, file in builtin_suites().items():
        first = file.read_text(encoding="utf-8").partition("\n")[0]
        rows.append((name, first[1:].strip() if first.startswith("#") else ""))
    return _table(rows)


def _suite(name: str) -> Iterator[str]:
    suites = builtin_suites()
    if name not in suites:
        raise unknown_name("suite", name, suites)
    yield suites[name].read_text(encoding="utf-8").rstrip()


def _described(
    kind: type[Declared], values: Mapping[str, Any], presets: Mapping[str, Mapping[str, Any]]
) -> Iterator[str]:
    for key in values:
        others = [
            f"{family}: {_as_typed(preset[key])}"
            for family, preset in presets.items()
            if preset.get(key, values[key]) != values[key]
        ]
        yield f"{key}={_as_typed(values[key])}" + (f"  ({', '.join(others)})" if others else "")
        yield from textwrap.wrap(
            _help_text(kind, key), _WIDTH, initial_indent="    ", subsequent_indent="    "
        )


def _help_text(kind: type[Declared], key: str) -> str:
    field = kind.model_fields[key]
    text = next(filter(None, kind.declarations(key, "description")), "")
    if get_origin(field.annotation) is Literal:
        text += f" One of {', '.join(map(str, get_args(field.annotation)))}."
    return text.strip()


def _as_typed(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def _table(rows: Sequence[Iterable[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(map(str.ljust, row, widths)).rstrip()


_KINDS = {
    "algorithms": (_algorithms, _algorithm),
    "tasks": (_tasks, _task),
    "suites": (_suites, _suite),
    "policies": (_policies, _policy),
}
