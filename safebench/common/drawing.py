"""What plots and renders share: Matplotlib's settings, and saving a figure."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.patheffects import Normal
from matplotlib.text import Text
from PIL import Image

_SETTINGS: dict[Any, Any] = {
    "font.size": 8.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": 8.5,
    "axes.titley": 1.0,
    "grid.color": "#E8E8E8",
    "grid.linewidth": 0.6,
    "lines.linewidth": 1.4,
    "lines.markersize": 4.5,
    "xtick.bottom": False,
    "ytick.left": False,
    "text.parse_math": False,  # A label such as $x$ stays as it was typed.
}


@contextmanager
def house_style() -> Iterator[None]:
    """Our settings, whatever the user's matplotlibrc says, and theirs back afterwards."""
    with mpl.rc_context(), warnings.catch_warnings():
        mpl.rcdefaults()
        mpl.rcParams.update(_SETTINGS)
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def saved(figure: Figure) -> dict[str, bytes]:
    """By file extension. They hold no date, so the same figure gives the same bytes."""
    canvas, png, pdf = FigureCanvasAgg(figure), io.BytesIO(), io.BytesIO()
    canvas.draw()
    picture = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    picture.save(png, "png", dpi=(figure.dpi, figure.dpi), compress_level=3)
    # Letters become outlines. Conferences refuse Type 3 fonts, and embedding TrueType ones takes
    # longer than drawing the figure.
    for text in figure.findobj(Text):
        text.set_path_effects([Normal()])
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return {"png": png.getvalue(), "pdf": pdf.getvalue()}
