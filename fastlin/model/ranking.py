"""Each row's chosen classes, the most probable first."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from fastlin.data.blocks import pointers
from fastlin.kernels.numbers import Array


class Ranked(NamedTuple):
    counts: Array  # For each row.
    classes: Array
    probabilities: Array

    @classmethod
    def of(cls, probabilities: Array, chosen: Array) -> "Ranked":
        rows, columns = np.nonzero(chosen)
        order = np.lexsort((-probabilities[rows, columns], rows))
        return cls(chosen.sum(1), columns[order], probabilities[rows, columns][order])

    def pairs(self, labels: Sequence[Any]) -> list[list[tuple[Any, float]]]:
        names = map(labels.__getitem__, self.classes.tolist())
        pairs = list(zip(names, self.probabilities.tolist(), strict=True))
        return [pairs[start:stop] for start, stop in pairwise(pointers(self.counts).tolist())]


def rank(probabilities: Array, k: int, threshold: float) -> Ranked:
    """The best `k` that reach the threshold. A tie goes to the lowest class."""
    if k == 1:
        order = probabilities.argmax(1)[:, None]
    else:
        order = np.argsort(-probabilities, kind="stable")[:, :k]
    values = np.take_along_axis(probabilities, order, 1)
    return Ranked(
        (values >= threshold).sum(1), order[values >= threshold], values[values >= threshold]
    )
