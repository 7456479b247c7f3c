"""How many rows of each class hold each feature, and what that makes the feature worth."""

from dataclasses import dataclass, replace
from itertools import pairwise
from queue import LifoQueue
from typing import Any

import numpy as np

from fastlin.dataset.blocks import grown, label_rows
from fastlin.dataset.dataset import Dataset, Selection
from fastlin.kernels.learning import weighting as kernels
from fastlin.kernels.learning.weighting import GroupSums
from fastlin.kernels.numbers import Array
from fastlin.kernels.sparse import Block
from fastlin.threads import each, thread_count

BY_CLASS = "class", "rare_class", "delta_idf"  # The weightings that need each class's frequencies.
_SLICE = 2**16  # Features whose statistics stay in cache together.
_BANDS_PER_THREAD = 4  # More would cost more Python, and fewer would be less even.


def _by_group(selection: Selection, classes: int, overall: bool) -> tuple[Array, Array]:
    """Each class's rows in turn and then any `overall` ones, and the group of each of them."""
    block = selection.block
    order = selection.order[block.weights[selection.order] > 0]
    rows, groups = order[:0], order[:0]
    if classes:
        wanted = np.zeros(len(block.weights), bool)
        wanted[order] = True
        owners = label_rows(block)
        labels = block.labels[wanted[owners]]
        places = np.argsort(labels.astype(np.min_scalar_type(classes)), kind="stable")  # By radix.
        rows, groups = owners[wanted[owners]][places], labels[places]
    if overall:
        rows, groups = np.append(rows, order), np.append(groups, np.full(len(order), classes))
    return rows.astype(np.int64), groups.astype(np.int64)


class _Band:
    """The sums of some groups, in copies that one thread at a time adds to.

    An unused copy takes no memory.
    """

    def __init__(self, sums: GroupSums, copies: int) -> None:
        self._copies = [sums]
        for _ in range(1, copies):
            self._copies.append(GroupSums(*(np.zeros(it.shape, it.dtype) for it in sums)))
        self._idle = LifoQueue[GroupSums]()
        for copy in reversed(self._copies):
            self._idle.put(copy)

    def add(self, block: Block, rows: Array, groups: Array, weighted: bool) -> None:
        copy = self._idle.get()
        try:
            kernels.add_up(block, rows, groups, weighted, copy)
        finally:
            self._idle.put(copy)

    def merge(self) -> None:
        """Complete the sums that were given."""
        first, *others = self._copies
        for other in others:
            if other.sizes.any():
                for total, part in zip(first, other, strict=True):
                    total += part


def add_up(
    dataset: Dataset, features: int, classes: int, overall: bool, dtype: type[np.number[Any]]
) -> GroupSums:
    """The sums of each class, and then the `overall` ones.

    A row counts once, for each feature that it holds; or by its weight and values, if the `dtype`
    is float64. Rows of no weight never count.
    """
    count = classes + 1 if overall else classes
    weighted = dtype is np.float64
    threads = thread_count(dataset.n_jobs)
    sums = GroupSums(np.zeros((count, features), dtype), np.zeros(count), np.zeros(count))
    # Counts come out the same in any order, so with few groups, threads add to copies of theirs.
    copies = 1 if weighted else -(-threads // count)
    bounds = np.linspace(0, count, min(count, _BANDS_PER_THREAD * threads) + 1).astype(int)
    bands = [GroupSums(*(it[first:end] for it in sums)) for first, end in pairwise(bounds)]
    adders = [_Band(band, copies) for band in bands]

    def add_block(number: int, selection: Selection) -> None:
        block = selection.block
        rows, groups = _by_group(selection, classes, overall)

        def add(job: tuple[int, Array]) -> None:
            band, run = job
            adders[band].add(block, rows[run], groups[run] - bounds[band], weighted)

        spans = pairwise(np.searchsorted(groups, bounds))
        runs = [list(selection._replace(order=np.arange(*span)).runs(1)) for span in spans]
        splits = (weighted or dataset.in_memory) and len(block.X.indices) > 2**20
        for turn in range(0, max(map(len, runs)), copies):
            jobs = [(k, run) for k, own in enumerate(runs) for run in own[turn : turn + copies]]
            first = number % len(jobs)  # So that the threads of other blocks want other bands.
            each(add, jobs[first:] + jobs[:first], dataset.n_jobs if splits else 1)

    dataset.visit(add_block, in_turn=weighted)
    for adder in adders:
        adder.merge()
    return sums


def _less(counts: Array, others: Array) -> Array:
    """The difference, which stops at zero."""
    return np.asarray(np.maximum(counts, others) - others)


def document_frequencies(dataset: Dataset, features: int) -> Array:
    return Statistics.of(dataset, features, classes=0, multilabel=False).frequency


@dataclass(frozen=True)
class Statistics:
    """Document frequencies, of all rows and of each class's. There may be no classes."""

    rows: int
    frequency: Array
    class_rows: Array
    class_entries: Array  # The sum of each class's frequencies.
    class_frequency: Array  # classes x features

    @classmethod
    def of(
        cls, dataset: Dataset, features: int, classes: int, multilabel: bool, final: bool = False
    ) -> "Statistics":
        """No rows will be added to `final` ones, so the classes' counts may take less memory."""
        wide = np.uint32 if dataset.count < 2**32 else np.uint64
        narrow = np.uint16 if final and classes and dataset.count < 2**16 else wide
        overall = multilabel or not classes  # Otherwise the classes add up to all the rows.
        totals, sizes, entries = dataset.total(add_up, features, classes, overall, narrow)
        totals[:, 0] = 0
        frequency = totals[-1].astype(wide, copy=False) if overall else totals.sum(0, dtype=wide)
        rows = sizes[-1] if overall else sizes.sum()
        return cls(int(rows), frequency, sizes[:classes], entries[:classes], totals[:classes])

    @classmethod
    def empty(cls, classes: int) -> "Statistics":
        """Of no rows, and so of feature 0 alone."""
        by_class = np.zeros(classes), np.zeros(classes), np.zeros((classes, 1), np.uint32)
        return cls(0, np.zeros(1, np.uint32), *by_class)

    @property
    def classes(self) -> int:
        return len(self.class_rows)

    def only(self, features: Array) -> "Statistics":
        by_class = self.class_frequency.take(features, axis=1)
        return replace(self, frequency=self.frequency[features], class_frequency=by_class)

    def grown(self, features: int) -> "Statistics":
        by_class = grown(self.class_frequency, features, axis=1)
        return replace(self, frequency=grown(self.frequency, features), class_frequency=by_class)

    def updated(self, features: Array, theirs: "Statistics") -> "Statistics":
        """Overwrite some features' frequencies in place, and take over their totals."""
        self.frequency[features] = theirs.frequency
        self.class_frequency[:, features] = theirs.class_frequency
        return replace(theirs, frequency=self.frequency, class_frequency=self.class_frequency)

    def __add__(self, other: "Statistics") -> "Statistics":
        return Statistics(*(mine + vars(other)[name] for name, mine in vars(self).items()))

    def without(self, part: "Statistics", features: Array) -> "Statistics":
        """Of some features, less a `part` that counted only those. It takes the part's memory."""
        for mine, theirs in zip(self.class_frequency, part.class_frequency, strict=True):
            theirs[:] = _less(mine[features], theirs)
        return Statistics(
            rows=max(self.rows - part.rows, 0),
            frequency=_less(self.frequency[features], part.frequency),
            class_rows=_less(self.class_rows, part.class_rows),
            class_entries=_less(self.class_entries, part.class_entries),
            class_frequency=part.class_frequency,
        )

    def regrouped(self, places: Array, classes: int) -> "Statistics":
        """With each class moved to its place among more."""
        if not self.classes:
            return self

        def moved(old: Array) -> Array:
            new = np.zeros((classes, *old.shape[1:]), old.dtype)
            new[places] = old
            return new

        by_class = self.class_rows, self.class_entries, self.class_frequency
        return Statistics(self.rows, self.frequency, *map(moved, by_class))

    def scale(self, weighting: str, n_jobs: int | None) -> Array:
        """Each feature's factor. That of feature 0 serves for unseen ones; none at all means 1."""
        if weighting == "none":
            return np.zeros(0, np.float32)
        if weighting == "idf":
            return (np.log((1 + self.rows) / (1.0 + self.frequency)) + 1).astype(np.float32)
        if weighting == "delta_idf":
            rates = (self.class_frequency + 0.5) / np.maximum(self.class_rows, 1)[:, None]
            return np.asarray(np.log(rates[1] / rates[0]), np.float32)
        if weighting == "rare_class":
            return np.asarray(
                np.sqrt(self._class_scale(n_jobs) / np.sqrt(self.scale("idf", n_jobs)))
            )
        return self._class_scale(n_jobs)

    def _class_scale(self, n_jobs: int | None) -> Array:
        entries = self.class_entries
        even = np.full(self.classes, 1 / self.classes)
        shares = entries / entries.sum() if entries.any() else even
        scale = np.zeros(len(self.frequency), np.float32)

        def work(start: int) -> None:
            part = slice(start, start + _SLICE)
            counts = self.class_frequency[:, part]
            for k in np.flatnonzero(shares):
                kernels.add_divergence(counts[k], shares[k], scale[part])
            total = counts.sum(0, dtype=self.frequency.dtype)
            kernels.class_scale(self.frequency[part], total, int(self.rows), scale[part])

        each(work, range(0, len(scale), _SLICE), n_jobs)
        return scale
