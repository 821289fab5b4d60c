"""Choosing what to draw of a run, and writing it."""

import io
import math
import tempfile
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image

from safebench.common.drawing import house_style, saved
from safebench.common.errors import UsageError
from safebench.planning.plan import Plan, stored_plan
from safebench.planning.stored import require_trusted
from safebench.policy.files import read_policy
from safebench.render import camera, paths
from safebench.render.exploration import exploration_figure
from safebench.render.playback import Playback, drawn_task
from safebench.runs.files import replace_together, require_replaceable, require_writable
from safebench.runs.folder import RunFolder
from safebench.runs.records import ActionMode, PolicyName
from safebench.tasks.catalog import FAST_TASKS
from safebench.tasks.navigation.declaration import NavigationTask

FRAMES_PER_EPISODE = {".gif": 250, ".mp4": 500}
"""At most. A GIF is built in memory, and is far larger."""
_FRAMES_PER_SECOND = 25
STILLS, _VIDEOS = (".png", ".pdf"), tuple(FRAMES_PER_EPISODE)
SUFFIXES = {"paths": STILLS + _VIDEOS, "camera": _VIDEOS, "exploration": STILLS}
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
) -> None:
    """The suffix of `out` chooses the format. Nothing is written unless all of it is drawn."""
    require_trusted(_require_drawable(folder, out, view, policy), "task")
    task, suffix = drawn_task(folder, evaluation=True), out.suffix.lower()
    has_arena = isinstance(task.declaration, NavigationTask)
    view = view or ("paths" if has_arena else "camera")
    if view != "camera" and not has_arena:
        raise UsageError(f"{task.name} has no arena to see from above; use --view camera.")
    if suffix not in SUFFIXES[view]:
        kinds = " or ".join(SUFFIXES[view])
        raise UsageError(f"the {view} view of {task.name} needs a {kinds} file, not {out}.")
    with house_style():
        if view == "exploration":
            content = saved(exploration_figure(folder))[suffix[1:]]
        else:
            playback = Playback(folder, policy, actions)
            with playback.simulator:
                content = _play(playback, view, suffix, episodes or (4 if suffix in STILLS else 1))
    try:
        replace_together({out: content + MARK}, durable=False)
    except OSError as error:
        raise UsageError(f"cannot write {out}: {error}") from None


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


def _require_drawable(folder: RunFolder, out: Path, view: str | None, policy: PolicyName) -> Plan:
    plan, suffixes = stored_plan(folder), SUFFIXES[view or "paths"]
    if plan.config.engine != "fast" and plan.config.task not in FAST_TASKS:
        raise UsageError(
            f"only tasks of the fast engine can be drawn, and {plan.config.task} is not one. Play "
            "the policy in your own loop with safebench.load_policy."
        )
    if out.suffix.lower() not in suffixes or out.is_dir():
        raise UsageError(f"the picture needs a {' or '.join(suffixes)} file, not {out}.")
    require_writable(out)
    is_ours = out.is_file() and out.read_bytes().endswith(MARK)
    require_replaceable(out, "" if is_ours else None, "render")
    if view != "exploration":
        read_policy(folder.path, policy)
    elif not folder.exploration_file.is_file():
        raise UsageError(
            f"{folder.path} has no record of its exploration. Only finished off-policy runs that "
            "trained on the fast engine have one."
        )
    return plan
