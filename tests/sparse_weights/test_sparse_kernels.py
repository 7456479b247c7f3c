"""The inverted index and the shortlist solver, against dense arithmetic."""

import numpy as np
import pytest
from corpora import topics
from row_readers import row_reader
from scipy import optimize, sparse

from fastlin.dataset.dataset import gather
from fastlin.dataset.partitions import Partitions
from fastlin.features.features import Recipe, Weigh
from fastlin.kernels.inverted.scoring import Best, SparseTables, rank_rows
from fastlin.kernels.scoring.shrinkage import Shrinkage
from fastlin.kernels.sparse import Csr
from fastlin.model.hashed.index import inverted, new_sums, packed, room_for
from fastlin.solvers import shortlist
from fastlin.training.reader import Examples


def csr(dense):
    X = sparse.csr_array(dense)
    return Csr(X.indptr.astype(np.int64), X.indices.astype(np.uint32), X.data.astype(np.float32))


def dense(X, columns):
    return sparse.csr_array(X[::-1], shape=(len(X.indptr) - 1, columns)).toarray()


def eighths(random, shape, share):
    """Mostly zeros. Sums of their products are exact, and often tie."""
    return random.integers(-8, 9, shape) / 8 * (random.random(shape) < share)


@pytest.mark.kernels
@pytest.mark.parametrize("most", [1, 3, 40])
def test_an_index_keeps_each_feature_s_strongest_classes(most):
    by_class = eighths(np.random.default_rng(most), (30, 50), 0.5)
    index = inverted([csr(by_class[:11]), csr(by_class[11:])], 50, most)
    ranks = np.argsort(np.argsort(-abs(by_class.T), axis=1, kind="stable"), axis=1)
    np.testing.assert_array_equal(dense(index, 30), np.where(ranks < most, by_class.T, 0))


# Few postings are collected by walking them again, and many by scanning the classes. Features
# with an eighth of the classes get dense lines.
@pytest.mark.kernels
@pytest.mark.parametrize(
    ("classes", "share"), [(3, 0.5), (5, 0.7), (64, 0.12), (3000, 0.003), (700, 0.5)]
)
@pytest.mark.parametrize("totals", [False, True])
def test_the_best_classes_are_those_of_a_full_sort(classes, share, totals):
    random = np.random.default_rng(classes)
    weights, X = eighths(random, (40, classes), share), eighths(random, (60, 40), 0.08)
    weights[0] = X[:, 0] = 0
    intercept = np.full(classes, -1, np.float32)
    no_shrinkage = Shrinkage(intercept, intercept, 0.0, 0.0, 0.0, 0.0, 0.0)
    index, places = packed(csr(weights), np.zeros(0, np.float32), classes)
    rows = csr(X)._replace(indices=places[csr(X).indices].astype(np.uint32))
    tables = SparseTables(index, Recipe().scaling, no_shrinkage, linear_range=0.1, slope=3.0)
    shape = len(X), min(7, classes)
    best = Best(np.empty(shape, np.int64), np.empty(shape, np.float32), np.empty(len(X) * totals))
    rank_rows(tables, rows, np.ones(len(X)), new_sums(classes), room_for(rows), best)
    leads = X @ weights
    order = np.argsort(-leads, axis=1, kind="stable")[:, :7]
    np.testing.assert_array_equal(best.classes, order)
    np.testing.assert_array_equal(best.scores, np.take_along_axis(leads, order, 1) - 1)
    if totals:
        odds = (1 + abs(leads) / 0.1) ** (3 * np.sign(leads))
        np.testing.assert_allclose(best.totals, odds.sum(1) / odds.max(1), rtol=1e-4)


@pytest.mark.kernels
@pytest.mark.parametrize(("part_bytes", "folds"), [(10**6, 1), (8000, 3)])
def test_with_nothing_dropped_it_finds_the_optimum_over_all_rows(part_bytes, folds):
    reader = row_reader(ngram_range=(1, 1), char_ngram_range=None)
    weights = np.random.default_rng(0).uniform(0.2, 2, 150)
    counts = reader.read(Examples(*topics(150, 5), weights))
    dataset = counts.mapped(Weigh(np.zeros(0, np.float32), Recipe(norm="l2").scaling, 1))
    features = reader.vocabulary.size
    parts = Partitions.of(dataset, part_bytes, row_numbers=0)
    assert parts.folds == folds
    keep_all = shortlist.Pruning(0.0, 0.0, 0.0)
    solver = shortlist.ShortlistSolver(
        parts, features=features, classes=5, cost=0.7, spare_bytes=10**9, pruning=keep_all
    )
    for _ in range(40 * folds):
        solver.sweep(dataset)

    block = gather(dataset, 150)
    X = dense(block.X, features)
    signs = np.where(block.labels[:, None] == np.arange(5), 1, -1)

    def objective(flat):
        W = flat.reshape(features, 5)
        shortfall = np.maximum(1 - signs * (X @ W - 1), 0)
        slope = 0.7 * block.weights[:, None] * shortfall
        return flat @ flat / 2 + (slope * shortfall).sum(), (W - 2 * X.T @ (signs * slope)).ravel()

    start = np.zeros(features * 5)
    best = optimize.minimize(objective, start, jac=True, method="L-BFGS-B", tol=1e-12)
    np.testing.assert_allclose(dense(solver.index, 5).ravel(), best.x, atol=2e-3)
    assert solver.history[-1]["objective"] == pytest.approx(best.fun, rel=1e-3)
