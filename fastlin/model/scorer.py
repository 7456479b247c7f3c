"""Runs the scoring kernels on threads."""

from collections import deque
from collections.abc import Callable
from functools import cached_property
from threading import Lock
from typing import Any, TypeVar

import numpy as np

from fastlin.dataset.matrices import csr_or_dense, matrix_slices
from fastlin.features.hashing import Workspace, most_entries, settings
from fastlin.features.texts import Chunk, chunks
from fastlin.kernels.compile import bound
from fastlin.kernels.numbers import Array
from fastlin.kernels.scoring import dense as scoring
from fastlin.kernels.sparse import Csr
from fastlin.model.contents import Contents
from fastlin.threads import imap

R = TypeVar("R")

_SHORT = 4096  # Bytes.
_FEW = 8  # Short texts that take less time one by one than setting up a batch does.
_CHUNK_SCORES = 2**18  # Rows by classes in a thread's job, so that they stay in its cache.
_CACHED_WEIGHTS = 2**17
_TEXT_PER_BUCKET = 4  # Bytes. Scoring so much with pairs saves the time that making them takes.


def _gains_from_pairs(contents: Contents) -> bool:
    """They are worth twice the map's memory where one column is too large for the caches."""
    (size, width), buckets = contents.table.shape, len(contents.vocabulary.rows)
    return bool(width == 1 and size >= max(_CACHED_WEIGHTS, buckets // 64))


def _pairs(contents: Contents) -> Array:
    vocabulary, size = contents.vocabulary, len(contents.table)
    scale = contents.scale[:size] if len(contents.scale) else np.ones(size, np.float32)
    weights = contents.table[:, 0]  # A known zero becomes -0.0, since +0.0 marks the unseen.
    known = np.column_stack([scale, np.where(weights == 0, np.float32(-0.0), weights)])
    known[0, 1] = 0
    lines = known.view(np.uint64)[:, 0]
    pairs = np.full(len(vocabulary.rows), lines[0])
    pairs[vocabulary.buckets[: size - 1]] = lines[1:]
    return pairs.view(np.float32)


class Scorer:
    def __init__(self, contents: Contents, n_jobs: int | None) -> None:
        self.hashing, self.n_jobs, self._matrix = settings(contents.text), n_jobs, contents.matrix
        self._columns, self._width = contents.columns, contents.table.shape[1]
        self._contents = contents
        self._calls: deque[tuple[Any, ...]] = deque()
        self._scored, self._pairing = 0, Lock()  # Taken once, and never released or waited for.

    @cached_property
    def tables(self) -> scoring.Scorer:
        contents = self._contents
        arrays = contents.vocabulary.rows, contents.scale, contents.table, contents.blank()
        rows, scale, table, blank = (np.require(array, requirements=["C", "W"]) for array in arrays)
        scaling, classes = contents.recipe.scaling, len(contents.classes)
        pairs, by_bucket = np.zeros(0, np.float32), rows.reshape(-1, 1)
        return scoring.Scorer(rows, scale, table, blank, scaling, classes, pairs, by_bucket)

    def _expect(self, size: int) -> None:
        """Count bytes of text. After enough, one thread makes pairs while the others go on."""
        self._scored += size
        due = self._scored >= _TEXT_PER_BUCKET * len(self.tables.rows)
        if due and _gains_from_pairs(self._contents) and self._pairing.acquire(blocking=False):
            pairs = _pairs(self._contents)
            by_bucket = pairs.view(np.uint32).reshape(-1, 2)
            self.tables = self.tables._replace(pairs=pairs, by_bucket=by_bucket)

    def map(self, function: Callable[[Array], R], data: Any) -> list[R]:
        """`function` of the scores of some rows at a time, called on the threads that made them.

        A text has a row of scores, or one number if there are two classes. Empty data gives one
        empty part.
        """

        def finish(padded: Array, _best: Array) -> R:
            scores = padded[:, 0] if self._width == 1 else padded[:, : self._columns]
            if not np.isfinite(scores).all():
                raise ValueError("the scores overflow; scale the values down")
            return function(scores)

        return self._run(finish, data)

    def scores(self, data: Any) -> Array:
        return np.concatenate(self.map(lambda scores: scores, data))

    def best(self, data: Any) -> Array:
        """The number of each text's best class."""
        return np.concatenate(self._run(lambda _scores, best: best, data))

    def best_of_one(self, text: Any, scores: Array | None = None) -> int | None:
        """A short text's best class, by the shortest way: here Python's work is most of it.

        It also writes any `scores`. Anything but a short text gives None.
        """
        if type(text) is not str or len(text) > _SHORT or self._matrix:
            return None
        encoded = text.encode("utf-8", "surrogatepass")
        if len(encoded) > _SHORT:
            return None
        try:
            call = self._calls.pop()
        except IndexError:
            call = self._new_call()
        buffer, sizes, found, best, score = call
        buffer[: len(encoded)], sizes[0] = encoded, len(encoded)
        score()
        result: int = best[0]
        if scores is not None:
            scores[:] = found
        self._calls.append(call)
        return result

    def _new_call(self) -> tuple[Any, ...]:
        """The kernel, bound to buffers of its own."""
        buffer, sizes = np.empty(_SHORT, np.uint8), np.zeros(1, np.int64)
        space = Workspace(
            _SHORT, most_entries(self.hashing, _SHORT), most_entries(self.hashing, _SHORT)
        )
        addresses, (scores, best) = np.array([buffer.ctypes.data], np.int64), self._room(1)
        work = space.scratch, space.indices, space.values
        score = bound(
            scoring.score_texts, addresses, sizes, self.hashing, self.tables, *work, scores, best
        )
        return buffer.data, sizes.data, scores[0], best.data, score

    def _run(self, finish: Callable[[Array, Array], R], data: Any) -> list[R]:
        if type(data) is list and 0 < len(data) <= _FEW and (found := self._score_few(data)):
            return [finish(*found)]
        if self._matrix:
            parts = [data] if isinstance(data, Csr) else matrix_slices(csr_or_dense(data))
            results = imap(lambda X: finish(*self._score_counts(X)), parts, self.n_jobs)
        else:
            texts = chunks(data, max(1, _CHUNK_SCORES // self._width))
            results = imap(lambda chunk: finish(*self._score_texts(chunk)), texts, self.n_jobs)
        return list(results) or [finish(*self._room(0))]

    def _room(self, rows: int) -> tuple[Array, Array]:
        return np.empty((rows, self._width), np.float32), np.empty(rows, np.int64)

    def _score_few(self, texts: list[Any]) -> tuple[Array, Array] | None:
        scores, best = self._room(len(texts))
        for row, text in enumerate(texts):
            if (k := self.best_of_one(text, scores[row])) is None:
                return None
            best[row] = k
        return scores, best

    def _score_texts(self, chunk: Chunk) -> tuple[Array, Array]:
        addresses, sizes, _owner = chunk.encode()
        self._expect(int(sizes.sum()))
        space = Workspace.take(self.hashing, int(sizes.max()))
        results, work = self._room(chunk.rows), (space.scratch, space.indices, space.values)
        scoring.score_texts(addresses, sizes, self.hashing, self.tables, *work, *results)
        space.release()
        return results

    def _score_counts(self, X: Csr) -> tuple[Array, Array]:
        X = Csr(X.indptr.copy(), X.indices.copy(), X.values.copy())
        if X.indices.max(initial=0) >= len(self.tables.rows):  # A LIBSVM file has no set width.
            beyond = X.indices >= len(self.tables.rows)
            X.indices[beyond] = X.values[beyond] = 0
        results = self._room(len(X.indptr) - 1)
        scoring.score_counts(self.tables, X, *results)
        return results
