"""Multinomial naive Bayes, and NBSVM (Wang and Manning 2012).

Sums and means run over the features seen in training, so that no result depends on the number of
buckets. Counts are a table with a column for each class, and one for all rows if rows may have
several labels. Their row 0 holds the classes' weights.
"""

from typing import NamedTuple

import numpy as np

from fastlin.dataset.dataset import InMemory, Rows
from fastlin.features.weighting import Recipe, Weigh, add_up
from fastlin.kernels.numbers import Array
from fastlin.kernels.sparse import Block
from fastlin.options import LinearOptions, NaiveBayesOptions, NBSVMOptions
from fastlin.solvers import dual
from fastlin.solvers.task import Task
from fastlin.solvers.weights import Weights
from fastlin.threads import imap

_GAP = 0.005  # NBSVM has no `tol`, so its SVM stops later than others.
_TINY = 1e-30  # The weight of a class with no rows, which keeps its scores finite.


def _count(rows: Rows, weights: Weights) -> Array:
    counts: Array
    counts, sizes, _ = rows.total(
        add_up, len(weights.table), weights.classes, weights.multilabel, True
    )
    counts[:, 0] = sizes
    return counts.T


class _Counts:
    def __init__(self, counts: Array, multilabel: bool, alpha: float) -> None:
        self._counts, self._alpha = counts, alpha
        self._all = counts[:, -1] if multilabel else counts.sum(1)
        self.seen = self._all > 0
        self.seen[0] = False

    def _logs(self, counts: Array) -> Array:
        """The log of each seen feature's smoothed share, after that of the rows' weight."""
        smoothed = np.maximum(counts, 0) + self._alpha
        result: Array = np.log(smoothed / (smoothed[self.seen].sum() or 1)) * self.seen
        result[0] = np.log(max(counts[0] / (self._all[0] or 1), _TINY))
        return result

    def logs(self, k: int) -> Array:
        return self._logs(self._counts[:, k])

    def ratio(self, k: int) -> Array:
        """Class `k` against the rest."""
        return self.logs(k) - self._logs(self._all - self._counts[:, k])


def _columns(weights: Weights) -> range:
    """The class that each column of the table speaks for."""
    return range(1, 2) if weights.table.shape[1] == 1 else range(weights.classes)


def naive_bayes(options: NaiveBayesOptions, rows: Rows, weights: Weights) -> None:
    total = _count(rows, weights)
    total += weights.tables.get("counts", 0)
    counts = _Counts(total, weights.multilabel, options.alpha)
    column = counts.ratio if weights.multilabel or weights.classes == 2 else counts.logs
    for k, values in enumerate(imap(column, _columns(weights), rows.n_jobs)):
        weights.table[:, k] = values
    weights.tables["counts"] = total


class _AgainstRest(NamedTuple):
    """The change to two classes, with each value times its feature's ratio."""

    label: int
    ratio: Array

    def __call__(self, block: Block) -> Block:
        block = Weigh(self.ratio, Recipe().scaling, 1)(block)
        hits = np.concatenate([[0], np.cumsum(block.labels == self.label)])[block.label_ptr]
        return block._replace(
            label_ptr=np.arange(len(hits)), labels=np.diff(hits).astype(np.uint32)
        )


def nbsvm(options: NBSVMOptions, rows: Rows, weights: Weights, rough: bool) -> None:
    counts = _Counts(_count(rows, weights), weights.multilabel, options.alpha)
    svm = LinearOptions(solver="dual", C=options.C, fit_intercept=False)

    def column(label: int) -> tuple[Array, Weights]:
        ratio = counts.ratio(label).astype(np.float32)
        own = Weights.zeros(len(ratio), 2, False)
        ratio[0] = 0
        dual.solve(Task(svm, rows.mapped(_AgainstRest(label, ratio)), own, rough=rough), _GAP)
        w = own.table[:, 0]
        mean = np.abs(w).sum(dtype=float) / max(counts.seen.sum(), 1)
        return ratio * ((1 - options.beta) * mean + options.beta * w), own

    n_jobs = rows.n_jobs if isinstance(rows.shelf, InMemory) else 1
    for k, (values, own) in enumerate(imap(column, _columns(weights), n_jobs)):
        weights.table[:, k] = values
        weights.history += [{"column": k, **entry} for entry in own.history]
