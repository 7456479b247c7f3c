"""Each row's chosen classes, the most probable first."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from fastlin.kernels.numbers import Array
from fastlin.kernels.probabilities import list_best


class Ranked(NamedTuple):
    counts: Array  # For each row.
    classes: Array
    probabilities: Array

    @classmethod
    def of(cls, probabilities: Array, chosen: Array) -> "Ranked":
        rows, columns = np.divmod(np.flatnonzero(chosen), chosen.shape[1])  # Faster than `nonzero`.
        values = probabilities[rows, columns]
        order = np.lexsort((-values, rows))
        return cls(np.bincount(rows, minlength=len(chosen)), columns[order], values[order])

    def pairs(self, labels: Sequence[Any]) -> list[list[tuple[Any, float]]]:
        names = map(labels.__getitem__, self.classes.tolist())
        pairs = list(zip(names, self.probabilities.tolist(), strict=True))
        ends = accumulate(self.counts.tolist(), initial=0)
        return [pairs[start:stop] for start, stop in pairwise(ends)]


def rank(probabilities: Array, k: int, threshold: float) -> Ranked:
    """The best `k` that reach the threshold. A tie goes to the lowest class."""
    rows, k = len(probabilities), min(int(k), probabilities.shape[1])
    counts, classes, values = np.empty(rows, int), np.empty(rows * k, int), np.empty(rows * k)
    found = list_best(probabilities, k, float(threshold), counts, classes, values)
    return Ranked(counts, classes[:found], values[:found])
