"""Labels in every shape that people pass, and on machines whose default integer has 32 bits."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from fastlin.dataset import matrices
from fastlin.dataset.labels import code_labels


def rows_of(labels):
    coded = code_labels(labels)
    rows = [sorted(coded.names[k] for k in it) for it in np.split(coded.codes, coded.ptr[1:-1])]
    return rows if coded.multilabel else [label for (label,) in rows]


@pytest.mark.parametrize(
    "table",
    [
        lambda y: np.array(y)[:, None],
        lambda y: np.array(y)[:, None].view(np.matrix),
        lambda y: pd.DataFrame({"y": y}, index=[7, 3, 5]),
        lambda y: pl.DataFrame({"y": y}),
        lambda y: pa.table({"y": y}),
        lambda y: pa.record_batch({"y": y}),
    ],
)
@pytest.mark.parametrize("labels", [["b", "a", "b"], [1, 0, 1]])
def test_a_table_of_one_column_is_that_column(table, labels):
    assert rows_of(table(labels)) == labels


@pytest.mark.parametrize("table", [np.eye(2), np.ones((2, 1, 1)), pd.DataFrame(np.eye(2))])
def test_a_wider_table_is_refused(table):
    with pytest.raises(ValueError, match="expected one column of labels"):
        code_labels(table)


@pytest.mark.parametrize(
    "labels",
    [
        [[1, 0], [0, 1]],
        [[1, 0]],
        [[0, 1], [1, 1]],
        [(True, False), (False, True)],
        list(np.eye(2)),
        pa.array([[0, 1], [1, 0]]),
        [[1, 0, 0], [0, 1, 0]],
    ],
)
def test_indicator_rows_are_refused(labels):
    with pytest.raises(ValueError, match="indicator matrix"):
        code_labels(labels)


@pytest.mark.parametrize(
    "labels",
    [[[0], [1], [0, 1]], [[0], [1]], [[0, 1]], [[1, 0], []], [[1, 0], [2, 1]], [[], []]],
)
def test_lists_of_the_labels_0_and_1_are_kept(labels):
    assert rows_of(labels) == [sorted(row) for row in labels]


@pytest.fixture
def narrow_integers(monkeypatch):
    """`np.arange` as on Windows before NumPy 2."""
    arange = np.arange
    monkeypatch.setattr(np, "arange", lambda *range, dtype=np.int32: arange(*range, dtype=dtype))


def test_label_lists_with_narrow_integers(narrow_integers):
    assert rows_of([["a", "b"], ["c", "c"], ["a"]]) == [["a", "b"], ["c"], ["a"]]
    assert code_labels(["a", "b"]).ptr.dtype == np.int64


def test_a_dense_matrix_of_over_2_31_cells_with_narrow_integers(narrow_integers):
    X = np.broadcast_to(np.float32(1), (2**15 + 1, 2**16))
    assert 0 < len(next(matrices.matrix_slices(X)).values) <= 2**18
