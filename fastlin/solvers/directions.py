"""Where L-BFGS, BFGS and Newton's method step next (Nocedal and Wright, chapters 6 and 7).

SciPy's optimisers spend longer on a million weights than a pass over the data does, and can't
count passes, so these few lines stand in for them.
"""

import math
from collections import deque
from collections.abc import Callable

import numpy as np

from fastlin.kernels.numbers import Array
from fastlin.kernels.sparse import blend, dot
from fastlin.solvers.weights import Weights

MAX_BFGS_WEIGHTS = 10_000
HessianVector = Callable[[Array], Array]


def _unit_descent(gradient: Array) -> Array:
    return gradient / -math.sqrt(dot(gradient, gradient))


class Lbfgs:
    """The two-loop recursion. Its memory is float32, which halves the time that it takes."""

    def __init__(self, weights: Weights, hessian_vector: HessianVector) -> None:
        self._pairs: deque[tuple[Array, Array, float]] = deque(maxlen=8)

    def direction(self, gradient: Array) -> Array:
        if not self._pairs:
            return _unit_descent(gradient)
        result = -gradient
        shares = []
        for step, change, product in reversed(self._pairs):
            shares.append(dot(step, result) / product)
            blend(result, 1.0, change, -shares[-1])
        _, change, product = self._pairs[-1]
        result *= product / dot(change, change)
        for (step, change, product), share in zip(self._pairs, reversed(shares), strict=True):
            blend(result, 1.0, step, share - dot(change, result) / product)
        return result

    def observe(self, step: Array, change: Array) -> None:
        with np.errstate(over="ignore"):
            step, change = step.astype(np.float32), change.astype(np.float32)
        if 0 < (product := dot(step, change)) < math.inf:
            self._pairs.append((step, change, product))


class Bfgs:
    """The inverse Hessian in full, as the upper triangle, over the weights that aren't padding."""

    def __init__(self, weights: Weights, hessian_vector: HessianVector) -> None:
        from scipy.linalg import blas

        self._blas = blas
        self._inverse = np.zeros((0, 0))
        self._real = np.indices(weights.table.shape)[1].reshape(-1) < weights.layout.classes

    def direction(self, gradient: Array) -> Array:
        if not self._inverse.size:
            return _unit_descent(gradient)
        result = np.zeros(len(gradient))
        result[self._real] = self._blas.dsymv(-1.0, self._inverse, gradient[self._real])
        return result

    def observe(self, step: Array, change: Array) -> None:
        step, change = step[self._real], change[self._real]
        if (product := dot(step, change)) <= 0:
            return
        if not self._inverse.size:
            self._inverse = np.eye(len(step), order="F") * (product / dot(change, change))
        image = self._blas.dsymv(1.0, self._inverse, change)
        other = step * (1 + dot(change, image) / product) / 2 - image
        self._inverse = self._blas.dsyr2(1 / product, step, other, a=self._inverse, overwrite_a=1)


class Newton:
    """Conjugate gradients on Hessian products, until a tenth of the gradient is left."""

    def __init__(self, weights: Weights, hessian_vector: HessianVector) -> None:
        self._hessian_vector = hessian_vector

    def direction(self, gradient: Array) -> Array:
        result = np.zeros(len(gradient))
        residual = -gradient
        search = -gradient
        left = first = dot(gradient, gradient)
        for _ in range(100):
            image = self._hessian_vector(search)
            if not (curvature := dot(search, image)) > 0:
                break
            blend(result, 1.0, search, left / curvature)
            blend(residual, 1.0, image, -left / curvature)
            before = left
            left = dot(residual, residual)
            if left <= 0.01 * first:
                break
            blend(search, left / before, residual, 1.0)
        return result if result.any() else _unit_descent(gradient)

    def observe(self, step: Array, change: Array) -> None:
        """Each step stands alone."""


METHODS: dict[str, type[Lbfgs | Bfgs | Newton]] = {"lbfgs": Lbfgs, "bfgs": Bfgs, "newton": Newton}
