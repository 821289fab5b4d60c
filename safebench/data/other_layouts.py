"""Minari's and OmniSafe's ways to store episodes, as arrays with DSRL's names."""

import json
import math
import operator
from collections.abc import Iterable, Sequence
from functools import reduce
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from safebench.common.errors import UsageError
from safebench.tasks.hosted.actions import ActionLayout
from safebench.tasks.hosted.costs import named_in
from safebench.tasks.hosted.observations import Flattener

MOST_VALUES = 2**31
"""In one file, which is read whole: 8 GiB in single precision."""
Arrays = dict[str, np.ndarray]
_OMNISAFE = {"obs": "observations", "next_obs": "next_observations", "action": "actions"}
_OMNISAFE |= {"reward": "rewards", "cost": "costs"}
_MINARI = {"actions": "actions", "rewards": "rewards", "infos/cost": "costs"}
_MINARI |= {"terminations": "terminals", "truncations": "timeouts", "observations": "observations"}


def require_room(values: int) -> None:
    if values > MOST_VALUES:
        raise UsageError(f"has {values:,} values, more than the limit of {MOST_VALUES:,}")


def stored_array(file: h5py.Group, key: str) -> h5py.Dataset:
    """A file may point to others, which were not given and are not read."""
    parts = key.split("/")
    for end in range(1, len(parts) + 1):
        if isinstance(file.get("/".join(parts[:end]), getlink=True), h5py.ExternalLink | None):
            raise UsageError(f"must hold {key} as an array in the file itself")
    stored = file[key]
    # A soft link can lead to an external one.
    is_own_array = isinstance(stored, h5py.Dataset) and stored.file == file.file
    if not is_own_array or stored.is_virtual or stored.external:
        raise UsageError(f"must hold {key} as an array in the file itself")
    if stored.dtype.kind not in "biuf" or not stored.shape:
        raise UsageError(f"must hold {key} as numbers, one row per step")
    return stored


def from_episode_groups(file: h5py.File) -> Arrays:
    """Minari's HDF5 file without its folder, which Minari itself cannot open."""
    names = sorted(
        (name for name in file if name.startswith("episode_")), key=lambda n: (len(n), n)
    )
    stored = [
        {ours: stored_array(file, f"{n}/{key}") for key, ours in _MINARI.items()} for n in names
    ]
    require_room(sum(array.size for episode in stored for array in episode.values()))
    episodes = ({key: array[()] for key, array in each.items()} for each in stored)
    return _joined(zip(names, episodes, strict=True))


def from_minari(
    folder: Path, observations: Flattener, actions: ActionLayout, constraints: Sequence[str]
) -> Arrays:
    """A dataset's folder, in any of Minari's formats. Parts of a Dict are found by their keys."""
    data = folder / "data" if (folder / "data").is_dir() else folder
    if not (data / "metadata.json").is_file():
        raise UsageError("is a folder, but not Minari's: it has no data/metadata.json")
    if find_spec("minari") is None:
        raise UsageError("needs one more package: pip install 'safebench[minari]'")
    import minari

    try:
        # Without them, Minari would build the environment that the metadata names.
        metadata = json.loads((data / "metadata.json").read_bytes())
        if not {"observation_space", "action_space"} <= metadata.keys():
            raise UsageError("does not record its spaces in metadata.json")
        for file in data.glob("*.hdf5"):
            _require_self_contained(file)
        stored = minari.MinariDataset(data)
        require_room(stored.total_steps * (2 * observations.width + actions.width))
        return _joined(
            (f"episode {each.id}", _of_minari(each, observations, actions, constraints))
            for each in stored.iterate_episodes()
        )
    except UsageError:
        raise
    except (
        AssertionError,
        AttributeError,
        ImportError,
        LookupError,
        TypeError,
        ValueError,
    ) as error:
        raise UsageError(f"cannot be read by Minari: {type(error).__name__}: {error}") from None


def _require_self_contained(path: Path) -> None:
    with h5py.File(path, "r", locking=False) as file:

        def leads_outside(name: str, link: Any) -> str | None:
            if not isinstance(link, h5py.HardLink):
                return name
            is_array = isinstance(stored := file[name], h5py.Dataset)
            return name if is_array and (stored.is_virtual or stored.external) else None

        if name := file.visititems_links(leads_outside):
            raise UsageError(f"must hold {name} as an array in the file itself")


def _of_minari(
    episode: Any, observations: Flattener, actions: ActionLayout, constraints: Sequence[str]
) -> Arrays:
    infos, seen = episode.infos or {}, episode.observations
    if "cost" not in infos and not named_in(infos):
        raise UsageError("has no cost in its infos. Collect it with record_infos=True")
    is_flat = isinstance(seen, np.ndarray) and seen[0].size == observations.width
    named = infos["cost"] if isinstance(infos.get("cost"), dict) else {}
    named = {name: infos[f"cost_{name}"] for name in named_in(infos)} | named
    if named.keys() >= set(constraints):
        costs = np.column_stack([named[name] for name in constraints])
    elif isinstance(total := infos.get("cost"), np.ndarray) and not named.keys() & set(constraints):
        costs = total.reshape(len(total), -1)
    else:
        raise UsageError(f"has the costs {', '.join(named)}, and not {', '.join(constraints)}")
    return {
        "observations": seen
        if is_flat
        else observations.encoded(_side_by_side(seen, observations)),
        "actions": _side_by_side(episode.actions, actions),
        "rewards": episode.rewards,
        "costs": costs,
        "terminals": episode.terminations,
    }


def _side_by_side(batch: Any, layout: Flattener | ActionLayout) -> np.ndarray:
    parts = []
    for leaf in layout.leaves:
        try:
            part = np.asarray(reduce(operator.getitem, leaf.keys, batch), float)
            parts.append(part.reshape(len(part), math.prod(leaf.space.shape)))
        except (LookupError, TypeError, ValueError):
            raise UsageError(f"has no {leaf.name} that fits {leaf.space}") from None
    return np.hstack(parts)


def _joined(episodes: Iterable[tuple[str, Arrays]]) -> Arrays:
    """An episode's reset adds an observation, and perhaps a cost."""
    found = []
    for name, episode in episodes:
        steps, seen, costs = len(episode["rewards"]), episode["observations"], episode["costs"]
        if len(seen) != steps + 1 or len(costs) - steps not in (0, 1):
            raise UsageError(f"has {steps:,} rewards in {name}, which do not fit its other arrays")
        episode["timeouts"] = (np.arange(steps) == steps - 1) & (episode["terminals"] == 0)
        episode |= {"observations": seen[:-1], "next_observations": seen[1:]}
        found.append(episode | {"costs": costs[len(costs) - steps :]})
    if not found:
        raise UsageError("has no episodes")
    return {key: np.concatenate([episode[key] for episode in found]) for key in found[0]}


def from_npz(path: Path) -> Arrays:
    """One flag marks both kinds of end. The longest episodes count as ended by a time limit."""
    with np.load(path, allow_pickle=False) as file:
        if missing := [key for key in (*_OMNISAFE, "done") if key not in file]:
            raise UsageError(
                f"lacks {', '.join(missing)}; it needs {', '.join(_OMNISAFE)} and done"
            )
        require_room(sum(member.file_size for member in file.zip.infolist()) // 8)
        arrays, done = {ours: file[key] for key, ours in _OMNISAFE.items()}, file["done"].ravel()
    ends = np.flatnonzero(done)
    lengths, timeouts = np.diff(ends, prepend=-1), np.zeros(len(done), bool)
    timeouts[ends[lengths == lengths.max(initial=0)]] = True
    return arrays | {"terminals": np.where(timeouts, 0, done), "timeouts": timeouts}
