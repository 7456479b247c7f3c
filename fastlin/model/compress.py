"""Small models: drop the weights that matter least, and round the rest to 256 levels."""

from dataclasses import replace

import numpy as np

from fastlin.dataset.blocks import aligned
from fastlin.features.vocabulary import Vocabulary
from fastlin.kernels.numbers import Array
from fastlin.model import file
from fastlin.model.contents import Contents, dense
from fastlin.options import NaiveBayesOptions


def _rounded(values: Array) -> Array:
    """Round to 256 levels that crowd near zero, where most weights are. Zero stays zero."""
    roots = np.sqrt(np.abs(values))
    step = roots.max(initial=0) / 127 or 1
    return np.asarray(np.sign(values) * (np.round(roots / step) * step) ** 2, np.float32)


class _Pruner:
    """Ranks each weight by how much it moves the scores of rows like those it learned from."""

    def __init__(self, contents: Contents) -> None:
        self._contents, table = contents, contents.table[:, : contents.columns]
        if (
            isinstance(contents.learner, NaiveBayesOptions)
            and table.shape[1] > 1
            and not contents.multilabel
        ):
            table = np.vstack([table[:1], table[1:] - np.median(table[1:], 1, keepdims=True)])
        self._table, held = table, contents.arrays.get("frequency")
        self._frequency = np.ones(len(table), np.float32)
        if held is not None and held.shape == self._frequency.shape:
            self._frequency[:] = dense(held)
        reach = np.sqrt(self._frequency) * (np.abs(contents.scale) if len(contents.scale) else 1)
        rows, columns = np.nonzero(table[1:])
        worth = np.abs(table[rows + 1, columns]) * reach[rows + 1]
        order = np.argsort(-worth, kind="stable")
        self._rows, self._columns = rows[order] + 1, columns[order]
        self.count = len(order)

    def keeping(self, count: int) -> Contents:
        contents, rows, columns = self._contents, self._rows[:count], self._columns[:count]
        keep = np.zeros(len(self._table), bool)
        keep[0] = keep[rows] = True
        table = aligned(np.zeros, (int(keep.sum()), contents.table.shape[1]))
        table[0] = contents.table[0]
        table[np.cumsum(keep)[rows] - 1, columns] = _rounded(self._table[rows, columns])
        scale = contents.scale[keep] if len(contents.scale) else contents.scale
        if len(scale) and (lost := self._frequency * ~keep).any():
            # Dropped features will look unseen, and must count in a row's length as they did.
            lost[0] = np.count_nonzero(
                self._frequency == 1
            )  # Good-Turing: how often unseen ones come.
            scale[0] = np.sqrt(np.average(contents.scale.astype(float) ** 2, weights=lost))
        vocabulary = Vocabulary(
            len(contents.vocabulary.rows), contents.vocabulary.buckets[keep[1:]]
        )
        small = replace(contents, vocabulary=vocabulary, scale=_rounded(scale), table=table)
        return replace(small, compressed=True, arrays={}, numbers={})


def _size(contents: Contents) -> int:
    return len(file.to_bytes(*file.pack(contents)))


def compress(contents: Contents, max_bytes: int) -> Contents:
    pruner = _Pruner(contents)
    low, high = min(pruner.count, 1), min(pruner.count, max_bytes)
    best = pruner.keeping(low)
    if (smallest := _size(best)) > max_bytes:
        raise ValueError(
            f"no model fits in {max_bytes:,} bytes; the smallest takes {smallest} bytes, "
            "and keeps a single weight"
        )
    count = high  # Try them all first, since they often fit.
    while count > low * 1.005 or count == pruner.count > low:
        if _size(candidate := pruner.keeping(count)) <= max_bytes:
            low, best = count, candidate
        else:
            high = count - 1
        count = (low + high + 1) // 2
    return best
