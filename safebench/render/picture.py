"""Choosing what to draw of a run, and writing it."""

import math
from pathlib import Path

from safebench.drawing import house_style, saved
from safebench.errors import UsageError
from safebench.planning.stored_code import require_trusted
from safebench.render import camera, paths, video
from safebench.render.exploration import exploration_figure
from safebench.render.playback import Playback, drawn_task
from safebench.render.request import MARK, STILLS, SUFFIXES, require_drawable
from safebench.runs.files import replace_together
from safebench.runs.folder import RunFolder
from safebench.runs.records import ActionMode, PolicyName
from safebench.tasks.navigation.declaration import NavigationTask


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
    require_trusted(require_drawable(folder, out, view, policy), "task")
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
    frames = video.FRAMES_PER_EPISODE.get(suffix, 1)
    stride = math.ceil((playback.simulator.max_episode_steps or 1) / frames)
    if view == "camera":
        return video.encode(camera.film(playback, episodes, stride), suffix)
    traces = [paths.trace_episode(playback, number) for number in range(episodes)]
    if suffix in STILLS:
        return saved(paths.still(playback, traces))[suffix[1:]]
    return video.encode(paths.animation(playback, traces, stride), suffix)
