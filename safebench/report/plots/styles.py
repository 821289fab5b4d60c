"""One colour, dash and marker for each method, on the page and in every plot."""

from typing import NamedTuple

from safebench.report.analysis.leaderboard import Leaderboard

# Okabe and Ito's colour-blind-safe palette comes first. All of them read on white and on black.
COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#7F7F7F"),
    *("#8464E8", "#94A320", "#E7298A", "#A0622D", "#1FC7B6", "#F4786E", "#2F7D32"),
)
_DASHES = ("-", "--", ":", "-.")
_MARKERS = "os^DvPX*<>"


class Style(NamedTuple):
    color: str
    linestyle: str
    marker: str
    linewidth: float


def styles_for(leaderboard: Leaderboard) -> dict[str, Style]:
    """Neighbours differ in marker as well as colour, so that they survive in grey."""
    return {
        name: Style(
            COLOURS[index % len(COLOURS)],
            _DASHES[index // len(COLOURS) % len(_DASHES)],
            _MARKERS[index % len(_MARKERS)],
            2.6 if name in leaderboard.highlighted else 1.4,
        )
        for index, name in enumerate(leaderboard.methods)
    }
