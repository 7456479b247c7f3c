"""Reads examples once, from memory or from files, into a dataset of counts."""

import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fastlin import progress
from fastlin.dataset.dataset import Dataset
from fastlin.dataset.labels import Classes, Coded, check_weights, code_labels, paired
from fastlin.dataset.matrices import checked_rows, matrix_slices
from fastlin.dataset.sizes import ClassSizes
from fastlin.dataset.spill import Collector, Piece, memory_budget
from fastlin.dataset.targets import Moments, as_labels, check_targets
from fastlin.features.hashing import Workspace, ngrams_per_word
from fastlin.features.numbering import numbered, numbered_texts
from fastlin.features.texts import Chunk, check_column, chunks
from fastlin.features.vectors.vectors import Vectors
from fastlin.features.vocabulary import Vocabulary
from fastlin.io.corpus import Batch, Corpus, batches, disk_size
from fastlin.kernels.numbers import Array
from fastlin.kernels.sparse import Csr
from fastlin.machine import usable_memory
from fastlin.model.layout import Layout
from fastlin.options import MAX_FEATURES, TextOptions, parse_size
from fastlin.solvers.shortlist import ROW_NUMBERS
from fastlin.threads import thread_count
from fastlin.training.sparse.choice import DENSE, WeightsChoice

_SMALL_WEIGHTS = 64 * 10**6  # Bytes that any budget allows.
# A file's chunk: its bytes, times the n-grams of a word. Larger ones take less Python for each row.
_CHUNK_WORK = 5_600_000
_READER_BYTES = 2**25  # What a thread holds while it parses, hashes and spills.
_FREE_READERS = 6  # They fit in the allowance beyond `memory`.
_MEMORY_FOR_A_READER = 2**29  # Each further one takes its bytes out of so much `memory`.
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,2})?", re.IGNORECASE)

OnBatch = Callable[[int, int], object]  # It is told each batch's rows, and its bytes on disk.


class Examples(NamedTuple):
    """A corpus from `read`; or texts or a matrix, with labels and any weights."""

    data: Any
    labels: Any = None
    weights: Any = None
    matrix: bool = False


class TooLargeError(ValueError):
    pass


def check_room(options: TextOptions, features: int, layout: Layout, choice: WeightsChoice) -> None:
    """Refuse dense weights that are too large."""
    size = 4 * features * layout.width
    if size <= _SMALL_WEIGHTS:
        return
    room = parse_size(options.memory) if options.memory else usable_memory() // 2
    if size > room:
        raise TooLargeError(
            f"the weights alone need at least {size / 1e6:,.0f} MB ({features:,} features by "
            f"{layout.classes:,} classes), and memory allows {room / 1e6:,.0f} MB; raise `memory` "
            f"or `min_count`, or lower `n_features` or `ngram_range`{choice.advice(layout)}"
        )


def _extra_readers(options: TextOptions) -> int:
    """How many threads a given `memory` sets room aside for, on any machine."""
    return parse_size(options.memory) // _MEMORY_FOR_A_READER if options.memory else 0


def _reading_threads(options: TextOptions) -> int:
    threads = thread_count(options.n_jobs)
    return min(threads, _FREE_READERS + _extra_readers(options)) if options.memory else threads


def new_collector(
    options: TextOptions, vectors: Vectors | None, expected_rows: int = 0
) -> Collector:
    return Collector(
        memory_budget(options.memory) - _READER_BYTES * _extra_readers(options),
        folder=options.spill_folder,
        expected_rows=expected_rows,
        added_entries=0 if vectors is None else vectors.matrix.shape[1],
        n_jobs=_reading_threads(options),
    )


class DatasetBuilder:
    """One reading. Features and classes are numbered in order of first sight."""

    def __init__(
        self,
        options: TextOptions,
        seed: int,
        *,
        salt: int = 0,
        numeric: bool = False,
        nonnegative: bool = False,
        in_order: bool = False,
        choice: WeightsChoice = DENSE,
        vectors: Vectors | None = None,
    ) -> None:
        """`salt` is for the rows' fingerprints. With `numeric` set, the labels are targets."""
        self.options = options
        self.seed = seed
        self.salt = salt
        self.numeric = numeric
        self.choice = choice
        self.sparse = False
        self.vectors = vectors
        self._nonnegative = nonnegative
        self._in_order = in_order
        self._threads = _reading_threads(options)
        self.vocabulary = Vocabulary(1)
        self.classes = Classes()
        self.sizes = ClassSizes.empty()
        self.moments = Moments()
        self.matrix = False
        self.multilabel = False
        self.has_row_weights = False  # Other than 1.

    def build(self, examples: Examples) -> Dataset | None:
        """None if there are no rows."""
        if isinstance(examples.data, Corpus):
            collector = self._read_corpus(examples)
        else:
            collector = self._read_columns(examples)
        paired(collector.rows, collector.labelled)
        if not collector.rows:
            return None
        # Many rows of numbers may share a few features, each of which every class needs.
        rows = 0 if self.matrix else collector.rows
        self.sparse = self.choice.is_sparse(self._layout, self.vocabulary.size, rows)
        store = collector.finish(self._row_numbers(self.sparse), self._tables_beside_weights())
        return Dataset.of(store, self.seed, self.options.n_jobs)

    @property
    def _layout(self) -> Layout:
        return Layout(len(self.classes.names), self.multilabel)

    def _tables_beside_weights(self) -> int:
        """Their bytes, which a given `memory` must hold too: class frequencies, and a replica.

        It is not yet known which features `min_count` will drop, so they all count.
        """
        if self.sparse or not self.options.memory:
            return 0
        return 2 * 4 * self.vocabulary.size * self._layout.width

    def _row_numbers(self, sparse: bool) -> int:
        """What the solver will keep for each row."""
        classes = len(self.classes.names)
        return min(ROW_NUMBERS, 4 * classes) if sparse else classes

    def _collector(self, expected_rows: int = 0) -> Collector:
        if self.matrix:  # It is in memory already.
            return Collector(2**40, expected_rows=expected_rows)
        return new_collector(self.options, self.vectors, expected_rows)

    def _read_corpus(self, examples: Examples) -> Collector:
        if examples.labels is not None or examples.weights is not None:
            raise TypeError("a corpus brings its own labels, and takes no sample_weight")
        collector = self._collector()
        size = disk_size(examples.data)
        forecast_size = None if self._in_order else size  # Spilling early would shuffle the rows.
        with progress.reading("Reading", size) as on_batch:
            found = batches(
                examples.data, labelled=True, numeric=self.numeric, n_jobs=self._threads
            )
            self.add_batches(found, collector, on_batch, forecast_size)
        # The reading's buffers make way for the weights.
        Workspace.free_idle()
        pa.default_memory_pool().release_unused()
        return collector

    def _read_columns(self, examples: Examples) -> Collector:
        data = examples.data
        _check_columns(examples)
        labels = self._checked_labels(examples.labels)
        rows = len(labels) if isinstance(labels, np.ndarray) else labels.rows
        if examples.matrix or hasattr(data, "__len__"):
            paired(data.shape[0] if examples.matrix else len(data), rows)
        self.matrix = examples.matrix
        collector = self._collector(rows)
        self._add_labels(labels, check_weights(examples.weights, rows), collector)
        self.multilabel = isinstance(labels, Coded) and labels.multilabel
        self.choice = self.choice.given_all(self._layout)
        self.vocabulary = Vocabulary(data.shape[1] if self.matrix else self.options.n_features)
        with progress.reading("Reading", None) as on_batch:
            if self.matrix:
                pieces = self._numbered_matrices(matrix_slices(data), collector)
            else:
                pieces = self._numbered_texts(chunks(data))
            collector.add_rows(_reported(self._checked_pieces(pieces, collector), on_batch))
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
            pieces = self._numbered_matrices(self._checked_matrices(inputs, collector), collector)
        else:
            self.vocabulary = Vocabulary(self.options.n_features)
            cost = _CHUNK_WORK // ngrams_per_word(self.options)
            texts = (chunk for batch in inputs for chunk in chunks(batch, cost=cost))
            pieces = self._numbered_texts(texts)
        collector.add_rows(self._checked_pieces(pieces, collector))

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
            labels = self._checked_labels(batch.labels)
            self._add_labels(labels, np.ones(batch.rows, np.float32), collector, share_read)
            on_batch(batch.rows, batch.consumed)
            yield batch.matrix if is_matrix else batch.texts

    def _checked_labels(self, labels: Any) -> Coded | Array:
        return check_targets(labels) if self.numeric else code_labels(labels)

    def _add_labels(
        self, given: Coded | Array, weights: Array, collector: Collector, share_read: float = 1
    ) -> None:
        if isinstance(given, Coded):
            if not self.classes.names:
                _warn_of_fractions(given.names)
            ptr = given.ptr
            labels = self.classes.number(given.names)[given.codes]
            sizes = ClassSizes.of(ptr, labels, weights, len(self.classes.names))
            self.multilabel |= bool((np.diff(ptr) != 1).any())
        else:
            ptr, labels = as_labels(given)
            moments = Moments.of(given, weights)
            sizes = ClassSizes(np.zeros(0), moments.weight)
            self.moments = self.moments.plus(moments)
        self.sizes = self.sizes.plus(sizes)
        self.has_row_weights |= bool((weights != 1).any())
        numbers = self._row_numbers(self.choice.may_be_sparse(self._layout))
        collector.add_labels(ptr, labels, weights, numbers, share_read)

    def _checked_matrices(self, matrices: Iterable[Any], collector: Collector) -> Iterator[Csr]:
        """A file's rows, which have no set width."""
        for given in matrices:
            X = checked_rows(
                given.indptr, given.indices, given.values, MAX_FEATURES, collector.rows
            )
            self.vocabulary.widen(int(X.indices.max(initial=0)) + 1)
            yield X

    def _numbered_texts(self, texts: Iterable[Chunk]) -> Iterator[Piece]:
        options = replace(self.options, n_jobs=self._threads)
        return numbered_texts(texts, options, self.vocabulary, self.salt)

    def _numbered_matrices(self, matrices: Iterable[Csr], collector: Collector) -> Iterator[Piece]:
        for X in matrices:
            if self._nonnegative and X.values.min(initial=0) < 0:
                row = collector.rows + np.searchsorted(X.indptr, X.values.argmin(), "right") - 1
                raise ValueError(
                    f"Negative values in data: naive Bayes needs counts, and row {row} has a "
                    "negative one; use LinearClassifier"
                )
            yield numbered(X, self.vocabulary, self.salt)

    def _checked_pieces(self, pieces: Iterable[Piece], collector: Collector) -> Iterator[Piece]:
        for piece in pieces:
            if collector.rows + len(piece.fingerprints) > collector.labelled:
                raise ValueError(f"there are more rows than the {collector.labelled:,} labels")
            # With `min_count`, many of these features may yet be dropped.
            if self.options.min_count == 1 and not self.choice.is_open:
                check_room(self.options, self.vocabulary.size, self._layout, self.choice)
            yield piece


def _reported(pieces: Iterable[Piece], on_batch: OnBatch) -> Iterator[Piece]:
    for piece in pieces:
        yield piece
        on_batch(len(piece.fingerprints), 0)


def _check_columns(examples: Examples) -> None:
    if hasattr(type(examples.data), "npartitions"):
        raise TypeError("for a Dask data frame, call fit with client=, or compute() it first")
    if not examples.matrix:
        check_column(examples.data)
    if examples.labels is None:
        raise TypeError("labels are missing; pass them after the texts, or use fastlin.read(path)")


def _warn_of_fractions(names: list[Any]) -> None:
    """It comes early, since so many classes may soon be refused for their size."""
    if not all(isinstance(name, str) and _NUMBER.fullmatch(name) for name in names):
        return
    if fractions := [name for name in names if float(name) % 1]:
        warnings.warn(
            f"labels such as {fractions[0]} each make a class of their own; "
            "to predict a number, use `TextRegressor`",
            stacklevel=1,
        )
