import errno
import json

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from safebench.common.errors import UsageError
from safebench.runs.csv_log import CsvLog
from safebench.runs.files import DamagedFile, replace_file
from safebench.runs.trees import load_tree, save_tree

ARRAYS = arrays(
    st.sampled_from(["f4", "f8", "i8", "u1", "?"]), array_shapes(min_dims=0, min_side=0)
)
LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3) | ARRAYS
KEYS = st.text("a0/", max_size=3)
TREES = st.recursive(
    LEAVES,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS | st.integers(0, 1), inner),
    max_leaves=6,
)


@given(TREES)
def test_a_tree_comes_back_as_it_was(tmp_path_factory, tree):
    file = tmp_path_factory.getbasetemp() / "tree.safetensors"
    save_tree(file, {"tree": tree})
    assert repr(load_tree(file)) == repr({"tree": tree})


def test_arrays_whose_paths_read_alike_stay_apart(tmp_path):
    tree = {"a": {"b": np.zeros(1), 0: np.ones(2), "0": np.ones(3)}, "a/b": np.ones(4)}
    save_tree(tmp_path / "tree", tree)
    np.testing.assert_equal(load_tree(tmp_path / "tree"), tree)


def test_no_cut_or_changed_byte_goes_unnoticed(tmp_path):
    file, tree = tmp_path / "tree", {"weights": np.arange(3.0), "steps": 17}
    save_tree(file, tree)
    whole = file.read_bytes()
    for place in range(len(whole)):
        flipped = whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]
        for damaged in (whole[:place], flipped):
            file.write_bytes(damaged)
            with pytest.raises(UsageError, match=r"damaged|cannot read|format"):
                load_tree(file)


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    header = {"safebench": json.dumps({"format": 99})}
    safetensors.numpy.save_file({}, tmp_path / "tree", header)
    with pytest.raises(UsageError, match=r"format 99.*Upgrade") as refusal:
        load_tree(tmp_path / "tree")
    assert not isinstance(refusal.value, DamagedFile)


def test_a_tree_is_as_readable_to_others_as_any_file(tmp_path):
    save_tree(tmp_path / "tree", {})
    (tmp_path / "plain").touch()
    assert len({path.stat().st_mode for path in tmp_path.iterdir()}) == 1


def test_a_failed_write_leaves_the_old_file_and_no_other(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError("No space left on device")

    replace_file(tmp_path / "file", b"old")
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        replace_file(tmp_path / "file", b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_a_log_takes_late_columns_and_drops_a_torn_line(tmp_path):
    log = CsvLog(tmp_path / "log.csv")
    log.append([{"a": 1}])
    log.append([{"a": 2, 'b, "c"': 0.1 + 0.2}, {"a": 3}])
    with log.path.open("a") as file:
        file.write("4")
    assert [row['b, "c"'] for row in log.rows()] == ["", "0.30000000000000004", ""]
    log.cut_back(2)
    log.append([{"a": 5}])
    assert [row["a"] for row in log.rows()] == ["1", "2", "5"]


@pytest.mark.parametrize(
    "write",
    [
        lambda path: replace_file(path, b"new"),
        lambda path: save_tree(path, {}),
        lambda path: CsvLog(path).append([{"a": 2}]),
    ],
)
def test_a_full_disk_is_reported_with_the_file(tmp_path, monkeypatch, write):
    def full_disk(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "kept").write_text("a\n1\n")
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match=r"No space left.*cannot write: '.*kept'"):
        write(tmp_path / "kept")


@given(st.text(st.characters(codec="utf-8", exclude_characters="\ufffd")))
def test_a_column_may_have_any_name(tmp_path_factory, name):
    log = CsvLog(tmp_path_factory.getbasetemp() / "names.csv")
    log.cut_back(0)
    rows = [{"a": str(number), f"cost.{name}": "2"} for number in range(2)]
    for row in rows:
        log.append([row])
    assert log.rows() == rows
