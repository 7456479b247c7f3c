"""What each thread of a pass writes to: the row in hand, and a tally of the rows so far."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from fastlin.dataset.blocks import aligned
from fastlin.kernels.learning.passes import VIOLATION, Row
from fastlin.kernels.numbers import Array
from fastlin.model.layout import Layout

_MARGIN = 32  # Spare items, which keep each thread's arrays on cache lines of their own.


def new_row(layout: Layout, dtype: Any, first_class: int = 0) -> Row:
    room = aligned(np.zeros, (3, layout.loss_width + 2 * _MARGIN), dtype)
    z, truth, gradient = room[:, _MARGIN:-_MARGIN]
    return Row(z, truth, gradient, layout.classes, first_class)


def new_tallies(count: int) -> Array:
    return np.zeros((count + _MARGIN, VIOLATION + 1))[:count]


def new_tally() -> Array:
    tally: Array = new_tallies(1)[0]
    return tally


def merge_tallies(tallies: Iterable[Array]) -> Array:
    stacked = np.array(list(tallies))
    with np.errstate(all="ignore"):  # The solver reports divergence.
        merged: Array = stacked.sum(0)
    merged[VIOLATION] = stacked[:, VIOLATION].max()
    return merged
