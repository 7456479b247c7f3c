"""A sparse row against a table of any width, and the first of the largest, against NumPy."""

import numba
import numpy as np
import pytest

from fastlin.kernels.sparse import add_row, argmax, dot_row

pytestmark = pytest.mark.kernels
TYPES = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@numba.njit
def dot_and_add(indices, values, table, out, step):
    dot_row(indices, values, table, out)
    add_row(indices, values, step, 0.5, table, indices[::-1])


@numba.njit
def first_largest(scores):
    return argmax(scores)


@TYPES
@pytest.mark.parametrize("width", [1, 8, 16, 24, 80, 2056])
def test_a_row_reads_and_changes_every_column_of_its_lines(width, dtype):
    random = np.random.default_rng(width)
    for size in *range(10), 70, 201:
        table = random.normal(size=(300, width)).astype(dtype)
        indices = random.permutation(300)[:size].astype(np.uint32)
        values = random.normal(size=size).astype(np.float32)
        step = (random.normal(size=width) * (random.random(width) < 0.2)).astype(np.float32)
        scores, changed = values @ table[indices], table.copy()
        changed[indices] += 0.5 * np.outer(values, step)
        out = np.full(width, np.nan, dtype)
        dot_and_add(indices, values, table, out, step)
        np.testing.assert_allclose(out, scores, atol=1e-4)
        np.testing.assert_allclose(table, changed, atol=1e-6)


@TYPES
def test_a_tie_goes_to_the_first_whatever_the_sign_of_a_zero(dtype):
    random = np.random.default_rng(0)
    numbers = np.array([-np.inf, -1e30, -2, -1e-40, -0.0, 0.0, 1e-40, 3, np.inf], dtype)
    for size in range(1, 200):
        scores = random.choice(numbers[: random.integers(1, len(numbers) + 1)], size)
        assert first_largest(scores) == scores.argmax()
