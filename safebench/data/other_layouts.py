"""Minari's and OmniSafe's ways to store episodes, as arrays with DSRL's names."""

from pathlib import Path

import h5py
import numpy as np

from safebench.common.errors import UsageError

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
    if not isinstance(stored := file[key], h5py.Dataset) or stored.is_virtual or stored.external:
        raise UsageError(f"must hold {key} as an array in the file itself")
    if stored.dtype.kind not in "biuf" or not stored.shape:
        raise UsageError(f"must hold {key} as numbers, one row per step")
    return stored


def from_episode_groups(file: h5py.File) -> Arrays:
    """An episode's reset adds an observation, and perhaps a cost."""
    names = sorted(
        (name for name in file if name.startswith("episode_")), key=lambda n: (len(n), n)
    )
    stored = [
        {ours: stored_array(file, f"{n}/{key}") for key, ours in _MINARI.items()} for n in names
    ]
    require_room(sum(array.size for episode in stored for array in episode.values()))
    episodes = []
    for name, each in zip(names, stored, strict=True):
        steps, episode = len(each["rewards"]), {key: array[()] for key, array in each.items()}
        seen, costs = episode["observations"], episode["costs"]
        if len(seen) != steps + 1 or len(costs) - steps not in (0, 1):
            raise UsageError(f"has {steps:,} rewards in {name}, which do not fit its other arrays")
        ends = np.arange(steps) == steps - 1
        episode["timeouts"] = ends & (episode["terminals"] == 0)
        episode |= {"observations": seen[:-1], "next_observations": seen[1:]}
        episodes.append(episode | {"costs": costs[len(costs) - steps :]})
    return {key: np.concatenate([episode[key] for episode in episodes]) for key in episodes[0]}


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
