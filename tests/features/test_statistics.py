"""Document frequencies, and the held-out rows' leaving them, against dense counts."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse

from fastlin.dataset.dataset import InMemory, Rows
from fastlin.features.weighting import Recipe, Statistics, unlearn
from fastlin.kernels.sparse import Block, Csr

FEATURES, CLASSES = 60, 3


def counts(seed):
    """Column 0 stands for the features that `min_count` dropped."""
    random = np.random.default_rng(seed)
    held = random.random((90, FEATURES)) < np.geomspace(0.7, 0.02, FEATURES)
    return held * random.integers(1, 4, held.shape), random.integers(CLASSES, size=len(held))


def block_of(X, y):
    X = sparse.csr_array(X)
    csr = Csr(X.indptr.astype(np.int64), X.indices.astype(np.uint32), X.data.astype(np.float32))
    return Block(csr, np.arange(len(y) + 1), y.astype(np.uint32), np.ones(len(y), np.float32))


def statistics(X, y, multilabel=False):
    rows = Rows.of(InMemory(block_of(X, y)), 0, 1)
    return Statistics.of(rows, FEATURES, CLASSES, multilabel, "class")


@pytest.mark.parametrize("multilabel", [False, True])
def test_dropped_features_count_for_nothing(multilabel):
    X, y = counts(0)
    expected = np.eye(CLASSES)[y].T @ (X > 0) * (np.arange(FEATURES) > 0)
    found = statistics(X, y, multilabel)
    np.testing.assert_equal(found.class_frequency, expected)
    np.testing.assert_equal(found.frequency, expected.sum(0))
    np.testing.assert_equal(found.class_entries, expected.sum(1))


def test_dropped_entries_may_pass_32_bits():
    side, blocks = 1024, 4110
    indices = np.zeros((side, side), np.uint32)
    indices[:, 0] = 1
    X = Csr(np.arange(side + 1) * side, indices.ravel(), np.ones(side**2, np.float32))
    block = block_of(np.ones((side, 1)), np.zeros(side))._replace(X=X)
    spans = [range(at, at + side) for at in range(0, blocks * side, side)]
    shelf = SimpleNamespace(spans=spans, load=lambda spans, _: (block for _ in spans))
    found = Statistics.of(Rows.of(shelf, 0, 1), 2, 2, False, "class")
    assert found.class_entries.tolist() == [side * blocks, 0]


def test_removing_more_than_was_counted_leaves_zero():
    X, y = counts(1)
    few = statistics(X[:10], y[:10])
    few.remove(statistics(X, y))
    assert not any(map(np.any, vars(few).values()))


@pytest.mark.parametrize("seed", range(3))
def test_unlearned_rows_take_the_scale_of_the_other_rows(seed):
    X, y = counts(seed)
    counted = statistics(X, y)
    scale, others = counted.scale("class", 1), statistics(X[15:], y[15:]).scale("class", 1)
    block = block_of(X[:15], y[:15])
    indices, values = block.X.indices.copy(), block.X.values.copy()
    unlearn(block, counted, scale, Recipe(weighting="class"), False)
    expected = values * (others / scale)[indices] ** 2 * (indices > 0)
    np.testing.assert_allclose(block.X.values, expected, rtol=1e-5)
    np.testing.assert_equal(block.X.indices, indices)
    np.testing.assert_equal(vars(counted), vars(statistics(X, y)))
