"""Threads that split the classes learn what one thread learns."""

import numpy as np
import pytest
from corpora import topics

from fastlin import LinearClassifier, TextClassifier
from fastlin.dataset import dataset
from fastlin.solvers import dual, sharing

CLASSES = 41  # The last band is of 9, which are padded to 16.
TEXTS, LABELS = topics(8000, CLASSES, signal=0.1, length=80)
TAGS = [sorted({label, LABELS[row - 1]}) for row, label in enumerate(LABELS)]


@pytest.fixture
def groups(monkeypatch):
    """The first class and the number of classes of each group that was learned."""
    found, solve = set(), dual.dual_pass

    def watched(problem, block, order, table, duals, damping, row, *arguments):
        found.add((row.first_class, row.classes))
        return solve(problem, block, order, table, duals, damping, row, *arguments)

    monkeypatch.setattr(dataset, "_LEAST_COPY", 0)
    monkeypatch.setattr(sharing, "_LONG_ROW", 10)
    monkeypatch.setattr(dual, "dual_pass", watched)
    return found


def fit(labels, learner=None, **options):
    return TextClassifier(learner, ngram_range=(1, 1), n_features=512, **options).fit(TEXTS, labels)


def column(model, name):
    return [entry[name] for entry in model.history_]


@pytest.mark.kernels
@pytest.mark.parametrize("labels", [LABELS, TAGS], ids=["one", "several"])
@pytest.mark.parametrize(
    ("memory", "n_jobs", "expected"),
    [
        (None, 2, {(0, 16), (16, 25)}),
        (None, 9, {(0, 16), (16, 16), (32, 9)}),
        ("1MB", 3, {(0, 41)}),
        ("1MB", 4, {(0, 16), (16, 25)}),
    ],
)
def test_any_grouping_gives_the_same_bytes(
    groups, labels, memory, n_jobs, expected, monkeypatch, tmp_path
):
    monkeypatch.setattr("fastlin.dataset.spill._SLACK_BYTES", 2**19)
    alone = fit(labels, memory=memory, n_jobs=1)
    assert groups == {(0, CLASSES)}
    groups.clear()
    shared = fit(labels, memory=memory, n_jobs=n_jobs)
    assert groups == expected
    alone.save(tmp_path / "alone")
    shared.save(tmp_path / "shared")
    assert (tmp_path / "shared").read_bytes() == (tmp_path / "alone").read_bytes()
    assert column(shared, "zero_one_loss") == column(alone, "zero_one_loss")
    assert column(shared, "objective") == column(alone, "objective")


def test_groups_reach_the_optimum_of_another_solver(groups):
    X = np.random.default_rng(0).normal(size=(600, 12))
    labels = np.arange(len(X)) % CLASSES
    options = {"C": 0.05, "tol": 1e-6, "fit_intercept": False, "n_jobs": 3}
    split = LinearClassifier(solver="dual", **options).fit(X, labels)
    assert len(groups) == 3
    newton = LinearClassifier(solver="newton", **options).fit(X, labels)
    np.testing.assert_allclose(split.coef_, newton.coef_, atol=1e-4)


def test_short_rows_take_wider_bands(groups):
    X = np.random.default_rng(0).normal(size=(2000, 3))
    LinearClassifier(max_iter=1, n_jobs=8).fit(X, np.arange(len(X)) % 100)
    assert groups == {(0, 64), (64, 36)}


def test_rival_classes_stay_together(groups):
    fit(LABELS, LinearClassifier(loss="hinge", max_iter=2), n_jobs=4)
    assert groups == {(0, CLASSES)}


def test_weights_that_a_pass_would_not_repay_are_not_copied(groups):
    TextClassifier(n_jobs=4).fit(TEXTS[:500], LABELS[:500])
    assert groups == {(0, CLASSES)}
