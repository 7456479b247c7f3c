"""The map from hash buckets, or a matrix's columns, to the features that have weights."""

import copy
from typing import Any, NamedTuple

import numpy as np

from fastlin.dataset.blocks import grown
from fastlin.kernels.learning.numbering import assign_features, look_up_all
from fastlin.kernels.numbers import Array
from fastlin.kernels.sparse import Block


class Vocabulary:
    """Features are numbered in order of first sight, so frequent ones share cache lines.

    Feature 0 stands for every bucket without one. Pages that no bucket touches take no memory.
    """

    def __init__(self, n_buckets: int, buckets: Array | None = None) -> None:
        self.feature_of = np.zeros(n_buckets, np.uint32)
        self._buckets = np.empty(n_buckets + 2, np.uint32)
        self.size = 1  # The features, with feature 0.
        if buckets is not None:
            self._append(buckets)

    def __reduce__(self) -> tuple[Any, ...]:
        return Vocabulary, (self.n_buckets, self.buckets)

    def __copy__(self) -> "Vocabulary":
        twin = object.__new__(Vocabulary)
        vars(twin).update(vars(self))
        return twin

    @property
    def n_buckets(self) -> int:
        return len(self.feature_of)

    @property
    def buckets(self) -> Array:
        """The bucket of each feature from 1 on."""
        return self._buckets[1 : self.size]

    @property
    def occupancy(self) -> float:
        """The chance that an n-gram never seen falls in a feature's bucket."""
        return (self.size - 1) / self.n_buckets

    def _append(self, buckets: Array) -> None:
        start = self.size
        self.size += len(buckets)
        self._buckets[start : self.size] = buckets
        self.feature_of[buckets] = np.arange(start, self.size, dtype=np.uint32)

    def assign(self, indices: Array, places: Array | None = None) -> None:
        """Replace the buckets at some places, or all, by their features, adding any new ones."""
        self.size = assign_features(indices, places, self.feature_of, self._buckets, self.size)

    def find(self, other: "Vocabulary") -> Array:
        """The number here of each of another's features, or 0 if there is none."""
        buckets = other.buckets
        found = self.feature_of.take(buckets, mode="clip")
        return np.append(np.uint32(0), np.where(buckets < self.n_buckets, found, np.uint32(0)))

    def widen(self, n_buckets: int) -> None:
        if n_buckets > self.n_buckets:
            self.feature_of = grown(self.feature_of, n_buckets)
            self._buckets = grown(self._buckets, n_buckets + 2)

    def extended(self, n_buckets: int, new_buckets: Array) -> "Vocabulary":
        """With more features. It takes over this one's memory, and a second call does the same."""
        larger = copy.copy(self)
        larger.widen(n_buckets)
        larger._append(new_buckets)
        return larger

    def only(self, keep: Array) -> "Vocabulary":
        """The features of a mask."""
        return Vocabulary(self.n_buckets, self.buckets[keep[1:]])


class Renumber(NamedTuple):
    """The transform to other numbers for the features, the labels, or both. Values stay."""

    features: Array | None = None
    labels: Array | None = None

    def __call__(self, block: Block) -> Block:
        if self.features is not None:
            indices = block.X.indices.copy()
            look_up_all(indices, self.features)
            block = block._replace(X=block.X._replace(indices=indices))
        return block if self.labels is None else block._replace(labels=self.labels[block.labels])
