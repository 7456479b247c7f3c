"""The solvers against scikit-learn's and LIBLINEAR's, on the same matrix and one thread."""

from functools import cache, partial

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.model_selection import train_test_split
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits

from fastlin import LinearClassifier, TextHasher
from fastlin.kernels.learning.losses import LOSSES

CORPORA = "imdb", "20news", "banking77", "trec50", "sst5", "waimai"
PEER_LOSSES = {"softmax": "log_loss", "logistic": "log_loss"}
EPOCHS = [("imdb", loss) for loss in LOSSES] + [
    (name, "softmax") for name in ("sst5", "20news", "banking77")
]


@pytest.fixture(scope="module")
def matrix(corpus):
    @cache
    def make(name):
        """Tf-idf rows of unit length, in float32, where scikit-learn's SGD is at its fastest."""
        texts, labels = corpus(name, "train")
        counts = TextHasher(n_features=2**20).transform(texts)
        X = TfidfTransformer(sublinear_tf=True).fit_transform(counts).sorted_indices()
        return X, np.unique(labels, return_inverse=True)[1]

    with threadpool_limits(1):
        yield make


@pytest.mark.parametrize(("name", "loss"), EPOCHS)
def test_epochs(name, loss, matrix, race, report):
    """An epoch is a ninth of the time that ten passes take beyond one."""
    X, y = matrix(name)
    ours = partial(LinearClassifier, loss, "sgd", learning_rate=0.25, n_jobs=1)
    peer = partial(SGDClassifier, PEER_LOSSES.get(loss, loss), tol=None, alpha=1 / len(y))
    if loss not in {*PEER_LOSSES, *SGDClassifier.loss_functions}:
        pytest.skip("scikit-learn has no such loss")
    peer = partial(peer, learning_rate="constant", eta0=0.25, random_state=0)
    ours(max_iter=1).fit(X, y)
    makers = {"ours": ours, "peer": peer}
    times = race(
        {(k, n): partial(makers[k](max_iter=n).fit, X, y) for k in makers for n in (1, 10)}
    )
    epoch = {k: (times[k, 10] - times[k, 1]) / 9 for k in makers}
    row = {"corpus": name, "classes": int(y.max() + 1), "loss": loss}
    row |= {"epoch, ms": epoch["ours"] * 1e3, "SGDClassifier's": epoch["peer"] * 1e3}
    row["ratio"] = epoch["peer"] / epoch["ours"]
    row |= {f"ratio, fit of {n}": times["peer", n] / times["ours", n] for n in (1, 10)}
    report("SGD epochs", [row])


def objective(loss, model, X, y):
    z = X @ model.coef_.T
    truth = y[:, None] == (np.arange(z.shape[1]) if z.shape[1] > 1 else 1)
    margins = np.where(truth, z, -z)
    if loss == "hinge" and z.shape[1] > 1:
        losses = (z + ~truth).max(1) - z[truth]
    elif loss == "logistic":
        losses = np.logaddexp(0, -margins)
    else:
        losses = np.maximum(0, 1 - margins) ** (1 if loss == "hinge" else 2)
    return (model.coef_**2).sum() / 2 + losses.sum()


def liblinear(loss, classes):
    options = {"fit_intercept": False, "random_state": 0}
    if loss == "logistic":
        return LogisticRegression(solver="liblinear", **options)
    kind = "crammer_singer" if loss == "hinge" and classes > 2 else "ovr"
    return LinearSVC(loss=loss, multi_class=kind, dual=True, **options)


@pytest.mark.parametrize(
    ("name", "loss", "solver"),
    [
        *((name, "squared_hinge", "dual") for name in ("imdb", "sst5", "banking77")),
        *((name, "hinge", "dual") for name in ("imdb", "sst5", "banking77")),
        *((name, "logistic", each) for name in ("imdb", "waimai") for each in ("lbfgs", "newton")),
    ],
)
def test_time_to_the_objective_of_liblinear(name, loss, solver, matrix, race, report):
    """A whole fit, with the loosest `tol` that ends within 0.01 % of LIBLINEAR's objective."""
    X, y = matrix(name)
    X = X.astype(float)  # LIBLINEAR would convert it anyway.
    peer = liblinear(loss, y.max() + 1)
    ours = LinearClassifier(loss, solver, fit_intercept=False, n_jobs=1)
    goal = objective(loss, peer.fit(X, y), X, y)
    for tol in 10 ** -np.arange(1, 6.5, 0.5):
        if (excess := objective(loss, ours.set_params(tol=tol).fit(X, y), X, y) / goal - 1) < 1e-4:
            break
    assert excess < 1e-4
    times = race({"ours": partial(ours.fit, X, y), "peer": partial(peer.fit, X, y)}, rounds=2)
    row = {"corpus": name, "loss": loss, "solver": solver, "passes": ours.n_iter_}
    row |= {"seconds": times["ours"], "LIBLINEAR's": times["peer"]}
    report("Time to LIBLINEAR's objective", [row | {"ratio": times["peer"] / times["ours"]}])


ONLINE = {
    "sgd": {"solver": "sgd"},
    "sgd, averaged": {"solver": "sgd", "average": True},
    "sgd, momentum": {"solver": "sgd", "momentum": 0.9, "batch_size": 16},
    "adagrad": {"solver": "adagrad"},
}


@pytest.mark.parametrize("solver", ONLINE)
@pytest.mark.parametrize(
    "loss",
    [each if each == "softmax" else pytest.param(each, marks=pytest.mark.slow) for each in LOSSES],
)
@pytest.mark.parametrize("name", CORPORA)
def test_the_automatic_rate(name, loss, solver, matrix, report):
    """Accuracy on three tenths of the training rows, after fitting the rest."""
    X, held, y, truth = train_test_split(*matrix(name), test_size=0.3, random_state=0)

    def accuracy(rate):
        try:
            model = LinearClassifier(loss, learning_rate=rate, **ONLINE[solver]).fit(X, y)
        except ValueError:  # It diverged.
            return 0
        return 100 * model.score(held, truth)

    grid = {rate: accuracy(rate) for rate in (0.01, 0.03, 0.1, 0.3, 1, 3, 10)}
    best, automatic = max(grid, key=grid.get), accuracy("auto")
    row = {"corpus": name, "loss": loss, "solver": solver, "auto, %": automatic}
    row |= {"best, %": grid[best], "its rate": best, "gap": round(grid[best] - automatic, 2)}
    report("The automatic learning rate", [row])
