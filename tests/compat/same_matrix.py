import numpy as np


def assert_same_matrix(X, expected):
    """To the bit, with the same types, order and stored zeros."""
    assert (type(X), X.shape) == (type(expected), expected.shape)
    for part in "indptr", "indices", "data":
        np.testing.assert_array_equal(getattr(X, part), getattr(expected, part), strict=True)
