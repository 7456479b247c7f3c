import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.exceptions import NotFittedError

from fastlin import NBSVM, LinearClassifier, NaiveBayes

RANDOM = np.random.default_rng(0)
X = RANDOM.integers(1, 4, (60, 12)) * (RANDOM.random((60, 12)) < 0.4) * 2.0
y = X[:, :3].argmax(1)
each_kind = pytest.mark.parametrize("kind", [LinearClassifier, NaiveBayes, NBSVM])


def altered(matrix, **arrays):
    for name, change in arrays.items():
        setattr(matrix, name, change(getattr(matrix, name)))
    return matrix


def frozen(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def everywhere(change):
    return altered(sparse.csr_array(X), data=change, indices=change, indptr=change)


def repeated(kind):
    """Each value as two halves, in a jumbled order."""
    base = kind(X)
    lines = np.repeat(np.arange(len(base.indptr) - 1), np.diff(base.indptr)).repeat(2)
    order = np.lexsort((np.random.default_rng(1).random(len(lines)), lines))
    arrays = base.data.repeat(2)[order] / 2, base.indices.repeat(2)[order], base.indptr * 2
    return kind(arrays, X.shape)


def wide(array):
    return array.astype(np.int64)


FORMS = {
    **{
        f"{name}_{kind}": getattr(sparse, f"{name}_{kind}")(X)
        for name in ("csr", "csc", "coo", "bsr", "dia", "dok", "lil")
        for kind in ("matrix", "array")
    },
    **{f"dense {kind}": X.astype(kind) for kind in ("f2", "f4", ">f8", "u1", "i8", "O")},
    **{f"sparse {kind}": sparse.csr_array(X.astype(kind)) for kind in ("f4", "u1", "i8", "g")},
    "64-bit indices": altered(sparse.csr_array(X), indices=wide, indptr=wide),
    "repeated in rows": repeated(sparse.csr_array),
    "repeated in columns": repeated(sparse.csc_matrix),
    "repeated coordinates": repeated(sparse.csr_array).tocoo(),
    "read-only sparse": everywhere(frozen),
    "strided sparse": everywhere(lambda array: array.repeat(2)[::2]),
    "read-only dense": frozen(X),
    "by columns": np.asfortranarray(X),
    "strided dense": X.repeat(2, 1)[:, ::2],
    "lists": X.tolist(),
    "pandas": pd.DataFrame(X),
    "polars": pl.DataFrame(X),
}


@each_kind
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_one_model_and_is_left_alone(kind, form):
    matrix, labels, weights = FORMS[form], y.copy(), np.ones(len(y), np.float32)
    before = pickle.dumps((matrix, labels, weights))
    model, expected = kind().fit(matrix, labels, weights), kind().fit(X, y)
    assert_allclose(model.coef_, expected.coef_, atol=1e-4)
    assert_allclose(
        model.decision_function(matrix), X @ model.coef_.T + model.intercept_, atol=1e-4
    )
    assert pickle.dumps((matrix, labels, weights)) == before


@pytest.mark.parametrize("solver", ["sgd", "adagrad", "newton"])
def test_every_kind_of_solver_adds_up_repeats(solver):
    options = {"learning_rate": 0.01, "max_iter": 3} if solver != "newton" else {"tol": 1e-7}
    fits = [LinearClassifier(solver=solver, **options) for _ in range(2)]
    assert_allclose(
        fits[0].fit(FORMS["repeated in rows"], y).coef_, fits[1].fit(X, y).coef_, atol=1e-4
    )


def put(at, value):
    def change(array):
        array = array.astype(np.result_type(array, np.array(value)))
        array[at] = value
        return array

    return change


def damaged_coordinates(value):
    matrix = sparse.coo_array(X)
    matrix.row[3] = value
    return matrix


def damaged_lists():
    matrix = sparse.lil_array(X)
    matrix.data[0] = matrix.data[0] * 1000
    return matrix


DAMAGE = {
    "an index too large": {"indices": put(5, 10**6)},
    "an index that wraps": {"indices": put(5, 2**32 + 1)},
    "a negative index": {"indices": put(5, -1)},
    "too few indices": {"indices": lambda array: array[:9]},
    "too few values": {"data": lambda array: array[:9]},
    "too few pointers": {"indptr": lambda array: array[:-2]},
    "a pointer too large": {"indptr": put(2, 10**8)},
    "a last pointer too large": {"indptr": put(-1, 10**8)},
    "a negative pointer": {"indptr": put(0, -(10**8))},
    "NaN": {"data": put(5, np.nan)},
    "infinity": {"data": put(5, np.inf)},
    "beyond float32": {"data": put(5, 1e300)},
    "complex": {"data": put(5, 1j)},
}
DAMAGED = {
    **{
        f"{kind.__name__} with {name}": altered(kind(X), **changes)
        for name, changes in DAMAGE.items()
        for kind in (sparse.csr_array, sparse.csc_matrix)
    },
    "a coordinate too large": damaged_coordinates(10**8),
    "a negative coordinate": damaged_coordinates(-5),
    "lists of unequal length": damaged_lists(),
    "dense NaN": put((3, 3), np.nan)(X),
    "one dimension": X[:, 0],
    "three dimensions": X[:, :, None],
    "no rows": X[:0],
}


@pytest.mark.parametrize("name", DAMAGED)
def test_a_damaged_matrix_is_refused_at_every_way_in(name):
    model, matrix = LinearClassifier().fit(X, y), DAMAGED[name]
    for call in (
        lambda: model.predict(matrix),
        lambda: model.partial_fit(matrix, y),
        lambda: LinearClassifier().fit(matrix, y),
        lambda: LinearClassifier().fit(X, y, dev=(matrix, y)),
    ):
        with pytest.raises(ValueError, match=r"\w"):
            call()


def test_errors_name_the_row():
    with pytest.raises(ValueError, match="row 41 holds NaN"):
        LinearClassifier().fit(put((41, 2), np.nan)(X), y)


@each_kind
def test_mismatches(kind):
    with pytest.raises(NotFittedError):
        kind().predict(X)
    with pytest.raises(ValueError, match="60 rows but 59 labels"):
        kind().fit(X, y[1:])
    with pytest.raises(ValueError, match="expecting 12 features"):
        kind().fit(X, y).predict(X[:, 1:])
    with pytest.raises(TypeError, match="use TextClassifier"):
        kind().fit(["good", "bad"], [0, 1])
    with pytest.raises(TypeError, match="dev must be a pair"):
        kind().fit(X, y, dev=X)


@each_kind
@pytest.mark.parametrize("names", [["a", "b", "c"], [-7, 0, 2**40], [False, True, True]], ids=str)
def test_labels_keep_their_type(kind, names):
    labels = np.array(names)[y]
    predicted = kind().fit(X, labels.tolist()).predict(X)
    assert predicted.dtype == labels.dtype
    assert np.mean(predicted == labels) > 0.6


def test_a_refused_fit_leaves_the_earlier_model():
    model = LinearClassifier().fit(X, y)
    before = model.predict(X)
    with pytest.raises(ValueError, match="labels"):
        model.fit(X[:, :5], y[1:].astype(np.int8))
    assert np.array_equal(model.predict(X), before)
    assert model.predict(X).dtype == before.dtype
