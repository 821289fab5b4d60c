"""Frames as the bytes of a GIF or an MP4."""

import io
import tempfile
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image

from safebench.errors import UsageError

FRAMES_PER_EPISODE = {".gif": 250, ".mp4": 500}
"""At most. A GIF is built in memory, and is far larger."""
_FRAMES_PER_SECOND = 25


def encode(frames: Iterator[Image.Image], suffix: str) -> bytes:
    return _gif(frames) if suffix == ".gif" else _mp4(frames)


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
