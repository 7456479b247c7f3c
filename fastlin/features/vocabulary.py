"""The map from hash buckets, or a matrix's columns, to the rows of a table of weights."""

from typing import Any, NamedTuple

import numpy as np

from fastlin.dataset.blocks import grown
from fastlin.kernels.learning.weighting import assign_rows, look_up_all
from fastlin.kernels.numbers import Array
from fastlin.kernels.sparse import Block


class Vocabulary:
    """Buckets get rows in order of first sight, so frequent features share cache lines.

    Row 0 stands for every bucket without one. Pages that no bucket touches take no memory.
    """

    def __init__(self, n_features: int, buckets: Array | None = None) -> None:
        self.rows = np.zeros(n_features, np.uint32)
        self._buckets = np.empty(n_features + 2, np.uint32)
        self.size = 1
        if buckets is not None:
            self.size += len(buckets)
            self.buckets[:] = buckets
            self.rows[buckets] = np.arange(1, self.size, dtype=np.uint32)

    def __reduce__(self) -> tuple[Any, ...]:
        return Vocabulary, (len(self.rows), self.buckets)

    @property
    def buckets(self) -> Array:
        """The bucket of each row from 1 on."""
        return self._buckets[1 : self.size]

    def assign(self, indices: Array) -> None:
        """Replace buckets by their rows, adding those that are new."""
        self.size = assign_rows(indices, self.rows, self._buckets, self.size)

    def find(self, buckets: Array) -> Array:
        """The buckets' rows, with 0 for those that have none."""
        return np.where(
            buckets < len(self.rows), self.rows.take(buckets, mode="clip"), np.uint32(0)
        )

    def widen(self, n_features: int) -> None:
        if n_features > len(self.rows):
            self.rows = grown(self.rows, n_features)
            self._buckets = grown(self._buckets, n_features + 2)

    def adopt(self, other: "Vocabulary") -> Array:
        """Add another's buckets, and return the row here of each of its rows."""
        self.widen(len(other.rows))
        rows = np.append(np.uint32(0), other.buckets)
        self.assign(rows[1:])
        return rows

    def only(self, keep: Array) -> tuple["Vocabulary", Array]:
        """The vocabulary of some rows, and the row there of each of these; 0 if it was dropped."""
        kept = Vocabulary(len(self.rows), self.buckets[keep[1:]])
        return kept, np.append(np.uint32(0), kept.rows[self.buckets])


class Renumber(NamedTuple):
    """The change to other numbers for the features, the labels, or both."""

    features: Array | None = None
    labels: Array | None = None

    def __call__(self, block: Block) -> Block:
        if self.features is not None:
            indices = block.X.indices.copy()
            look_up_all(indices, self.features)
            block = block._replace(X=block.X._replace(indices=indices))
        return block if self.labels is None else block._replace(labels=self.labels[block.labels])
