"""The losses. Each is one class, which every solver, test and flag finds in `LOSSES`.

A loss sees one row's scores `z` and its `truth`, which is 1 for the row's classes and 0 for the
rest. Both are padded to whole vectors with classes whose score is `NEVER`.

- `evaluate` writes the gradient in the scores, and returns the loss.
- `hessian_vector`, if the loss is smooth, multiplies `direction` by the Hessian in the scores.
- `dual_step`, if the loss has a dual, solves for one row's `duals`, where the weights are
  `sum(outer(x, duals))` and `q_ii` is how far a score moves with its dual. It writes their change,
  and returns the largest projected gradient and the row's share of the duality gap, less its loss,
  as they were before.
- `best_constant`, if the loss is smooth, gives the score of each class that has the least loss over
  rows with these `shares` of the classes. It alone runs in NumPy.
"""

from typing import Any, NamedTuple, TypeVar

import numpy as np

from fastlin.kernels.compile import inline, with_methods
from fastlin.kernels.numbers import Array, exp, log
from fastlin.kernels.simd.vectors import choose, greatest, least, like, ordered, reinterpret
from fastlin.kernels.sparse import argmax

NEVER = -1e30
LOSSES: dict[str, Any] = {}
C = TypeVar("C", bound=type)


def _loss(name: str) -> Any:
    def register(cls: C) -> C:
        LOSSES[name] = with_methods(cls)()
        return cls

    return register


@inline
def _true_score(z: Array, truth: Array) -> Any:
    total = like(z, 0)
    for k in range(len(z)):
        total += z[k] * truth[k]
    return total


@inline
def _sign(truth: Array, k: int) -> Any:
    return truth[k] + truth[k] - like(truth, 1)


@inline
def _push_apart(truth: Array, rival: int, active: bool, gradient: Array) -> None:
    for k in range(len(truth)):
        gradient[k] = -truth[k] * like(truth, active)
    gradient[rival] += like(truth, active)


@inline
def _softmax(z: Array, out: Array) -> Any:
    """Write the probabilities, and return logsumexp(z)."""
    top, total = z[argmax(z)], like(z, 0)
    for k in range(len(z)):
        out[k] = exp(z[k] - top)
        total += out[k]
    for k in range(len(z)):
        out[k] /= total
    return top + log(total)


@_loss("perceptron")
class Perceptron(NamedTuple):
    """max(z) - z_c"""

    one_vs_rest: bool = False

    def evaluate(self, z: Array, truth: Array, gradient: Array) -> Any:
        predicted = argmax(z)
        _push_apart(truth, predicted, True, gradient)
        return z[predicted] - _true_score(z, truth)


@_loss("hinge")
class Hinge(NamedTuple):
    """max(0, 1 - (z_c - z_r)), where r is the best other class (Crammer and Singer)."""

    one_vs_rest: bool = False

    def evaluate(self, z: Array, truth: Array, gradient: Array) -> Any:
        for k in range(len(z)):
            gradient[k] = z[k] + like(z, NEVER) * truth[k]
        rival = argmax(gradient)
        shortfall = like(z, 1) - (_true_score(z, truth) - z[rival])
        _push_apart(truth, rival, shortfall >= 0, gradient)
        return greatest(shortfall, 0)

    def dual_step(
        self, z: Array, truth: Array, duals: Array, q_ii: Any, cost: Any, change: Array
    ) -> tuple[Any, Any]:
        """Keerthi et al. (2008): the duals sum to 0, and none is above `cost * truth`."""
        zero = gap = own = like(z, 0)
        highest, lowest = like(z, NEVER), like(z, -NEVER)
        for k in range(len(z)):
            slope = z[k] + like(z, 1) - truth[k]
            gap += duals[k] * slope
            highest = greatest(highest, slope)
            lowest = least(lowest, choose(duals[k] < cost * truth[k], slope, -NEVER))
            own += truth[k] * (slope - q_ii * duals[k])
            change[k] = choose(truth[k] == 0, slope - q_ii * duals[k], NEVER)
        # Rivals come down to one level, as far in all as the row's own class goes up, which is at
        # most `q_ii * cost`. Newton's steps find that level without a sort.
        level, above = own, len(z) + 1
        while True:
            total, count = zero, 0
            for k in range(len(z)):
                total += choose(change[k] > level, change[k], zero)
                count += change[k] > level
            if count >= above or count == 0:
                break
            meeting, above = (total + own) / like(z, count + 1), count
            level = greatest(meeting, (total - q_ii * cost) / like(z, count))
        rise = least((level - own) / q_ii, cost)
        for k in range(len(z)):
            change[k] = truth[k] * rise - greatest(change[k] - level, 0) / q_ii - duals[k]
        return greatest(highest - lowest, 0), gap


@_loss("softmax")
class Softmax(NamedTuple):
    """logsumexp(z) - z_c"""

    one_vs_rest: bool = False

    def evaluate(self, z: Array, truth: Array, gradient: Array) -> Any:
        value = _softmax(z, gradient) - _true_score(z, truth)
        for k in range(len(z)):
            gradient[k] -= truth[k]
        return value

    def hessian_vector(self, z: Array, truth: Array, direction: Array) -> None:
        _softmax(z, z)
        mean = _true_score(direction, z)
        for k in range(len(z)):
            direction[k] = z[k] * (direction[k] - mean)

    def best_constant(self, shares: Array) -> Array:
        return np.log(shares) - np.log(shares).mean()


@_loss("squared_hinge")
class SquaredHinge(NamedTuple):
    """sum(max(0, 1 - t z) ** 2), where t is 1 for the row's classes and -1 for the rest."""

    one_vs_rest: bool = True

    def evaluate(self, z: Array, truth: Array, gradient: Array) -> Any:
        total = like(z, 0)
        for k in range(len(z)):
            shortfall = greatest(like(z, 1) - _sign(truth, k) * z[k], 0)
            gradient[k] = like(z, -2) * _sign(truth, k) * shortfall
            total += shortfall * shortfall
        return total

    def hessian_vector(self, z: Array, truth: Array, direction: Array) -> None:
        for k in range(len(z)):
            direction[k] *= like(z, 2) * like(z, _sign(truth, k) * z[k] < 1)

    def dual_step(
        self, z: Array, truth: Array, duals: Array, q_ii: Any, cost: Any, change: Array
    ) -> tuple[Any, Any]:
        """Hsieh et al. (2008), for every class at once: `t * dual` is never negative."""
        gap = like(z, 0)
        worst = ordered(gap)
        ridge = like(z, 0.5) / cost
        for k in range(len(z)):
            sign = _sign(truth, k)
            alpha = sign * duals[k]
            slope = sign * z[k] - like(z, 1) + ridge * alpha
            gap += alpha * (slope - like(z, 0.5) * ridge * alpha)
            change[k] = sign * greatest(-slope / (q_ii + ridge), -alpha)
            worst = greatest(worst, ordered(choose(alpha > 0, abs(slope), -slope)))
        return reinterpret(worst), gap

    def best_constant(self, shares: Array) -> Array:
        return 2 * shares - 1


@_loss("logistic")
class Logistic(NamedTuple):
    """sum(log(1 + exp(-t z))), where t is 1 for the row's classes and -1 for the rest."""

    one_vs_rest: bool = True

    def evaluate(self, z: Array, truth: Array, gradient: Array) -> Any:
        total, one = like(z, 0), like(z, 1)
        for k in range(len(z)):
            margin, small = _sign(truth, k) * z[k], exp(-abs(z[k]))
            gradient[k] = -_sign(truth, k) * choose(margin > 0, small, one) / (one + small)
            total += log(one + small) + greatest(-margin, 0)
        return total

    def hessian_vector(self, z: Array, truth: Array, direction: Array) -> None:
        for k in range(len(z)):
            small = exp(-abs(z[k]))
            direction[k] *= small / (1 + small) / (1 + small)

    def best_constant(self, shares: Array) -> Array:
        return np.log(shares / (1 - shares))


@with_methods
class SquaredError(NamedTuple):
    """(z - y) ** 2, for a numeric target. Like the one score of two classes, both are at 1."""

    one_vs_rest: bool = True

    def evaluate(self, z: Array, truth: Array, gradient: Array) -> Any:
        residual = z[1] - truth[1]
        gradient[0] = 0
        gradient[1] = residual + residual
        return residual * residual

    def hessian_vector(self, z: Array, truth: Array, direction: Array) -> None:
        direction[1] += direction[1]

    def dual_step(
        self, z: Array, truth: Array, duals: Array, q_ii: Any, cost: Any, change: Array
    ) -> tuple[Any, Any]:
        """As for the squared hinge, with no bound on the dual (Ho and Lin 2012)."""
        ridge = like(z, 0.5) / cost
        slope = z[1] - truth[1] + ridge * duals[1]
        change[0] = 0
        change[1] = -slope / (q_ii + ridge)
        return abs(slope), duals[1] * (slope - like(z, 0.5) * ridge * duals[1])


ALL_LOSSES = {**LOSSES, "squared_error": SquaredError()}  # With the one that no classifier has.
