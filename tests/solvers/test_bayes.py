import numpy as np
import pytest
from dense import problem
from numpy.testing import assert_allclose
from sklearn.naive_bayes import MultinomialNB
from sklearn.svm import LinearSVC

from fastlin import NBSVM, NaiveBayes, TextClassifier

WEIGHTS = np.random.default_rng(0).integers(0, 8, 120) / 4


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("alpha", [0.01, 1])
@pytest.mark.parametrize("classes", [2, 3, 11])
def test_naive_bayes_equals_scikit_learn(classes, alpha, weights):
    X, y = problem(classes)
    ours, peer = (kind(alpha=alpha).fit(X, y, weights) for kind in (NaiveBayes, MultinomialNB))
    X[0] = 0  # Only the prior speaks for an empty row.
    assert_allclose(ours.predict_proba(X), peer.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("kind", [NaiveBayes, NBSVM])
def test_unseen_features_count_for_nothing(kind, classes):
    X, y = problem(classes)
    model = kind().fit(np.hstack([X, 0 * X]), y)
    expected = kind().fit(X, y).decision_function(X)
    assert_allclose(model.decision_function(np.hstack([X, X])), expected, atol=1e-5)


@pytest.mark.parametrize("declared", [False, True])
@pytest.mark.parametrize("classes", [2, 3, 11])
def test_partial_fit_gives_what_fit_gives(classes, declared):
    X, y = problem(classes, density=0.1)
    model, order = NaiveBayes(), np.argsort(-y, kind="stable")  # Classes keep turning up.
    for rows in np.array_split(order, 9):
        model.partial_fit(X[rows], y[rows], range(classes) if declared else None, WEIGHTS[rows])
    whole = NaiveBayes().fit(X, y, WEIGHTS)
    assert_allclose(model.coef_, whole.coef_, atol=1e-6)
    assert_allclose(model.intercept_, whole.intercept_, atol=1e-6)


def slow_nbsvm(X, positive, C, alpha, beta):
    p, q = (alpha + WEIGHTS[rows] @ X[rows] for rows in (positive, ~positive))
    ratio = np.log(p / p.sum() / (q / q.sum()))
    svm = LinearSVC(C=C, fit_intercept=False, tol=1e-8, dual=False)
    w = svm.fit(X * ratio, positive, WEIGHTS).coef_[0]
    return ratio * ((1 - beta) * np.abs(w).mean() + beta * w)


@pytest.mark.parametrize("options", [(1, 1, 0.25), (0.1, 0.3, 1), (0.1, 2, 0)], ids=str)
@pytest.mark.parametrize("classes", [2, 4])
def test_nbsvm_equals_its_definition(classes, options):
    X, y = problem(classes)
    model = NBSVM(*options).fit(X, y, WEIGHTS)
    expected = np.array([slow_nbsvm(X, y == k, *options) for k in range(classes == 2, classes)])
    assert np.linalg.norm(model.coef_ - expected) < 0.015 * np.linalg.norm(expected)
    assert not model.intercept_.any()


@pytest.mark.parametrize("kind", [NaiveBayes, NBSVM])
def test_text_results_do_not_depend_on_the_buckets(kind):
    texts = ["red apple", "green apple", "blue sky", "grey sky", "fast car", "red car"] * 3
    labels = ["fruit", "fruit", "sky", "sky", "car", "car"] * 3
    models = [TextClassifier(kind(), n_features=2**bits).fit(texts, labels) for bits in (18, 22)]
    asked = ["apple pie", "night sky", "old car"]
    assert models[0].predict(asked).tolist() == ["fruit", "sky", "car"]
    assert_allclose(*(model.decision_function(asked) for model in models), atol=1e-6)
