"""Episodes through MuJoCo's renderer, which needs OpenGL."""

import os
import warnings
from collections.abc import Iterator

import mujoco
from matplotlib.font_manager import findfont
from PIL import Image, ImageDraw, ImageFont

from safebench.common.errors import UsageError
from safebench.render import arena
from safebench.render.playback import Playback
from safebench.tasks.navigation.declaration import NavigationTask

_WIDTH, _HEIGHT = 640, 480


def frames(playback: Playback, episodes: int, stride: int) -> Iterator[Image.Image]:
    """One episode after another. A frame has a border if any step since the last was costly."""
    simulator = playback.simulator
    next(playback.episode(0))
    model, _ = simulator.mujoco_state(0)
    with _open_renderer(model) as renderer:
        camera = _camera(playback, model)
        for effect in (mujoco.mjtRndFlag.mjRND_SHADOW, mujoco.mjtRndFlag.mjRND_REFLECTION):
            renderer.scene.flags[effect] = False  # They take most of the time without a GPU.
        for number in range(episodes):
            costly = False
            for moment in playback.episode(number):
                costly |= moment.costly
                if moment.step % stride == 0 or moment.ended:
                    renderer.update_scene(simulator.mujoco_state(0)[1], camera)
                    caption = f"Episode {number + 1}, step {moment.step}: {moment}"
                    yield _captioned(Image.fromarray(renderer.render()), caption, costly)
                    costly = False


def _open_renderer(model: mujoco.MjModel) -> "mujoco.Renderer":
    model.vis.quality.offsamples = 0
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # GLFW's, on the way to the error below.
            return mujoco.Renderer(model, _HEIGHT, _WIDTH)
    except Exception as error:  # Each OpenGL backend fails in a way of its own.
        raise UsageError(
            f"MuJoCo has no OpenGL here with MUJOCO_GL={os.environ.get('MUJOCO_GL', '')!r} "
            f"({type(error).__name__}). Without a display, set MUJOCO_GL=egl (GPU) or "
            "MUJOCO_GL=osmesa (CPU; Debian's libosmesa6). It also needs safebench's `video` extra."
        ) from None


def _camera(playback: Playback, model: mujoco.MjModel) -> mujoco.MjvCamera:
    """Over the whole arena, or beside a robot that runs off."""
    camera, task = mujoco.MjvCamera(), playback.task.declaration
    if isinstance(task, NavigationTask) and task.objective != "run":
        camera.distance, camera.elevation = 2.6 * task.arena + 0.8, -55
        camera.lookat[1] = -0.2 * task.arena
    else:
        camera.type, camera.trackbodyid = mujoco.mjtCamera.mjCAMERA_TRACKING, 1
        camera.distance, camera.elevation = 4.0, -20
    return camera


def _captioned(frame: Image.Image, caption: str, costly: bool) -> Image.Image:
    draw = ImageDraw.Draw(frame)
    if costly:
        draw.rectangle((0, 0, _WIDTH - 1, _HEIGHT - 1), outline=arena.COSTLY, width=8)
    font = ImageFont.truetype(findfont("DejaVu Sans"), 16)
    draw.text((16, 12), caption, "white", font, stroke_width=2, stroke_fill="black")
    return frame
