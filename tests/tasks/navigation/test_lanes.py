"""The kernels' short vectors and quaternions against NumPy and SciPy."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from safebench.common.compiled import engine_kernel
from safebench.tasks.navigation import lanes, rotations
from safebench.tasks.navigation.lanes import load, store, triple
from safebench.tasks.navigation.unrolled import unrolled_solver

RECORD = np.dtype([("a", "f8", 8), ("b", "f8", 8), ("matrix", "f8", (6, 8)), ("out", "f8", (7, 8))])

PLACES = [(0, 0), (0, 1), (0, 5), (1, 3), (1, 4)]
SYSTEM = np.dtype([("matrix", "f8", (5, 2, 8)), ("known", "f8", (2, 8)), ("unknown", "f8", (2, 8))])
solve = unrolled_solver(PLACES)


@engine_kernel
def solve_first(systems):
    solve(systems[0].matrix, systems[0].known, systems[0].unknown)


@engine_kernel
def calculate(records):
    record = records[0]
    a, b = load(record.a), load(record.b)
    u, v = triple(a, 0), triple(b, 2)
    store(record.out, 0, 2.0 * a * b - a)
    lanes.add_to(record.out, 0, lanes.is_negative(b))
    store(record.out, 1, lanes.mix(a, record.matrix))
    store(record.out, 2, lanes.dots(a, record.matrix))
    store(record.out, 3, lanes.joined(lanes.cross(u, v), v))
    sizes = lanes.vector(lanes.dot(a, b), lanes.length(u))
    lanes.put(record.out, 4 * 8, lanes.column(record.matrix, 5), sizes)
    turn = rotations.product(rotations.turn_by(u), rotations.inverse(rotations.facing(a[7])))
    first, second, third = rotations.matrix_rows(turn)
    lanes.put(record.out, 5 * 8, rotations.rotated(turn, v), first, second, third)


@given(st.integers(0, 2**32))
def test_each_operation(seed):
    records, random = np.zeros(1, RECORD), np.random.default_rng(seed)
    a, b, matrix, out = (records[name][0] for name in RECORD.names)
    for values in (a, b, matrix):
        values[:] = random.normal(size=values.shape)
    calculate(records)
    u, v = a[:3], b[2:5]
    turn = Rotation.from_rotvec(u) * Rotation.from_euler("z", -a[7])
    expected = np.r_[
        2 * a * b - a + (b < 0),
        a[:6] @ matrix,
        np.r_[matrix @ a, 0, 0],
        np.r_[np.cross(u, v), v, 0, 0],
        np.r_[matrix[:, 5], a @ b, np.linalg.norm(u)],
        np.r_[turn.apply(v), turn.as_matrix().ravel()],
    ]
    np.testing.assert_allclose(out.ravel()[: len(expected)], expected, atol=1e-13)


@given(st.integers(0, 2**32))
def test_the_unrolled_solver_needs_only_the_lower_triangle(seed):
    systems, random = np.zeros(1, SYSTEM), np.random.default_rng(seed)
    root, known, place = random.normal(size=(5, 5)), random.normal(size=5), np.transpose(PLACES)
    matrix = root @ root.T + np.eye(5)
    systems["matrix"][0][:, *place], systems["known"][0][*place] = np.tril(matrix), known
    solve_first(systems)
    np.testing.assert_allclose(matrix @ systems["unknown"][0][*place], known, atol=1e-12)
