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
    """When the colours run out, a method repeats one, dashed, from a method that it meets least.

    Neighbours differ in marker as well, so that they survive in grey.
    """
    boards = [{row.name for row in board.rows} for board in leaderboard.boards]
    users: dict[str, list[str]] = {colour: [] for colour in COLOURS}
    styles = {}
    for index, name in enumerate(leaderboard.methods):
        rivals = {rival for board in boards if name in board for rival in board}
        colour = min(users, key=lambda c: (len(rivals.intersection(users[c])), len(users[c])))
        dash, marker = _DASHES[len(users[colour]) % len(_DASHES)], _MARKERS[index % len(_MARKERS)]
        styles[name] = Style(colour, dash, marker, 2.6 if name in leaderboard.highlighted else 1.4)
        users[colour].append(name)
    return styles
