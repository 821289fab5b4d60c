"""Gaussian elimination as straight-line code, for a system whose size is known when compiling."""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba.core import types

from safebench.tasks.navigation.lanes import load, operation, scaled

_INDEX, _ONE = ir.IntType(64), ir.DoubleType()(1)


def unrolled_solver(places: Sequence[tuple[int, int]]) -> Any:
    """The operation `solve(matrix, known, unknown)`, for unknowns in these blocks and lanes.

    `matrix[row, block, lane]` is symmetric, and only what is on or below its diagonal counts.
    """

    @operation(lambda *_: types.none)
    def solve(builder: Any, matrix: Any, known: Any, unknown: Any) -> None:
        def blocks(field: Any, last: int, *index: Any) -> list[Any]:
            return [load(builder, field, *index, _INDEX(block)) for block in range(last + 1)]

        def entry(row: list[Any], dof: int) -> Any:
            block, lane = places[dof]
            return builder.extract_element(row[block], _INDEX(lane))

        def subtract(row: list[Any], weight: Any, ratios: list[Any]) -> None:
            for block in range(min(len(row), len(ratios))):
                row[block] = builder.fsub(row[block], scaled(builder, weight, ratios[block]))

        rows = [blocks(matrix, block, _INDEX(dof)) for dof, (block, _) in enumerate(places)]
        rest, inverses, solution = blocks(known, places[-1][0]), {}, {}
        for pivot in reversed(range(len(places))):
            inverses[pivot] = builder.fdiv(_ONE, entry(rows[pivot], pivot))
            solution[pivot] = entry(rest, pivot)
            ratios = [scaled(builder, inverses[pivot], block) for block in rows[pivot]]
            for dof in reversed(range(pivot)):
                subtract(rows[dof], entry(rows[pivot], dof), ratios)
            subtract(rest, solution[pivot], ratios)
        for dof, place in enumerate(places):
            value = solution[dof]
            for other in range(dof):
                value = builder.fsub(value, builder.fmul(entry(rows[dof], other), solution[other]))
            solution[dof] = builder.fmul(value, inverses[dof])
            builder.store(solution[dof], builder.gep(unknown, [*map(_INDEX, (0, *place))]))

    return solve
