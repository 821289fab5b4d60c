from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from safebench.common.errors import UsageError
from safebench.data.dataset import KEYS, read_dataset, write_dataset

THREE_EPISODES = {
    "observations": np.arange(12.0).reshape(6, 2),
    "next_observations": np.arange(12.0).reshape(6, 2) + 2,
    "actions": np.linspace(-1, 1, 6)[:, None],
    "rewards": np.arange(6.0),
    "costs": np.array([1.0, 0, 0, 1, 1, 1]),
    "terminals": np.array([0, 1, 0, 0, 0, 0], bool),
    "timeouts": np.array([0, 0, 1, 0, 0, 1], bool),
}
HASH = "2a5d593b2db097db"


def saved(folder, attributes=None, **changes):
    """As DSRL's own files are: plain arrays, with no attributes."""
    with h5py.File(path := folder / "data.hdf5", "w") as file:
        file.attrs.update(attributes or {})
        for key, values in (THREE_EPISODES | changes).items():
            if values is not None:
                file[key] = values
    return path


def test_three_episodes_go_there_and_back(tmp_path):
    data = read_dataset(saved(tmp_path))
    reward, cost = data.totals()
    assert (reward.tolist(), cost.tolist()) == ([1, 2, 12], [[1], [0], [3]])
    write_dataset(tmp_path / "again.hdf5", data)
    with h5py.File(tmp_path / "again.hdf5") as file:
        assert set(file) == set(THREE_EPISODES)
        for key, values in THREE_EPISODES.items():
            assert file[key][()] == pytest.approx(values)


def test_format_1_is_still_read_and_has_the_same_hash():
    data = read_dataset(Path(__file__).parents[1] / "golden/format_1/dataset.hdf5")
    assert (data.hash(), data.task, data.constraints) == (HASH, "lift.py:Lift", ("jolt",))
    assert data.task_args == {"speed_limit": 2}


@pytest.mark.parametrize(
    "changes",
    [
        {key: THREE_EPISODES[key].astype(">f4") for key in KEYS},
        {key: THREE_EPISODES[key].reshape(6, -1) for key in KEYS},
        {key: THREE_EPISODES[key].astype(np.uint8) for key in ("costs", "terminals")},
        {"actions": THREE_EPISODES["actions"][:, 0]},
        {"timeouts": np.arange(6) == 2},
        {"infos/goal": np.zeros(2)},
    ],
)
def test_ordinary_variations_are_the_same_dataset(tmp_path, changes):
    assert read_dataset(saved(tmp_path, **changes)).hash() == HASH


@pytest.mark.parametrize("key", KEYS)
def test_every_key_is_part_of_the_hash(tmp_path, key):
    values = THREE_EPISODES[key].copy()
    values[3] = not values[3].any()
    assert read_dataset(saved(tmp_path, **{key: values})).hash() != HASH


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"costs": None, "timeouts": None}, "lacks costs, timeouts"),
        ({"rewards": np.zeros(5)}, "6 observations but 5 rewards"),
        ({"rewards": np.zeros((6, 2))}, "one value of rewards per step"),
        ({"rewards": 1.0}, "rewards as numbers"),
        ({"actions": [b"left"] * 6}, "actions as numbers"),
        ({"next_observations": np.zeros((6, 3))}, r"next_observations of \(6, 3\)"),
        ({"costs": [0, 0, 0, np.nan, 0, 0]}, "nan in row 3 of costs"),
        ({"rewards": [0, 1e300, 0, 0, 0, 0]}, "inf in row 1 of rewards"),
        ({"terminals": [0, 0, 2, 0, 0, 0]}, "row 2 of terminals; it must be 0 or 1"),
        ({key: values[:0] for key, values in THREE_EPISODES.items()}, "is empty"),
        ({"costs": h5py.ExternalLink("other.hdf5", "costs")}, "costs as an array in the file"),
        ({"attributes": {"safebench_format": 2}}, "has format 2"),
    ],
)
def test_a_faulty_file_is_refused_with_its_cause(tmp_path, changes, message):
    with pytest.raises(UsageError, match=message):
        read_dataset(saved(tmp_path, **changes))


def test_a_soft_link_is_followed_only_within_the_file(tmp_path):
    link = h5py.SoftLink("/target")
    inside = read_dataset(saved(tmp_path, costs=link, target=np.full(6, 7.0)))
    assert inside.costs[:, 0].tolist() == [7] * 6
    other = (tmp_path / "data.hdf5").rename(tmp_path / "other.hdf5")
    with pytest.raises(UsageError, match="costs as an array in the file"):
        read_dataset(saved(tmp_path, costs=link, target=h5py.ExternalLink(other, "target")))


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with h5py.File(tmp_path / "huge.hdf5", "w") as file:
        for key in KEYS:
            file.create_dataset(key, (10**11,), "f4", chunks=True)
    with pytest.raises(UsageError, match="more than the limit"):
        read_dataset(tmp_path / "huge.hdf5")


@pytest.mark.parametrize("chunks", [None, True])
def test_a_small_file_that_claims_to_be_large_is_refused_unread(tmp_path, chunks):
    with h5py.File(tmp_path / "hollow.hdf5", "w") as file:
        for key in KEYS:
            stored = file.create_dataset(key, (10**8,), "f4", chunks=chunks)
            if chunks:
                stored[0] = 1
    with pytest.raises(UsageError, match=r"shape \(100000000,\), but does not hold them"):
        read_dataset(tmp_path / "hollow.hdf5")


def test_a_file_larger_than_memory_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("safebench.data.dataset.memory_of_a_process", lambda: 200)
    with pytest.raises(UsageError, match="of memory"):
        read_dataset(saved(tmp_path))


@given(st.floats(0, 0.99))
def test_a_file_cut_short_is_refused(tmp_path_factory, share):
    path = saved(tmp_path_factory.getbasetemp())
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(UsageError, match="cannot read"):
        read_dataset(path)
