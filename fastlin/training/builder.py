"""Reads examples once, from memory or from files, into a dataset of counts."""

import os
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from fastlin import progress
from fastlin.dataset.dataset import Dataset
from fastlin.dataset.labels import Classes, Coded, check_weights, code_labels, paired
from fastlin.dataset.matrices import checked_rows, matrix_slices
from fastlin.dataset.sizes import ClassSizes
from fastlin.dataset.spill import Collector
from fastlin.features.hashing import hashed
from fastlin.features.texts import Chunk, check_column, chunks
from fastlin.features.vocabulary import Vocabulary
from fastlin.io.corpus import Batch, Corpus, batches, disk_size
from fastlin.kernels.numbers import Array
from fastlin.kernels.sparse import Csr
from fastlin.machine import usable_memory
from fastlin.model.layout import Layout
from fastlin.options import MAX_FEATURES, TextOptions, parse_size

_USUAL_BUDGET = 2 * 10**9  # For hashed rows, in bytes.
_SMALL_WEIGHTS = 64 * 10**6  # Bytes that any budget allows.

OnBatch = Callable[[int, int], object]  # It is told each batch's rows, and its bytes on disk.


class Examples(NamedTuple):
    """A corpus from `read`; or texts or a matrix, with labels and any weights."""

    data: Any
    labels: Any = None
    weights: Any = None
    matrix: bool = False


class TooLargeError(ValueError):
    pass


def check_room(options: TextOptions, features: int, layout: Layout) -> None:
    size = 4 * features * layout.width
    if size <= _SMALL_WEIGHTS:
        return
    room = parse_size(options.memory) if options.memory else usable_memory() // 2
    if size > room:
        raise TooLargeError(
            f"the weights alone need at least {size / 1e6:,.0f} MB ({features:,} features by "
            f"{layout.classes:,} classes), and memory allows {room / 1e6:,.0f} MB; raise `memory` "
            "or `min_count`, or lower `n_features` or `ngram_range`"
        )


class DatasetBuilder:
    """One reading. Features and classes are numbered in order of first sight."""

    def __init__(
        self, options: TextOptions, seed: int, *, nonnegative: bool = False, in_order: bool = False
    ) -> None:
        self.options = options
        self.seed = seed
        self._nonnegative = nonnegative
        self._in_order = in_order
        self.vocabulary = Vocabulary(1)
        self.classes = Classes()
        self.sizes = ClassSizes.empty()
        self.matrix = False
        self.multilabel = False

    def build(self, examples: Examples) -> Dataset | None:
        """None if there are no rows."""
        folder = self.options.spill_folder
        if folder is not None and not os.path.isdir(folder):
            raise NotADirectoryError(f"the spill folder {folder} is not a folder")
        if isinstance(examples.data, Corpus):
            collector = self._read_corpus(examples)
        else:
            collector = self._read_columns(examples)
        paired(collector.rows, collector.labelled)
        if not collector.rows:
            return None
        return Dataset.of(collector.finish(), self.seed, self.options.n_jobs)

    def _collector(self, expected_rows: int = 0) -> Collector:
        options = self.options
        if self.matrix:
            budget = 2**40  # It is in memory already.
        elif options.memory:
            budget = parse_size(options.memory)
        else:
            budget = min(_USUAL_BUDGET, usable_memory() // 4)
        return Collector(
            budget,
            folder=options.spill_folder,
            expected_rows=expected_rows,
            seed=self.seed,
            n_jobs=options.n_jobs,
        )

    def _read_corpus(self, examples: Examples) -> Collector:
        if examples.labels is not None or examples.weights is not None:
            raise TypeError("a corpus brings its own labels, and takes no sample_weight")
        collector = self._collector()
        size = disk_size(examples.data)
        forecast_size = None if self._in_order else size  # Spilling early would shuffle the rows.
        with progress.reading("Reading", size) as on_batch:
            found = batches(examples.data, labelled=True)
            self.add_batches(found, collector, on_batch, forecast_size)
        return collector

    def _read_columns(self, examples: Examples) -> Collector:
        data = examples.data
        coded = _paired_labels(examples)
        self.matrix = examples.matrix
        collector = self._collector(coded.rows)
        self._add_labels(coded, check_weights(examples.weights, coded.rows), collector)
        self.multilabel = coded.multilabel
        self.vocabulary = Vocabulary(data.shape[1] if self.matrix else self.options.n_features)
        with progress.reading("Reading", None) as on_batch:
            for X in matrix_slices(data) if self.matrix else hashed(chunks(data), self.options):
                self._add_rows(X, collector)
                on_batch(len(X.indptr) - 1, 0)
        return collector

    def add_batches(
        self,
        found: Iterator[Batch],
        collector: Collector,
        on_batch: OnBatch,
        size: int | None = None,
    ) -> None:
        """`size` is what the batches' `consumed` will add up to, if that is known."""
        inputs = self._after_their_labels(found, collector, on_batch, size)
        if (first := next(inputs, None)) is None:
            return
        inputs = chain([first], inputs)
        if self.matrix:
            for X in inputs:
                X = checked_rows(X.indptr, X.indices, X.values, MAX_FEATURES, collector.rows)
                self.vocabulary.widen(int(X.indices.max(initial=0)) + 1)
                self._add_rows(X, collector)
        else:
            self.vocabulary = Vocabulary(self.options.n_features)
            texts: Iterator[Chunk] = chain.from_iterable(map(chunks, inputs))
            for X in hashed(texts, self.options):
                self._add_rows(X, collector)

    def _after_their_labels(
        self, found: Iterator[Batch], collector: Collector, on_batch: OnBatch, size: int | None
    ) -> Iterator[Any]:
        """Add each batch's labels, and yield its texts or its matrix."""
        consumed = 0
        for batch in found:
            is_matrix = batch.texts is None
            if collector.labelled and is_matrix != self.matrix:
                raise ValueError("LIBSVM files and files of text can't be trained on together")
            self.matrix = is_matrix
            consumed += batch.consumed
            share_read = consumed / size if size and consumed else 1
            coded = code_labels(batch.labels)
            self._add_labels(coded, np.ones(coded.rows, np.float32), collector, share_read)
            on_batch(coded.rows, batch.consumed)
            yield batch.matrix if is_matrix else batch.texts

    def _add_labels(
        self, coded: Coded, weights: Array, collector: Collector, share_read: float = 1
    ) -> None:
        labels = self.classes.number(coded.names)[coded.codes]
        classes = len(self.classes.names)
        self.sizes = self.sizes.plus(ClassSizes.of(coded.ptr, labels, weights, classes))
        self.multilabel |= bool((np.diff(coded.ptr) != 1).any())
        collector.add_labels(coded.ptr, labels, weights, classes, share_read)

    def _add_rows(self, X: Csr, collector: Collector) -> None:
        if collector.rows + len(X.indptr) - 1 > collector.labelled:
            raise ValueError(f"there are more rows than the {collector.labelled:,} labels")
        if self.matrix and self._nonnegative and X.values.min(initial=0) < 0:
            row = collector.rows + np.searchsorted(X.indptr, X.values.argmin(), "right") - 1
            raise ValueError(
                f"Negative values in data: naive Bayes needs counts, and row {row} has a "
                "negative one; use LinearClassifier"
            )
        self.vocabulary.assign(collector.add_rows(X).indices)
        if self.options.min_count == 1:  # Otherwise many of these features may yet be dropped.
            layout = Layout(len(self.classes.names), self.multilabel)
            check_room(self.options, self.vocabulary.size, layout)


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
