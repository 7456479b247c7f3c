"""Reads examples once, from memory or from files, into numbered and labelled rows."""

import os
from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from fastlin import progress
from fastlin.dataset.dataset import Shelf
from fastlin.dataset.labels import Classes, Coded, check_weights, code_labels, paired
from fastlin.dataset.matrices import checked_rows, matrix_slices
from fastlin.dataset.spill import Collector
from fastlin.features.hashing import hashed
from fastlin.features.texts import Chunk, check_column, chunks
from fastlin.features.vocabulary import Vocabulary
from fastlin.io.corpus import Batch, Corpus, batches, disk_size
from fastlin.kernels.numbers import Array
from fastlin.kernels.sparse import Csr, table_width
from fastlin.machine import usable_memory
from fastlin.options import MAX_FEATURES, TextOptions, parse_size

_USUAL_BUDGET, _SMALL_WEIGHTS = 2 * 10**9, 64 * 10**6


class Examples(NamedTuple):
    """A corpus from `read`; or texts or a matrix, with labels and any weights."""

    data: Any
    labels: Any = None
    weights: Any = None
    matrix: bool = False


class TooLargeError(ValueError):
    pass


def check_room(options: TextOptions, features: int, classes: int, multilabel: bool) -> None:
    size = 4 * features * table_width(classes, multilabel)
    room = parse_size(options.memory) if options.memory else usable_memory() // 2
    if size > max(room, _SMALL_WEIGHTS):
        raise TooLargeError(
            f"the weights alone need at least {size / 1e6:,.0f} MB ({features:,} features by "
            f"{classes:,} classes), and memory allows {room / 1e6:,.0f} MB; raise memory "
            "(--memory) or min_count (--min-count), or lower n_features (--n-features) or "
            "ngram_range (--ngram-range)"
        )


class Intake:
    """One reading. Features and classes are numbered in order of first sight."""

    def __init__(self, options: TextOptions, nonnegative: bool, in_order: bool = False) -> None:
        self.options, self._nonnegative, self._in_order = options, nonnegative, in_order
        self.vocabulary, self.classes = Vocabulary(1), Classes()
        self.sizes: Array = np.zeros(0)  # The weight of each class's rows.
        self.weight = 0.0
        self.matrix = self.multilabel = False

    def take(self, examples: Examples) -> Shelf | None:
        """Return the rows, or None if there are none."""
        options, data = self.options, examples.data
        usual = min(_USUAL_BUDGET, usable_memory() // 4)
        budget = parse_size(options.memory) if options.memory else usual
        if options.spill_folder is not None and not os.path.isdir(options.spill_folder):
            raise NotADirectoryError(f"the spill folder {options.spill_folder} is not a folder")
        if isinstance(data, Corpus):
            if examples.labels is not None or examples.weights is not None:
                raise TypeError("a corpus brings its own labels, and takes no sample_weight")
            collector = Collector(budget, options.spill_folder, 0, options.n_jobs)
            with progress.reading("Reading", size := disk_size(data)) as advance:
                size = None if self._in_order else size  # Spilling on a forecast would shuffle.
                self.take_batches(batches(data, labelled=True), collector, advance, size)
        else:
            coded, self.matrix = _paired_labels(examples), examples.matrix
            budget = 2**40 if self.matrix else budget  # A matrix is in memory already.
            collector = Collector(budget, options.spill_folder, coded.rows, options.n_jobs)
            self._add_labels(coded, check_weights(examples.weights, coded.rows), collector)
            self.multilabel = coded.multilabel
            self.vocabulary = Vocabulary(data.shape[1] if self.matrix else options.n_features)
            parts = matrix_slices(data) if self.matrix else hashed(chunks(data), options)
            with progress.reading("Reading", None) as advance:
                self._add(parts, collector, advance)
        paired(collector.rows, collector.labelled)
        return collector.finish() if collector.rows else None

    def take_batches(
        self, found: Iterator[Batch], collector: Collector, advance: Any, size: int | None = None
    ) -> None:
        """`size` is what the batches' `consumed` will add up to, if that is known."""
        self._add(self._from_files(found, collector, advance, size), collector, None)

    def _add(self, parts: Iterator[Csr], collector: Collector, advance: Any) -> None:
        for X in parts:
            if collector.rows + len(X.indptr) - 1 > collector.labelled:
                raise ValueError(f"there are more rows than the {collector.labelled:,} labels")
            if self.matrix and self._nonnegative and X.values.min(initial=0) < 0:
                row = collector.rows + np.searchsorted(X.indptr, X.values.argmin(), "right") - 1
                raise ValueError(
                    f"Negative values in data: naive Bayes needs counts, and row {row} has a "
                    "negative one; use LinearClassifier"
                )
            self.vocabulary.assign(collector.add_rows(X).indices)
            if self.options.min_count == 1:
                check_room(self.options, self.vocabulary.size, len(self.sizes), self.multilabel)
            if advance:
                advance(len(X.indptr) - 1, 0)

    def _add_labels(
        self, coded: Coded, weights: Array, collector: Collector, share: float = 1
    ) -> None:
        labels, counts = self.classes.number(coded.names)[coded.codes], np.diff(coded.ptr)
        sizes = np.bincount(labels, np.repeat(weights, counts), len(self.classes.names))
        self.sizes = sizes + np.pad(self.sizes, (0, len(sizes) - len(self.sizes)))
        self.weight += weights.sum(dtype=float)
        self.multilabel |= bool((counts != 1).any())
        collector.add_labels(coded.ptr, labels, weights, len(sizes), share)

    def _from_files(
        self, found: Iterator[Batch], collector: Collector, advance: Any, size: int | None
    ) -> Iterator[Csr]:
        def labelled() -> Iterator[Any]:
            consumed = 0
            for batch in found:
                coded, consumed = code_labels(batch.labels), consumed + batch.consumed
                share = consumed / size if size and consumed else 1
                self._add_labels(coded, np.ones(coded.rows, np.float32), collector, share)
                advance(coded.rows, batch.consumed)
                if collector.labelled > coded.rows and self.matrix != (batch.texts is None):
                    raise ValueError("LIBSVM files and files of text can't be trained on together")
                self.matrix = batch.texts is None
                yield batch.matrix if self.matrix else batch.texts

        stream = labelled()
        if (first := next(stream, None)) is None:
            return
        if self.matrix:
            for X in chain([first], stream):
                X = checked_rows(X.indptr, X.indices, X.values, MAX_FEATURES, collector.rows)
                self.vocabulary.widen(int(X.indices.max(initial=0)) + 1)
                yield X
        else:
            self.vocabulary = Vocabulary(self.options.n_features)
            pieces: Iterator[Chunk] = chain.from_iterable(map(chunks, chain([first], stream)))
            yield from hashed(pieces, self.options)


def _paired_labels(examples: Examples) -> Coded:
    data = examples.data
    if hasattr(type(data), "npartitions"):
        raise TypeError("for a Dask data frame, call fit with client=, or compute() it first")
    if not examples.matrix:
        check_column(data)
    if examples.labels is None:
        raise TypeError("labels are missing; pass them after the texts, or use fastlin.read(path)")
    coded = code_labels(examples.labels)
    if examples.matrix or hasattr(data, "__len__"):
        paired(data.shape[0] if examples.matrix else len(data), coded.rows)
    return coded
