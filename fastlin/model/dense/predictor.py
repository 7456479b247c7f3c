"""Runs the dense scoring kernels on threads."""

from collections.abc import Callable, Iterable
from functools import cached_property
from threading import Lock
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np

from fastlin.dataset.matrices import csr_or_dense, matrix_slices, within_buckets
from fastlin.features.hashing import Workspace, hash_long_texts, is_long, most_entries, settings
from fastlin.features.texts import LONE_CHUNK_COST, Chunk, chunks
from fastlin.kernels.numbers import Array
from fastlin.kernels.scoring.dense import Tables, score_counts, score_texts
from fastlin.kernels.scoring.dense_short import OneDenseText, answer_one
from fastlin.kernels.sparse import Csr
from fastlin.model.dense import file
from fastlin.model.dense.state import ModelState
from fastlin.model.predictor import Scores, Top
from fastlin.model.short import SHORT, Call, ShortTexts, new_buffers
from fastlin.model.tensors import Header, Tensors
from fastlin.threads import imap

if TYPE_CHECKING:
    from fastlin.model.explain import Explanation, Feature

R = TypeVar("R")

_CHUNK_SCORES = 2**18  # Rows by classes in a thread's job, so that they stay in its cache.
_CACHED_WEIGHTS = 2**17
_TEXT_PER_BUCKET = 4  # Bytes. Scoring so much with pairs saves the time that making them takes.


def _gains_from_pairs(state: ModelState) -> bool:
    """They are worth twice the map's memory where one column is too large for the caches."""
    large = len(state.table) >= max(_CACHED_WEIGHTS, state.vocabulary.n_buckets // 64)
    return state.layout.binary and large


def _pairs(state: ModelState) -> Array:
    """Each bucket's scale and weight, side by side."""
    scale = state.scale if len(state.scale) else np.ones(len(state.table), np.float32)
    weights = state.table[:, 0]  # A known zero becomes -0.0, since +0.0 marks the unseen.
    by_feature = np.column_stack([scale, np.where(weights == 0, np.float32(-0.0), weights)])
    by_feature[0, 1] = 0
    words = by_feature.view(np.uint64)[:, 0]
    pairs = np.full(state.vocabulary.n_buckets, words[0])
    pairs[state.vocabulary.buckets] = words[1:]
    return pairs.view(np.float32)


class DensePredictor:
    def __init__(self, state: ModelState, n_jobs: int | None) -> None:
        self.state = state
        self.n_jobs = n_jobs
        self.classes = state.classes
        self.class_sizes = state.sizes.by_class
        self.multilabel = state.multilabel
        self.takes_matrix = state.takes_matrix
        self.decision = state.calibration.decision
        self.n_features = len(state.table) - 1
        self.hashing = settings(state.text)
        self.layout = state.layout
        self._short = ShortTexts(self._new_call)
        self._bytes_scored = 0
        self._pairing = Lock()  # Taken once, and never released or waited for.

    @classmethod
    def unpack(cls, header: Header, tensors: Tensors, n_jobs: int | None) -> Self:
        return cls(file.unpack(header, tensors), n_jobs)

    def pack(self) -> tuple[Header, Tensors]:
        return file.pack(self.state)

    def describe(self) -> Header:
        return file.describe(self.state)

    def with_threads(self, n_jobs: int | None) -> "DensePredictor":
        return type(self)(self.state, n_jobs)

    def compressed(self, max_bytes: int) -> "DensePredictor":
        from fastlin.model.dense.compress import compress

        return type(self)(compress(self.state, max_bytes), self.n_jobs)

    def explain(self, text: str, k: int) -> "Explanation":
        from fastlin.model.dense.explain import explain

        return explain(self, text, k)

    def top_features(self, texts: Iterable[str], count: int) -> "dict[Any, list[Feature]]":
        from fastlin.model.dense.explain import top_features

        return top_features(self, texts, count)

    def probabilities(self, values: Array) -> Array:
        return self.state.calibration.probabilities(values, self.layout)

    def map(self, function: Callable[[Scores], R], data: Any) -> list[R]:
        def finish(padded: Scores) -> R:
            values = self.layout.unpadded(padded.values)
            if not np.isfinite(values).all():
                raise ValueError("the scores overflow; scale the values down")
            return function(Scores(values, padded.best))

        return self._map_padded(finish, data)

    def best(self, data: Any) -> Array:
        return np.concatenate(self._map_padded(lambda scores: scores.best, data))

    def best_of_one(self, text: Any) -> int | None:
        return None if self.takes_matrix else self._short.best(text)

    def top_of_one(self, text: Any, k: int, threshold: float) -> Top | None:
        return None if self.takes_matrix else self._short.top(text, k, threshold)

    @cached_property
    def tables(self) -> Tables:
        state = self.state
        arrays = state.vocabulary.feature_of, state.scale, state.table, state.blank()
        feature_of, scale, table, blank = (np.require(it, None, ["C", "W"]) for it in arrays)
        return Tables(
            feature_of=feature_of,
            scale=scale,
            table=table,
            blank=blank,
            scaling=state.recipe.scaling,
            classes=len(state.classes),
            occupancy=state.vocabulary.occupancy,
            familiar=float(state.calibration.familiar),
            pairs=np.zeros(0, np.float32),
            by_bucket=feature_of.reshape(-1, 1),
        )

    def _make_pairs_when_due(self, text_bytes: int) -> None:
        """After enough text, one thread makes pairs while the others go on."""
        self._bytes_scored += text_bytes
        due = self._bytes_scored >= _TEXT_PER_BUCKET * self.state.vocabulary.n_buckets
        if due and _gains_from_pairs(self.state) and self._pairing.acquire(blocking=False):
            pairs = _pairs(self.state)
            by_bucket = pairs.view(np.uint32).reshape(-1, 2)
            self.tables = self.tables._replace(pairs=pairs, by_bucket=by_bucket)

    def _new_call(self) -> Call:
        entries = most_entries(self.hashing, SHORT)
        space = Workspace(SHORT, entries, entries)
        calibration = self.state.calibration
        arguments = OneDenseText(
            buffers=new_buffers(self.state.table.shape[1], len(self.classes)),
            hashing=self.hashing,
            tables=self.tables,
            scratch=space.scratch,
            indices=space.indices,
            values=space.values,
            multilabel=self.multilabel,
            slope=float(calibration.slope),
            power=float(calibration.power),
            offset=float(calibration.offset),
        )
        return Call.of(answer_one, arguments)

    def _map_padded(self, finish: Callable[[Scores], R], data: Any) -> list[R]:
        if not self.takes_matrix and (scores := self._short.few(data, self._empty_scores)):
            return [finish(scores)]
        if self.takes_matrix or isinstance(data, Csr):  # A `Csr` may hold texts already hashed.
            parts = [data] if isinstance(data, Csr) else matrix_slices(csr_or_dense(data))
            results = imap(lambda X: finish(self._score_counts(X)), parts, self.n_jobs)
        else:
            rows = max(1, _CHUNK_SCORES // self.layout.width)
            texts = chunks(data, rows, LONE_CHUNK_COST if self.n_jobs == 1 else None)
            results = imap(lambda chunk: finish(self._score_texts(chunk)), texts, self.n_jobs)
        return list(results) or [finish(self._empty_scores(0))]

    def _empty_scores(self, rows: int) -> Scores:
        return Scores(np.empty((rows, self.state.table.shape[1]), np.float32), np.empty(rows, "i8"))

    def _score_texts(self, chunk: Chunk) -> Scores:
        addresses, sizes, _ = texts = chunk.encode()
        if is_long(self.hashing, int(sizes.max())):
            return self._score_counts(hash_long_texts(texts, self.hashing, chunk.first))
        self._make_pairs_when_due(int(sizes.sum()))
        scores = self._empty_scores(chunk.rows)
        space = Workspace.take(self.hashing, int(sizes.max()))
        work = space.scratch, space.indices, space.values
        score_texts(addresses, sizes, self.hashing, self.tables, *work, *scores)
        space.release()
        return scores

    def _score_counts(self, X: Csr) -> Scores:
        X = within_buckets(X, self.state.vocabulary.n_buckets)
        scores = self._empty_scores(len(X.indptr) - 1)
        score_counts(self.tables, X, *scores)
        return scores
