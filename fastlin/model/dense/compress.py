"""Small models: drop the weights that matter least, and round the rest to 256 levels."""

from dataclasses import replace

import numpy as np

from fastlin.dataset.masked import unmasked
from fastlin.features.vocabulary import Vocabulary
from fastlin.kernels.numbers import Array
from fastlin.model.dense import file
from fastlin.model.dense.state import Checkpoint, ModelState
from fastlin.model.tensors import to_bytes
from fastlin.options import NaiveBayesOptions


def _rounded(values: Array) -> Array:
    """Round to 256 levels that crowd near zero, where most weights are. Zero stays zero."""
    roots = np.sqrt(np.abs(values))
    step = roots.max(initial=0) / 127 or 1
    return np.asarray(np.sign(values) * (np.round(roots / step) * step) ** 2, np.float32)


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


class _Pruner:
    """Ranks each weight by how much it moves the scores of rows like those it learned from."""

    def __init__(self, state: ModelState) -> None:
        self._state = state
        self._table = _centred_table(state)
        self._frequency = _document_frequencies(state)
        reach = np.sqrt(self._frequency) * (np.abs(state.scale) if len(state.scale) else 1)
        features, columns = np.nonzero(self._table[1:])
        features += 1
        worth = np.abs(self._table[features, columns]) * reach[features]
        order = np.argsort(-worth, kind="stable")
        self._features = features[order]
        self._columns = columns[order]
        self.count = len(order)

    def keeping(self, count: int) -> ModelState:
        state = self._state
        features, columns = self._features[:count], self._columns[:count]
        kept = np.zeros(len(self._table), bool)
        kept[0] = kept[features] = True
        table = state.layout.zeros(int(kept.sum()))
        table[0] = state.table[0]
        table[np.cumsum(kept)[features] - 1, columns] = _rounded(self._table[features, columns])
        return replace(
            state,
            vocabulary=Vocabulary(state.vocabulary.n_buckets, state.vocabulary.buckets[kept[1:]]),
            scale=_rounded(self._scale(kept)),
            table=table,
            calibration=state.calibration._replace(familiar=self._familiar(kept)),
            compressed=True,
            checkpoint=Checkpoint({}, {}),
        )

    def _scale(self, kept: Array) -> Array:
        """Dropped features will look unseen, and must count in a row's length as they did."""
        whole = self._state.scale
        if not len(whole):
            return whole
        scale: Array = whole[kept]
        dropped = np.where(kept, np.float32(0), self._frequency)
        if dropped.any():
            dropped[0] = np.count_nonzero(self._frequency == 1)  # Unseen ones, by Good-Turing.
            scale[0] = np.sqrt(np.average(whole.astype(float) ** 2, weights=dropped))
        return scale

    def _familiar(self, kept: Array) -> float:
        """Every text gets less familiar, by the share of its known features that are dropped."""
        # A feature that `df` training rows hold comes about `df - 0.75` times in as many new ones.
        expected = np.maximum(self._frequency[1:] - 0.75, 0, dtype=float)
        share_kept = expected[kept[1:]].sum() / (expected.sum() or 1)
        return float(self._state.calibration.familiar * share_kept)


def _file_size(state: ModelState) -> int:
    return len(to_bytes(*file.pack(state)))


def compress(state: ModelState, max_bytes: int) -> ModelState:
    """Bisect the number of weights, to within half a percent."""
    pruner = _Pruner(state)
    low = min(pruner.count, 1)
    high = min(pruner.count, max_bytes)
    best = pruner.keeping(low)
    if (smallest := _file_size(best)) > max_bytes:
        raise ValueError(
            f"no model fits in {max_bytes:,} bytes; the smallest takes {smallest} bytes, "
            "and keeps a single weight"
        )
    count = high  # Try them all first, since they often fit.
    while count > low * 1.005 or count == pruner.count > low:
        candidate = pruner.keeping(count)
        if _file_size(candidate) <= max_bytes:
            low = count
            best = candidate
        else:
            high = count - 1
        count = (low + high + 1) // 2
    return best
