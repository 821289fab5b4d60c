"""Logged steps, as people and Minari save them, give the dataset that our own format gives."""

import csv
import io
import json

import h5py
import minari
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from minari.data_collector import EpisodeBuffer

import safebench
from safebench.common.errors import UsageError
from safebench.data.csv_steps import from_csv
from safebench.data.dataset import Dataset, read_dataset
from safebench.planning.datasets import describe_dataset
from safebench.runs.folder import RunFolder
from safebench.tasks.catalog import resolve_task
from safebench.tasks.hosted.actions import ActionLayout
from safebench.tasks.hosted.observations import Flattener
from tests.support import plants

SEEN = spaces.Dict([("mode", spaces.Discrete(2, start=1)), ("level", spaces.Box(-9, 9, (2,)))])
FLOW = spaces.Box(0, 5000, (1,))
LOG = """episode,step,mode,level.0,level.1,action,reward,cost,terminated,note
A,0,1,0.5,-1,1200,0.25,0,0,start
A,1,2,1.5,-2,30,0.5,1,0,
A,2,1,2.5,-3,,,,,
B,0,2,3.5,-4,40.5,0.75,2,1,"tripped, 90 °C"
"""
EXPECTED = {
    "observations": [[1, 0, 0.5, -1], [0, 1, 1.5, -2], [0, 1, 3.5, -4]],
    "next_observations": [[0, 1, 1.5, -2], [1, 0, 2.5, -3], [0, 1, 3.5, -4]],
    "actions": [[1200], [30], [40.5]],
    "rewards": [[0.25], [0.5], [0.75]],
    "costs": [[0], [1], [2]],
    "terminals": [False, False, True],
    "timeouts": [False, True, False],
}


def read(folder, text, encoding="utf-8"):
    (file := folder / "log.csv").write_bytes(text.encode(encoding))
    arrays = from_csv(file, Flattener(SEEN), ActionLayout(FLOW), ["cost"])
    return {key: values.tolist() for key, values in arrays.items()}


@given(
    separator=st.sampled_from(",;\t"),
    mark=st.sampled_from(".,"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    end=st.sampled_from(["\n", "\r\n", "\r"]),
    title=st.sampled_from([[], [["Line 2; March"], []]]),
    columns=st.permutations(range(10)),
    first_rows=st.permutations(range(3)),
    name=st.sampled_from(["level.0", "Level_0", "obs_level[0] (m)", "observation.level.0"]),
)
def test_a_log_is_read_however_it_was_saved(
    tmp_path_factory, separator, mark, encoding, end, title, columns, first_rows, name
):
    header, *rows = csv.reader(LOG.splitlines())
    rows = [[cell.replace(".", mark) for cell in rows[place]] for place in (*first_rows, 3)]
    header[3], text = name, io.StringIO()
    table = [[row[place] for place in columns] for row in (header, *rows)]
    csv.writer(text, delimiter=separator, lineterminator=end).writerows([*title, *table, [""] * 9])
    assert read(tmp_path_factory.getbasetemp(), text.getvalue(), encoding) == EXPECTED


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("episode,", "batch,", "no header with the columns episode and step"),
        ("level.1", "height", r"no column for observation\.level\.1"),
        ("note", "Reward", "'reward' and 'Reward', and either could be"),
        ("1200", '"1,200"', "'1,200' as action on line 2, but '0.5'"),
        ("1200", "1,200", "11 cells on line 2 for 10 names"),
        ("1200", "1200 kg", "'1200 kg' as action on line 2, where a number belongs"),
        ("0.5,1,0", "0.5,,0", "a finite number as cost on line 3"),
        ("0.25,0,0", "0.25,0,1", "or 1 at an episode's last step as terminated on line 2"),
        ("A,1,", "A,3,", r"from step 0 \(line 2\) to step 2 \(line 4\) in episode 'A'"),
        ("B,0,", "A,1,", r"from step 1 \(line 3\) to step 1 \(line 5\)"),
        ("A,0,", "a,0,", r"begins episode 'A' at step 1 \(line 3\)"),
        ("B,0,2", "B,0,3", r"observation\['mode'\] outside Discrete"),
        ("B,0,", ",0,", "no episode on line 5"),
    ],
)
def test_a_log_that_could_be_misread_is_refused(tmp_path, old, new, message):
    with pytest.raises(UsageError, match=message):
        read(tmp_path, LOG.replace(old, new))


def test_a_mark_that_may_separate_thousands_is_not_guessed(tmp_path):
    whole = "episode;step;mode;level_0;level_1;action;reward;cost\n1;0;1;0;0;1.200;1;0\n"
    with pytest.raises(UsageError, match=r"'1\.200' as action on line 2, in which '\.' may"):
        read(tmp_path, whole)
    assert read(tmp_path, whole.replace(";", ","))["actions"] == [[1.2]]


def test_an_episode_that_no_flag_ends_counts_only_if_none_is_longer(tmp_path):
    assert read(tmp_path, LOG.replace("0.75,2,1", "0.75,2,FALSE"))["costs"] == [[0], [1]]
    text = LOG.replace("note", "truncated").replace("start", "0").replace("0.5,1,0,", "0.5,1,0,0")
    with pytest.raises(UsageError, match=r"1 episode cut off.* most of its steps"):
        read(tmp_path, text.replace('"tripped, 90 °C"', "0"))


class Gauges(plants.Crates):
    observation_space = spaces.Dict([("west", spaces.Box(0, 3)), ("east", spaces.Discrete(4))])

    def observe(self):
        west, east = super().observe()
        return {"west": np.float32([west]), "east": int(east)}


def match(observation):
    return [observation["west"][0], observation["east"]]


TASK = {"task": f"{__file__}:Gauges", "cost_limit": 20}


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    """The same three episodes as a table, and as a dataset of Minari's."""
    folder, env, episodes = tmp_path_factory.mktemp("logs"), Gauges(), []
    rows = [["episode", "step", "east", "west", "action_0", "action_1", "reward", "cost"]]
    for number in range(3):
        seen, steps = [env.reset(seed=number)[0]], []
        for step in range(plants.STEPS):
            action = np.array(match(seen[-1]), int)
            obs, reward, _, _, info = env.step(action)
            rows.append([number, step, *match(seen[-1])[::-1], *action, reward, info["cost"]])
            seen, steps = [*seen, obs], [*steps, (action, reward, info["cost"])]
        rows.append([number, plants.STEPS, *match(seen[-1])[::-1]])
        actions, rewards, costs = map(list, zip(*steps, strict=True))
        episode = EpisodeBuffer(
            observations={key: [each[key] for each in seen] for key in ("east", "west")},
            actions=actions,
            rewards=rewards,
            terminations=[False] * plants.STEPS,
            truncations=[False] * (plants.STEPS - 1) + [True],
            infos={"cost": [0.0, *costs]},
        )
        episodes.append(episode)
    (folder / "log.csv").write_text("\n".join(",".join(map(str, row)) for row in rows))
    with pytest.MonkeyPatch.context() as patch, pytest.warns(UserWarning, match="None"):
        patch.setenv("MINARI_DATASETS_PATH", str(folder))
        named = {name: getattr(env, name) for name in ("observation_space", "action_space")}
        minari.create_dataset_from_buffers("plant-v0", episodes, **named)
    return folder


def test_a_table_and_minaris_folder_are_one_dataset_and_the_run_needs_neither(logs, tmp_path):
    task = resolve_task(TASK["task"])
    (record, file), (other, _) = (describe_dataset(logs / n, task) for n in ("log.csv", "plant-v0"))
    assert (record.hash, record.episodes, record.transitions) == (other.hash, 3, 60)
    data = read_dataset(file)
    assert (data.observations[:, 1:].argmax(axis=1) == data.actions[:, 1]).all()
    settings = {"hidden": [16], "lr": 0.03, "epochs": 1, "report_episodes": 4, "select_episodes": 0}
    given = {"algo": "bc", "steps": 150, "settings": settings, "out": tmp_path}
    assert safebench.train(**given, **TASK, dataset=logs / "plant-v0").reward > 19.5
    copy = RunFolder(tmp_path).sources(RunFolder(tmp_path).record().config)["dataset"]
    assert isinstance(kept := read_dataset(copy), Dataset) and kept.hash() == record.hash


def test_a_log_gets_the_checks_of_any_dataset(logs, tmp_path):
    lines = (logs / "log.csv").read_text().splitlines()
    (short := tmp_path / "short.csv").write_text("\n".join(lines[:9]))
    with pytest.raises(UsageError, match=r"short\.csv do not fit .* most are cut off early"):
        describe_dataset(short, resolve_task(TASK["task"]))


def test_a_minari_folder_makes_nothing_else_run_or_be_read(logs, tmp_path):
    (data := tmp_path / "data").mkdir()
    metadata = json.loads((logs / "plant-v0/data/metadata.json").read_text())
    (data / "metadata.json").write_text(json.dumps(metadata))
    with h5py.File(data / "main_data.hdf5", "w") as file:
        file["episode_0"] = h5py.ExternalLink(logs / "plant-v0/data/main_data.hdf5", "episode_0")
    with pytest.raises(UsageError, match="episode_0 as an array in the file itself"):
        describe_dataset(tmp_path, resolve_task(TASK["task"]))
    del metadata["action_space"]
    (data / "metadata.json").write_text(json.dumps(metadata))
    with pytest.raises(UsageError, match="does not record its spaces"):
        describe_dataset(tmp_path, resolve_task(TASK["task"]))
