"""Choosing what to draw of a run, and writing it."""

import io
import math
import os
import tempfile
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image

from safebench.common.drawing import house_style, saved
from safebench.common.errors import UsageError
from safebench.planning.plan import stored_plan
from safebench.planning.stored import require_trusted
from safebench.policy.files import read_policy
from safebench.render import camera, paths
from safebench.render.exploration import exploration_figure
from safebench.render.playback import Playback, drawn_task
from safebench.render.trends import play_trends, trend_figure, trend_table
from safebench.runs.files import replace_together, require_replaceable, require_writable
from safebench.runs.folder import RunFolder
from safebench.runs.results import ActionMode, PolicyName
from safebench.tasks.catalog import FAST_TASKS
from safebench.tasks.navigation.declaration import NavigationTask

FRAMES_PER_EPISODE = {".gif": 250, ".mp4": 500}
"""At most. A GIF is built in memory, and is far larger."""
_FRAMES_PER_SECOND = 25
STILLS, _VIDEOS = (".png", ".pdf"), tuple(FRAMES_PER_EPISODE)
SUFFIXES = {"paths": STILLS + _VIDEOS, "camera": _VIDEOS, "exploration": STILLS}
SUFFIXES |= {"trends": (*STILLS, ".csv")}
MARK = b"\0\0\0\x1afree%safebench render\n"
"""Ends each picture. To MP4 it is a box of padding, and the other formats ignore it."""


def render(
    folder: RunFolder,
    out: Path,
    *,
    view: str | None = None,
    policy: PolicyName = "best",
    actions: ActionMode = "greedy",
    episodes: int | None = None,
    beside: Sequence[RunFolder] = (),
) -> None:
    """The suffix of `out` chooses the format. Nothing is written unless all of it is drawn."""
    config, suffix = stored_plan(folder).config, out.suffix.lower()
    has_scene = config.engine == "fast" or config.task in FAST_TASKS
    view = view or ("trends" if beside or suffix == ".csv" or not has_scene else None)
    if view != "trends" and (beside or not has_scene):
        fault = "--beside is only for trends" if beside else f"{config.task} has no scene to draw"
        raise UsageError(f"{fault}. Use --view trends.")
    for each in (folder, *beside):
        _require_drawable(each, out, view, policy)
    for each in (folder, *beside):
        require_trusted(stored_plan(each), "task")
    with house_style():
        if view == "trends":
            trends = play_trends([folder, *beside], policy, actions, episodes or 1)
            if suffix == ".csv":
                return _write_table(out, trend_table(trends))
            content = saved(trend_figure(trends, config.task))[suffix[1:]]
        else:
            content = _scene(folder, out, view, policy, actions, episodes)
    _write(out, content + MARK)


def _write_table(out: Path, content: bytes) -> None:
    """A table can carry no mark, and a user's own log looks the same, so none is replaced."""
    if os.path.lexists(out) and not (out.is_file() and out.read_bytes() == content):
        raise UsageError(f"{out} exists already. Move or delete it, or choose another place.")
    _write(out, content)


def _write(out: Path, content: bytes) -> None:
    try:
        replace_together({out: content}, durable=False)
    except OSError as error:
        raise UsageError(f"cannot write {out}: {error}") from None


def _scene(
    folder: RunFolder,
    out: Path,
    view: str | None,
    policy: PolicyName,
    actions: ActionMode,
    episodes: int | None,
) -> bytes:
    task, suffix = drawn_task(folder, evaluation=True), out.suffix.lower()
    has_arena = isinstance(task.declaration, NavigationTask)
    view = view or ("paths" if has_arena else "camera")
    if view != "camera" and not has_arena:
        raise UsageError(f"{task.name} has no arena to see from above; use --view camera.")
    if suffix not in SUFFIXES[view]:
        kinds = " or ".join(SUFFIXES[view])
        raise UsageError(f"the {view} view of {task.name} needs a {kinds} file, not {out}.")
    if view == "exploration":
        return saved(exploration_figure(folder))[suffix[1:]]
    playback = Playback(folder, policy, actions)
    with playback.simulator:
        return _play(playback, view, suffix, episodes or (4 if suffix in STILLS else 1))


def _play(playback: Playback, view: str, suffix: str, episodes: int) -> bytes:
    frames = FRAMES_PER_EPISODE.get(suffix, 1)
    stride = math.ceil((playback.simulator.max_episode_steps or 1) / frames)
    encode = _gif if suffix == ".gif" else _mp4
    if view == "camera":
        return encode(camera.frames(playback, episodes, stride))
    traces = [paths.trace_episode(playback, number) for number in range(episodes)]
    if suffix in STILLS:
        return saved(paths.still(playback, traces))[suffix[1:]]
    return encode(paths.animation(playback, traces, stride))


def _gif(frames: Iterator[Image.Image]) -> bytes:
    first, *rest = (frame.quantize(method=Image.Quantize.FASTOCTREE) for frame in frames)
    content, milliseconds = io.BytesIO(), 1000 // _FRAMES_PER_SECOND
    first.save(
        content,
        "gif",
        save_all=True,
        append_images=rest,
        duration=milliseconds,
        loop=0,
        optimize=False,
    )
    return content.getvalue()


def _mp4(frames: Iterator[Image.Image]) -> bytes:
    if not (find_spec("imageio") and find_spec("imageio_ffmpeg")):
        raise UsageError("an .mp4 needs safebench's `video` extra; a .gif does not.")
    import imageio.v2 as imageio

    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "video.mp4")
        with imageio.get_writer(file, fps=_FRAMES_PER_SECOND, macro_block_size=2) as writer:
            for frame in frames:
                writer.append_data(np.asarray(frame))
        return file.read_bytes()


def _require_drawable(folder: RunFolder, out: Path, view: str | None, policy: PolicyName) -> None:
    suffixes = SUFFIXES[view or "paths"]
    if out.suffix.lower() not in suffixes or out.is_dir():
        raise UsageError(f"the picture needs a {' or '.join(suffixes)} file, not {out}.")
    require_writable(out)
    if out.suffix.lower() != ".csv":
        is_ours = out.is_file() and out.read_bytes().endswith(MARK)
        require_replaceable(out, "" if is_ours else None, "render")
    if view != "exploration":
        read_policy(folder.path, policy)
    elif not folder.exploration_file.is_file():
        raise UsageError(
            f"{folder.path} has no record of its exploration. Only finished off-policy runs that "
            "trained on the fast engine have one."
        )
