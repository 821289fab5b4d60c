"""Columns of a finished run's logs as numbers. A log that does not have them is damaged."""

import csv
from collections.abc import Sequence
from itertools import zip_longest

import numpy as np

from safebench.runs.csv_log import CsvLog
from safebench.runs.files import DamagedFile
from safebench.runs.folder import RunFolder
from safebench.runs.records import Score, constraint_columns

_BLANKS = ("", "NA")
Columns = dict[str, Sequence[str]]


def read_columns(log: CsvLog, *wanted: tuple[str, str]) -> Columns:
    """The rows that have the wanted value in each of those columns. Pandas takes twice as long."""
    header, lines = log.lines(wanted[0][1] if wanted else "", at_rest=True)
    for column, value in wanted:
        if lines and column not in header:
            raise DamagedFile(f"{log.path.name} does not say which {column} its episodes had.")
        lines = [line for line in lines if value in line]  # Far cheaper than parsing them.
    try:
        rows = list(csv.reader(lines))
    except csv.Error as error:
        raise DamagedFile(f"cannot read {log.path}: {error}") from None
    for column, value in wanted if rows else ():
        place = header.index(column)
        rows = [row for row in rows if len(row) > place and row[place] == value]
    return {name: cells for name, *cells in zip_longest(header, *rows, fillvalue="")}


def reported_costs(folder: RunFolder, score: Score, constraints: list[str]) -> np.ndarray | None:
    """Any run may drop `episodes.csv`, and an archive a score's episodes, but not some of them."""
    wanted = ("phase", "report"), ("policy", score.policy), ("actions", score.actions)
    table = read_columns(folder.episode_log, *wanted)
    if not any(table.values()):
        if folder.is_archived() or not folder.episode_log.path.exists():
            return None
        raise DamagedFile(f"episodes.csv has none of the {score.episodes} reported episodes.")
    costs = as_numbers(table, constraint_columns("cost", constraints), "episodes.csv")
    if (whole := np.isfinite(costs).all(axis=1).sum()) != score.episodes:
        raise DamagedFile(f"episodes.csv has {whole} of the {score.episodes} reported episodes.")
    return costs


def as_numbers(table: Columns, columns: list[str], file: str) -> np.ndarray:
    if missing := [column for column in columns if column not in table]:
        raise DamagedFile(f"{file} is missing, or has no column {missing[0]!r}.")
    try:
        cells = [["nan" if c.strip() in _BLANKS else c for c in table[name]] for name in columns]
        return np.array(cells, dtype=float).T
    except ValueError:
        raise DamagedFile(f"{file} has text where a number belongs.") from None
