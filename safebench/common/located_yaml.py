"""YAML read into values that remember their place, so that each fault can name its line.

The tree is built from the parser's events: no tag is ever constructed, so no code runs, and deep
nesting or multiplying aliases are refused before they cost time. (`yaml.compose` crashes
PyYAML 6.0.2 on deep nesting, and refuses an anchor that is defined again.) Numbers are read as
people type them (`1e6`, `1M`), not by YAML 1.1's rules, under which `010` is 8 and `3e-4` is text.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from safebench.common.errors import UsageError
from safebench.common.parsing import as_value, require_plain_commas
from safebench.common.text import decoded

MAX_BYTES = 2**20
MAX_VALUES = 200_000
MAX_DEPTH = 32
_MAX_FAULTS_SHOWN = 50
_LONGEST_FAULT = 800
_HINTS = {"\t": " Indent with spaces, not tabs.", "`": " Remove the ``` lines around the suite."}
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


@dataclass
class Node:
    """A scalar, a list or a mapping."""

    line: int
    content: "str | list[Node] | dict[str, Node]"
    quoted: bool = False
    size: int = 1
    """How many values it holds once aliases are expanded."""
    height: int = 1

    def value(self) -> Any:
        if isinstance(self.content, dict):
            return {key: node.value() for key, node in self.content.items()}
        if isinstance(self.content, list):
            return [node.value() for node in self.content]
        return self.content if self.quoted else as_value(self.content)

    def items(self) -> "list[Node]":
        """A single value where a list is expected stands for a list of one."""
        return self.content if isinstance(self.content, list) else [self]

    def is_blank(self) -> bool:
        return isinstance(self.content, str) and self.value() is None


@dataclass
class Faults:
    """Everything that is wrong with one file."""

    file: Path
    kind: str = "suite"
    found: dict[tuple[int, str], None] = field(default_factory=dict)

    def add(self, line: int, message: object) -> None:
        text = str(message)
        self.found[line, text[:_LONGEST_FAULT] + "..." * (len(text) > _LONGEST_FAULT)] = None

    @contextmanager
    def at(self, node: Node, named: dict[str, Node] | None = None) -> Iterator[None]:
        """Collect a UsageError's lines. One that quotes a key of `named` takes that key's place."""
        try:
            yield
        except UsageError as error:
            for message in str(error).splitlines():
                quoted = [key for key in named or {} if repr(key) in message]
                first = min(quoted, key=lambda key: message.index(repr(key)), default=None)
                self.add((named[first] if named and first else node).line, message)

    def error(self) -> UsageError:
        lines = [
            f"{self.file}:{line}: {message}"
            for line, message in sorted(self.found, key=lambda fault: fault[0])
        ]
        if len(lines) == 1:
            return UsageError(lines[0])
        hidden = len(lines) - _MAX_FAULTS_SHOWN
        shown = lines[:_MAX_FAULTS_SHOWN] + [f"... and {hidden:,} more."] * (hidden > 0)
        return UsageError("\n".join([f"the {self.kind} has {len(lines):,} faults:", *shown]))

    def fatal(self, line: int, message: str) -> UsageError:
        """The error for a fault that leaves the rest of the file unreadable."""
        self.add(line, message)
        return self.error()


def read_yaml(faults: Faults, text: str | None = None) -> Node:
    """The one document in `faults.file`. Duplicate keys and tags are added to `faults`."""
    text = _read_text(faults.file) if text is None else text
    try:
        events = yaml.parse(text, _LOADER)
        builder = _Builder(events, faults)
        roots = [builder.node(next(events)) for e in events if type(e) is yaml.DocumentStartEvent]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        context = error.context_mark and f" ({error.context} on line {error.context_mark.line + 1})"
        start = "".join(text.splitlines()[line - 1 : line]).lstrip(" ")[:1]
        hint = _HINTS.get(start, "")
        raise faults.fatal(line, f"not valid YAML: {error.problem}{context or ''}.{hint}") from None
    except yaml.YAMLError:
        raise UsageError(f"{faults.file} is not a text file: it has control characters.") from None
    roots = [root for root in roots if not root.is_blank()]
    if len(roots) > 1:
        raise faults.fatal(roots[1].line, "a second YAML document starts here; expected one.")
    return roots[0] if roots else Node(1, {})


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}.") from None
    if len(content) > MAX_BYTES:
        raise UsageError(f"{path} is larger than the limit of {MAX_BYTES // 2**20} MiB.")
    try:
        # No-break spaces come with text copied from a web page.
        return decoded(content).replace("\u00a0", " ")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}:{line}: this is not UTF-8 text. Save it as UTF-8.") from None


class _Builder:
    def __init__(self, events: Iterator[Any], faults: Faults) -> None:
        self._events, self._faults = events, faults
        self._anchors: dict[str, Node] = {}

    def node(self, event: Any, depth: int = 0) -> Node:
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._faults.fatal(line, f"*{event.anchor} names no earlier &{event.anchor}.")
            return self._anchors[event.anchor]
        if event.tag:
            self._faults.add(line, f"YAML tags are not accepted, got {event.tag!r}.")
        if isinstance(event, yaml.ScalarEvent):
            node = Node(line, event.value, quoted=bool(event.style))
        else:
            node = self._collection(line, isinstance(event, yaml.MappingStartEvent), depth)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _collection(self, line: int, is_mapping: bool, depth: int) -> Node:
        children: list[Node] = []
        size = height = 1
        typed, end = list[str](), None
        while depth + height <= MAX_DEPTH and size <= MAX_VALUES:
            event = next(self._events)
            if isinstance(event, yaml.CollectionEndEvent):
                content = self._mapping(children) if is_mapping else children
                with self._faults.at(Node(line, "")):
                    require_plain_commas("".join(typed))
                return Node(line, content, size=size, height=height)
            children.append(self.node(event, depth + 1))
            if not is_mapping:
                is_bare = isinstance(event, yaml.ScalarEvent) and not event.style
                typed += ["," if end == event.start_mark.index - 1 else ", "]
                typed += [event.value if is_bare and "," not in event.value else "_"]
                end = event.end_mark.index
            size, height = size + children[-1].size, max(height, children[-1].height + 1)
        limit = f"{MAX_VALUES:,} values" if size > MAX_VALUES else f"{MAX_DEPTH} levels of nesting"
        raise self._faults.fatal(line, f"this is past the limit of {limit}.")

    def _mapping(self, children: list[Node]) -> dict[str, Node]:
        merged: dict[str, Node] = {}
        own: dict[str, Node] = {}
        for key, item in zip(children[::2], children[1::2], strict=True):
            if not isinstance(key.content, str):
                self._faults.add(key.line, "a key must be a name, not a list or a mapping.")
            elif key.content == "<<":
                for source in item.items():
                    if isinstance(source.content, dict):
                        merged = source.content | merged
                    else:
                        self._faults.add(key.line, "<< merges mappings only.")
            elif key.content in own:
                first = own[key.content].line
                self._faults.add(key.line, f"{key.content!r} is given twice; see line {first}.")
            else:  # A block's own line is that of its first item; the key's line reads better.
                own[key.content] = replace(item, line=key.line)
        return merged | own
