"""A sparse model with fewer weights, rounded."""

from dataclasses import replace

import numpy as np

from fastlin.dataset.blocks import pointers
from fastlin.kernels.sparse import Csr
from fastlin.model.hashed.compress import by_worth, largest_within, rounded, with_features
from fastlin.model.sparse import file
from fastlin.model.sparse.index import line_numbers
from fastlin.model.sparse.state import SparseState


def compress(state: SparseState, max_bytes: int) -> SparseState:
    size = state.vocabulary.size
    frequency = state.frequency if len(state.frequency) else np.ones(size, np.float32)
    _, classes, weights = state.index
    features = line_numbers(state.index)
    order = by_worth(state, frequency, features, weights)

    def keeping(count: int) -> SparseState:
        chosen = np.sort(order[:count])
        counts = np.bincount(features[chosen], minlength=size)
        kept = counts > 0
        kept[0] = True
        return replace(
            with_features(state, frequency, kept),
            index=Csr(pointers(counts[kept]), classes[chosen], rounded(weights[chosen])),
            frequency=np.zeros(0, np.float32),
        )

    return largest_within(max_bytes, len(order), keeping, file.pack)
