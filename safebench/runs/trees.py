"""Nested state with arrays in it, as one checked safetensors file."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from safebench.runs.files import DamagedFile, replacing, require_known_format
from safebench.runs.migration import migrated
from safebench.runs.records import FORMAT


def save_tree(path: Path, tree: Mapping[str, Any]) -> None:
    """Store nested dicts and lists of arrays and JSON values as one safetensors file."""
    arrays: dict[str, np.ndarray] = {}

    def outline(node: Any, name: str) -> Any:
        if isinstance(node, np.ndarray):
            while name in arrays:  # Keys with slashes can make two paths read alike.
                name += "'"
            arrays[name] = np.require(node, requirements="C")
            return {"$array": name}
        if isinstance(node, Mapping):
            if all(isinstance(key, str) for key in node):
                return {key: outline(item, f"{name}/{key}") for key, item in node.items()}
            items = [[outline(k, name), outline(item, f"{name}/{k}")] for k, item in node.items()]
            return {"$items": items}
        if isinstance(node, list | tuple):
            return [outline(item, f"{name}/{index}") for index, item in enumerate(node)]
        return node.item() if isinstance(node, np.generic) else node

    text = json.dumps({key: outline(item, key) for key, item in tree.items()})
    # One metadata key: safetensors orders several at random, and equal trees must be equal files.
    header = json.dumps({"format": FORMAT, "tree": text, "crc32": _checksum(text, arrays)})
    # Straight to the file: by way of bytes, a replay buffer would be in memory three times.
    with replacing(path) as partial:
        partial.touch()
        usual = partial.stat().st_mode
        try:
            safetensors.numpy.save_file(arrays, partial, {"safebench": header})
        except safetensors.SafetensorError as error:
            raise OSError(f"cannot write {path}: {error}") from None
        partial.chmod(usual)  # safetensors leaves it readable by its owner alone.


def load_tree(path: Path) -> dict[str, Any]:
    """Read what `save_tree` wrote; tuples come back as lists. No code runs."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = json.loads((file.metadata() or {}).get("safebench", "{}"))
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, OSError, ValueError) as error:
        raise DamagedFile(f"cannot read {path}: {error}") from None
    require_known_format(path, header.get("format"))
    if header.get("crc32") != _checksum(header.get("tree", ""), arrays):
        raise DamagedFile(f"{path} is damaged: its checksum does not match.")

    def fill(node: dict[str, Any]) -> Any:
        if "$array" in node:
            if node["$array"] not in arrays:
                raise DamagedFile(f"{path} is damaged: it lacks the array {node['$array']}.")
            return arrays[node["$array"]]
        return {_as_key(key): item for key, item in node["$items"]} if "$items" in node else node

    tree = json.loads(header["tree"], object_hook=fill) | {"format": header["format"]}
    return {key: value for key, value in migrated("tree", tree).items() if key != "format"}


def _as_key(key: Any) -> Any:
    return tuple(map(_as_key, key)) if isinstance(key, list) else key


def _checksum(text: str, arrays: Mapping[str, np.ndarray]) -> int:
    checksum = zlib.crc32(text.encode())
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name].reshape(-1).view(np.uint8).data, checksum)
    return checksum
