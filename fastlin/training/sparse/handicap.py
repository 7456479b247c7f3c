"""Shortens the leads of large classes, so that they don't swallow the small ones.

The penalty shrinks the weights of a class with a few rows far more than those of one with many.
"""

from collections.abc import Sequence

import numpy as np

from fastlin.kernels.inverted.scoring import INTERCEPT
from fastlin.kernels.numbers import Array
from fastlin.kernels.sparse import Block, Csr
from fastlin.training.sparse.calibration import best_few

_POWERS = 0.0, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3


def choose_handicaps(
    trials: Sequence[tuple[Block, Csr]], sizes: Array, class_weights: Array
) -> Array:
    """A factor for each class: a power of its size, the one that gets most held-out rows right.

    A trial is rows of one label each, and an index that has not learned from them.
    """
    sizes = sizes * class_weights
    excess = np.maximum(sizes / np.median(sizes[sizes > 0]), 1)
    choices: list[Array] = [(excess**-power).astype(np.float32) for power in _POWERS]
    middle = choices[len(choices) // 2]  # A row's best by any other is among its best few by this.
    right = np.zeros(len(choices))
    for block, index in trials:
        classes, scores, _ = best_few(block.X, handicapped(index, middle), len(sizes))
        leads = (scores - INTERCEPT) / middle[classes]
        weights = block.weights * class_weights[block.labels]
        for number, handicaps in enumerate(choices):
            places = (leads * handicaps[classes]).argmax(1)
            is_right = classes[np.arange(len(classes)), places] == block.labels
            right[number] += weights[is_right].sum(dtype=float)
    return choices[int(right.argmax())]


def handicapped(index: Csr, handicaps: Array) -> Csr:
    values = handicaps[index.indices]
    values *= index.values
    return index._replace(values=values)
