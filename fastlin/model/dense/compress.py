"""A dense model with fewer weights, rounded."""

from dataclasses import replace

import numpy as np

from fastlin.dataset.masked import unmasked
from fastlin.kernels.numbers import Array
from fastlin.model.dense import file
from fastlin.model.dense.state import Checkpoint, ModelState
from fastlin.model.hashed.compress import by_worth, largest_within, rounded, with_features
from fastlin.options import NaiveBayesOptions


def _centred_table(state: ModelState) -> Array:
    """Naive Bayes's log-probabilities are far from zero, but only their differences matter."""
    table = state.table[:, : state.layout.columns]
    rivals = state.layout.columns > 1 and not state.multilabel
    if rivals and isinstance(state.learner, NaiveBayesOptions):
        return np.vstack([table[:1], table[1:] - np.median(table[1:], 1, keepdims=True)])
    return table


def _document_frequencies(state: ModelState) -> Array:
    frequency = np.ones(len(state.table), np.float32)
    stored = state.checkpoint.arrays.get("frequency")
    if stored is not None and stored.shape == frequency.shape:
        frequency[:] = unmasked(stored)
    return frequency


def compress(state: ModelState, max_bytes: int) -> ModelState:
    whole = _centred_table(state)
    frequency = _document_frequencies(state)
    all_features, all_columns = np.nonzero(whole[1:])
    all_features += 1
    order = by_worth(state, frequency, all_features, whole[all_features, all_columns])

    def keeping(count: int) -> ModelState:
        features, columns = all_features[order[:count]], all_columns[order[:count]]
        kept = np.zeros(len(whole), bool)
        kept[0] = kept[features] = True
        table = state.layout.zeros(int(kept.sum()))
        table[0] = state.table[0]
        table[np.cumsum(kept)[features] - 1, columns] = rounded(whole[features, columns])
        smaller = with_features(state, frequency, kept)
        return replace(smaller, table=table, checkpoint=Checkpoint({}, {}))

    return largest_within(max_bytes, len(order), keeping, file.pack)
