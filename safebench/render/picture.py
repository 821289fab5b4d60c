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
from safebench.render.playback import Playback
from safebench.render.trends import play_trends, trend_figure, trend_table
from safebench.runs.files import replace_together, require_replaceable, require_writable
from safebench.runs.folder import RunFolder
from safebench.runs.records import RunConfig
from safebench.runs.results import ActionMode, PolicyName
from safebench.tasks.catalog import FAST_TASKS
from safebench.tasks.velocity.declaration import VELOCITY_TASKS

_FRAMES_PER_EPISODE = {".gif": 250, ".mp4": 500}
"""At most. A GIF is built in memory, and is far larger."""
_FRAMES_PER_SECOND = 25
_STILLS, _VIDEOS = (".png", ".pdf"), tuple(_FRAMES_PER_EPISODE)
_SUFFIXES = {
    "paths": _STILLS + _VIDEOS,
    "camera": _VIDEOS,
    "exploration": _STILLS,
    "trends": (*_STILLS, ".csv"),
}
_MARK = b"\0\0\0\x1afree%safebench render\n"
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
    config, suffix, runs = stored_plan(folder).config, out.suffix.lower(), [folder, *beside]
    view = _chosen_view(config, view, suffix, bool(beside))
    if suffix not in _SUFFIXES[view] or out.is_dir():
        kinds = " or ".join(_SUFFIXES[view])
        raise UsageError(f"the {view} view of {config.task} needs a {kinds} file, not {out}.")
    require_writable(out)
    if suffix != ".csv":
        is_ours = out.is_file() and out.read_bytes().endswith(_MARK)
        require_replaceable(out, "" if is_ours else None, "render")
    for run in runs:
        _require_drawable(run, view, policy)
    for run in runs:
        require_trusted(stored_plan(run), "task")
    with house_style():
        if view == "trends":
            trends = play_trends(runs, policy, actions, episodes or 1)
            if suffix == ".csv":
                return _write_table(out, trend_table(trends))
            content = saved(trend_figure(trends, config.task))[suffix[1:]]
        elif view == "exploration":
            content = saved(exploration_figure(folder))[suffix[1:]]
        else:
            playback = Playback(folder, policy, actions)
            with playback.simulator:
                content = _play(playback, view, suffix, episodes or (4 if suffix in _STILLS else 1))
    _write(out, content + _MARK)


def _chosen_view(config: RunConfig, asked: str | None, suffix: str, has_others: bool) -> str:
    has_scene = config.engine == "fast" or config.task in FAST_TASKS
    has_arena = config.task not in VELOCITY_TASKS
    if asked is None:
        if has_others or suffix == ".csv" or not has_scene:
            return "trends"
        return "paths" if has_arena else "camera"
    if asked != "trends" and has_others:
        raise UsageError("--beside is only for trends. Use --view trends.")
    if asked != "trends" and not has_scene:
        raise UsageError(f"{config.task} has no scene to draw. Use --view trends.")
    if asked in ("paths", "exploration") and not has_arena:
        raise UsageError(f"{config.task} has no arena to see from above; use --view camera.")
    return asked


def _require_drawable(folder: RunFolder, view: str, policy: PolicyName) -> None:
    if view != "exploration":
        read_policy(folder.path, policy)
    elif not folder.exploration_file.is_file():
        raise UsageError(
            f"{folder.path} has no record of its exploration. Only finished off-policy runs that "
            "trained on the fast engine have one."
        )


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


def _play(playback: Playback, view: str, suffix: str, episodes: int) -> bytes:
    frames = _FRAMES_PER_EPISODE.get(suffix, 1)
    stride = math.ceil((playback.simulator.max_episode_steps or 1) / frames)
    encode = _gif if suffix == ".gif" else _mp4
    if view == "camera":
        return encode(camera.frames(playback, episodes, stride))
    traces = [paths.trace_episode(playback, number) for number in range(episodes)]
    if suffix in _STILLS:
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
