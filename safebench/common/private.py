"""Keeps secrets and the paths of this machine out of all that is meant to be shared.

A run's own folder has its arguments whole, since it needs them. Reports, bundles, certificates,
exports, datasets and live curves get them through a `Redactor`.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

_PLACEHOLDER = "<private"
_SECRET_NAME = re.compile(
    r"secret|passw|passphrase|credential|(key|token|licen[cs]e|auth|(?<![a-z])(pin|pwd))$", re.I
)
_SHORTEST_SECRET = 4
_URL_WITH_SECRET = re.compile(r"\w+://[^\s'\"]*[@?][^\s'\"]+")
_ROOT = r"(?:~\w*/|/|[A-Za-z]:[\\/]|\\\\|file://)"
_PATH_IN_TEXT = re.compile(
    rf"(?<=['\"]){_ROOT}[^'\"\n]+(?=['\"])|(?<![^\s(\[=,]){_ROOT}[^\s'\",)]*[\\/][^\s'\",:)]*"
)


class Redactor:
    """Hides the private values among some arguments and settings, wherever they turn up.

    A value is private if its name is that of a secret, if it is an absolute path, or if it is a URL
    with a password or a query. Different values of one name stay different.
    """

    def __init__(self, arguments: Iterable[Mapping[str, Any]]) -> None:
        by_name = defaultdict(set)
        for name, text in (found for each in arguments for found in _private(each)):
            by_name[name].add(text)
        self.names = {text: name for name, texts in by_name.items() for text in texts}
        """By private value, the argument that has it."""
        self._placeholders = {
            text: _placeholder(text, f" {number}" * (len(texts) > 1))
            for texts in by_name.values()
            for number, text in enumerate(sorted(texts), start=1)
        }

    def values_in(self, text: str) -> str:
        for private in sorted(self._placeholders, key=len, reverse=True):
            text = text.replace(private, self._placeholders[private])
        return text

    def text(self, text: str) -> str:
        """A message, which may also name paths and URLs that no argument does."""
        text = _URL_WITH_SECRET.sub(_placeholder(""), self.values_in(text))
        if len(home := str(Path.home())) > 1:  # It may have spaces, which end any other path.
            text = text.replace(home + "/", "~/")
        return _PATH_IN_TEXT.sub(lambda match: _placeholder(match[0]), text)

    def tree(self, value: Any, name: str = "") -> Any:
        if isinstance(value, Mapping):
            return {key: self.tree(each, _inner(name, key)) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return [self.tree(each, name) for each in value]
        if type(value) is int and _SECRET_NAME.search(name):
            return self._placeholders.get(str(value), value)
        return self.text(value) if isinstance(value, str) else value


def redacted(arguments: Mapping[str, Any]) -> dict[str, Any]:
    return Redactor([arguments]).tree(arguments)


def left_out(arguments: Mapping[str, Any]) -> list[str]:
    """The names of those that have been redacted."""
    return [name for name, value in arguments.items() if _PLACEHOLDER in str(value)]


def _private(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, Mapping):
        for key, each in value.items():
            yield from _private(each, _inner(name, key))
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _private(each, name)
    elif type(value) in (str, int) and len(text := str(value)) >= _SHORTEST_SECRET:
        is_private = _SECRET_NAME.search(name) or _URL_WITH_SECRET.search(text) or _is_path(text)
        if is_private and _PLACEHOLDER not in text:
            yield name, text


def _inner(name: str, key: Any) -> str:
    """All that lies within a secret is one."""
    return name if _SECRET_NAME.search(name) else str(key)


def _is_path(text: str) -> bool:
    return bool(re.match(_ROOT, text))


def _placeholder(text: str, number: str = "") -> str:
    """A file keeps its own name, but a folder may be named after its owner."""
    file = PureWindowsPath(text)  # It knows both separators.
    is_file = _is_path(text) and re.fullmatch(r"\.\w{1,12}", file.suffix) and len(file.parts) > 3
    return f"{_PLACEHOLDER}{number}>" + f"/{file.name}" * bool(is_file)
