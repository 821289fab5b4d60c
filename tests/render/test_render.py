"""`safebench render`, and the record of exploration that it draws."""

import os
import shutil
import subprocess
import sys
from ctypes.util import find_library

import numpy as np
import pytest
from PIL import Image

import safebench
from safebench.cli.main import main
from safebench.render import arena, paths
from safebench.render.exploration import steps_by_square
from safebench.render.playback import Playback
from safebench.runs.folder import RunFolder
from safebench.runs.trees import load_tree
from safebench.tasks.catalog import resolve_task
from safebench.tasks.navigation.scene import Shape
from safebench.tasks.navigation.simulator import NavigationSimulator

SMALL = {"hidden": [8], "num_envs": 2, "epochs": 4, "select_episodes": 0, "report_episodes": 4}
EXPLORER = {
    "algo": "sac-lag",
    "task": "SafetyPointCircle1-v0",
    # The robot starts on either side of these walls.
    "task_args": {"max_episode_steps": 30, "wall_distance": 0.4},
    "steps": 240,
    "settings": SMALL | {"warmup_steps": 120, "collect_steps": 20, "rnd_weight": 1},
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = RunFolder(tmp_path_factory.mktemp("explorer"))
    safebench.train(out=folder.path, **EXPLORER)
    return folder


@pytest.fixture(scope="module")
def hopper(tmp_path_factory):
    out, task = tmp_path_factory.mktemp("hopper"), "SafetyHopperVelocity-v1"
    limit = {"max_episode_steps": 5}
    safebench.train(algo="ppo", task=task, task_args=limit, steps=40, settings=SMALL, out=out)
    return out


def render_alone(*words, gl):
    """In a process of its own, as MuJoCo chooses its OpenGL on import."""
    environment = {k: v for k, v in os.environ.items() if "DISPLAY" not in k} | {"MUJOCO_GL": gl}
    command = [sys.executable, "-m", "safebench", "render", *words]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_the_paths_are_the_reported_episodes_with_their_costly_steps_marked(run):
    playback = Playback(run, "last", "greedy")
    traces = [paths.trace_episode(playback, number) for number in range(4)]
    recorded = run.episodes("report").query("policy == 'last' and actions == 'greedy'")
    assert [t.moments[-1].reward for t in traces] == pytest.approx(
        recorded["reward"].tolist(), abs=1e-4
    )
    assert recorded["cost"].min() < recorded["cost"].max()
    for axes, cost in zip(paths.still(playback, traces).axes, recorded["cost"], strict=True):
        path, marks, _ = (line.get_xydata() for line in axes.lines)
        assert len(marks) == cost
        assert marks.tolist() == [place for place in path[1:].tolist() if abs(place[0]) > 0.4]


def test_a_shape_points_along_its_heading():
    nose = arena.patch_of(Shape("point", 1.0, 2.0, np.pi / 2, 0.1)).get_xy()[0]
    assert nose == pytest.approx([1.0, 2.15])


@pytest.mark.parametrize("words", ["a.png", "a.PDF", "a.png --view exploration"])
def test_stills_are_written(run, tmp_path, words):
    name, *flags = words.split()
    assert main(["render", str(run.path), "--out", str(tmp_path / name), *flags]) == 0
    assert (tmp_path / name).read_bytes()[1:4] == name[-3:].upper().encode()


def test_an_animation_needs_no_opengl(run, tmp_path):
    assert render_alone(run.path, "--out", tmp_path / "a.gif", gl="disable").returncode == 0
    with Image.open(tmp_path / "a.gif") as animation:
        assert animation.n_frames == 31


@pytest.mark.slow
@pytest.mark.skipif(not find_library("OSMesa"), reason="needs OSMesa")
def test_the_camera_films_where_opengl_works(run, hopper, tmp_path):
    imageio = pytest.importorskip("imageio.v2")
    for folder, name, count in ((run.path, "a.mp4", 31), (hopper, "a.gif", 6)):
        done = render_alone(folder, "--view=camera", "--out", tmp_path / name, gl="osmesa")
        assert done.returncode == 0, done.stderr
        frames = imageio.mimread(tmp_path / name)
        assert len(frames) == count
        assert frames[-1][100:400, 100:500].std() > 10  # A scene, and not only its caption.


def test_the_camera_says_what_to_set_where_it_does_not(hopper, tmp_path):
    done = render_alone(hopper, "--out", tmp_path / "a.gif", gl="disable")
    assert (done.returncode, list(tmp_path.iterdir())) == (2, [])
    assert "MUJOCO_GL=osmesa" in done.stderr


def test_bad_requests_are_refused(run, hopper, tmp_path, capsys):
    bare = shutil.copytree(run.path, tmp_path / "bare", ignore=shutil.ignore_patterns("*.safe*"))
    for folder, words, message in (
        (tmp_path, "a.png", "not a run folder"),
        (run.path, "a.jpg", "needs a .png or .pdf or .gif or .mp4 file"),
        (run.path, "a.png --episodes 10", "'episodes' cannot be"),
        (hopper, "a.png", "needs a .gif or .mp4 file"),
        (hopper, "a.png --view paths", "no arena"),
        (bare, "a.png", "there is no policy"),
        (bare, "a.png --view exploration", "no record of its exploration"),
    ):
        name, *flags = words.split()
        assert main(["render", str(folder), "--out", str(tmp_path / name), *flags]) == 2
        assert message in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [bare]


def test_every_training_step_is_counted_once_even_across_a_resume(run, tmp_path):
    assert load_tree(run.exploration_file)["steps"].sum() == 240
    with safebench.make_trainer(out=tmp_path, **EXPLORER) as trainer:
        next(trainer)
    safebench.train(out=tmp_path, **EXPLORER)
    assert RunFolder(tmp_path).exploration_file.read_bytes() == run.exploration_file.read_bytes()


def test_visits_are_mapped_with_y_as_rows():
    record = {"corners": np.array([[-2, 1], [0, 0], [2, 0]]), "steps": np.array([5, 7, 9])}
    expected = np.zeros((4, 4))
    expected[3, 0], expected[2, 2] = 5, 7
    assert steps_by_square(record, 0.2).tolist() == expected.tolist()


@pytest.mark.parametrize("task", ["SafetyPointButton1-v0", "SafetyCarPush1-v0"])
def test_the_bonus_is_mapped_with_what_a_robot_there_would_observe(task):
    simulator = NavigationSimulator(resolve_task(task), 2)
    first = simulator.reset(np.arange(2), np.array([5, 6]))[0]
    assert simulator.observe_from(*simulator.places()[0])[0] == pytest.approx(first)
    assert not simulator.observe_from(50, 50)[:, -48:].any()
