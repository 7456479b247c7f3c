"""Runs the sparse scoring kernels on threads."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np

from fastlin.dataset.matrices import csr_or_dense, matrix_slices, within_buckets
from fastlin.features.hashing import hashed
from fastlin.features.texts import Chunk, chunks
from fastlin.kernels.inverted.scoring import Best, SparseTables, rank_rows, score_rows
from fastlin.kernels.learning.numbering import look_up_all
from fastlin.kernels.learning.weighting import weigh_rows
from fastlin.kernels.numbers import Array
from fastlin.kernels.sparse import Csr
from fastlin.model.predictor import Scores
from fastlin.model.ranking import Ranked, answer
from fastlin.model.sparse import file
from fastlin.model.sparse.index import lines, new_sums, no_lines
from fastlin.model.sparse.state import SparseState, bent
from fastlin.model.tensors import Header, Tensors
from fastlin.threads import imap

if TYPE_CHECKING:
    from fastlin.model.explain import Explanation, Feature

R = TypeVar("R")

_CHUNK_SCORES = 2**19  # Rows by classes in a thread's job, where every class is scored.
_CHUNK_ROWS = 256  # Where only the best are.
_MOST_RANKED = 256  # Beyond so many of a row's classes, it is faster to score all and sort them.
_USUAL_LABELS = 16  # A multi-label row is seldom given so many.


def best_classes(tables: SparseTables, X: Csr, count: int, totals: bool = False) -> Best:
    """Of rows that are already mapped and weighted."""
    rows = len(X.indptr) - 1
    count = min(count, len(tables.blank))
    best = Best(
        classes=np.empty((rows, count), np.int64),
        scores=np.empty((rows, count), np.float32),
        totals=np.empty(rows if totals else 0),
    )
    rank_rows(tables, X, new_sums(len(tables.blank)), best)
    _require_finite(best.scores)
    return best


def _require_finite(scores: Array) -> None:
    if not (np.abs(scores) < 1e38).all():
        raise ValueError("the scores overflow; scale the values down")


class SparsePredictor:
    def __init__(self, state: SparseState, n_jobs: int | None) -> None:
        self.state = state
        self.n_jobs = n_jobs
        self.classes = state.classes
        self.class_sizes = state.sizes.by_class
        self.multilabel = state.multilabel
        self.takes_matrix = state.takes_matrix
        self.decision = state.calibration.decision
        self.n_features = state.vocabulary.size - 1
        self._hashing_alone = replace(state.text, n_jobs=1)
        self._scored_rows = max(1, _CHUNK_SCORES // len(state.classes))

    @classmethod
    def unpack(cls, header: Header, tensors: Tensors, n_jobs: int | None) -> Self:
        return cls(file.unpack(header, tensors), n_jobs)

    def pack(self) -> tuple[Header, Tensors]:
        return file.pack(self.state)

    def describe(self) -> Header:
        return file.describe(self.state)

    def with_threads(self, n_jobs: int | None) -> "SparsePredictor":
        return SparsePredictor(self.state, n_jobs)

    def compressed(self, max_bytes: int) -> "SparsePredictor":
        from fastlin.model.sparse.compress import compress

        return SparsePredictor(compress(self.state, max_bytes), self.n_jobs)

    def explain(self, text: str, k: int) -> "Explanation":
        from fastlin.model.sparse.explain import explain

        return explain(self, text, k)

    def top_features(self, texts: Iterable[str], count: int) -> "dict[Any, list[Feature]]":
        from fastlin.model.sparse.explain import top_features

        return top_features(self.state, texts, count)

    @cached_property
    def tables(self) -> SparseTables:
        state = self.state
        return SparseTables(
            index=state.index,
            blank=state.blank(),
            occupancy=state.vocabulary.occupancy,
            familiar=float(state.calibration.familiar),
            knee=state.knee,
            slope=float(state.calibration.slope),
        )

    def probabilities(self, values: Array) -> Array:
        state = self.state
        return state.calibration.probabilities(bent(values, state.knee), state.layout)

    def map(self, function: Callable[[Scores], R], data: Any) -> list[R]:
        return self._map_rows(lambda X: function(self._scores(X)), data, self._scored_rows)

    def best(self, data: Any) -> Array:
        found = self._map_rows(lambda X: best_classes(self.tables, X, 1), data, _CHUNK_ROWS)
        return np.concatenate([best.classes[:, 0] for best in found])

    def best_of_one(self, text: Any) -> None:
        """Walking the index takes longer than setting up a batch, so there is no shorter way."""

    def top_of_one(self, text: Any, k: int, threshold: float) -> None:
        """Nor is there for the best few."""

    def map_answers(
        self, function: Callable[[Ranked], R], data: Any, k: int | None, threshold: float | None
    ) -> list[R]:
        """`function` of each chunk's `answer`, with no time spent on classes out of its reach."""

        def finish(X: Csr) -> R:
            return function(self._answer_by_best(X, k, threshold) or self._answer(X, k, threshold))

        return self._map_rows(finish, data, _CHUNK_ROWS)

    def _answer_by_best(self, X: Csr, k: int | None, threshold: float | None) -> Ranked | None:
        """None if the answer may take more than a few classes."""
        count = int(k or (_USUAL_LABELS if self.multilabel else 1))
        if count > _MOST_RANKED:
            return None
        best = best_classes(self.tables, X, count, totals=not self.multilabel)
        if self.multilabel:
            probabilities = self.probabilities(best.scores)
        else:
            values = bent(best.scores, self.state.knee).astype(float)
            odds = np.exp(self.tables.slope * (values - values[:, :1]))
            probabilities = odds / np.maximum(best.totals, odds.sum(1))[:, None]
        if self.multilabel and k is None:
            chosen = self.decision.chosen(probabilities, threshold)
            if chosen[:, -1].any():
                return None
        else:
            chosen = probabilities >= (threshold or 0)
        return Ranked(chosen.sum(1), best.classes[chosen], probabilities[chosen])

    def _answer(self, X: Csr, k: int | None, threshold: float | None) -> Ranked:
        step = self._scored_rows
        parts = (lines(X, at, at + step) for at in range(0, len(X.indptr) - 1 or 1, step))
        probabilities = (self.probabilities(self._scores(part).values) for part in parts)
        return Ranked.joined([answer(self, each, k, threshold) for each in probabilities])

    def _scores(self, X: Csr) -> Scores:
        values = np.empty((len(X.indptr) - 1, len(self.classes)), np.float32)
        score_rows(self.tables, X, new_sums(len(self.classes)), values)
        _require_finite(values)
        return Scores(values, values.argmax(1))

    def _map_rows(self, finish: Callable[[Csr], R], data: Any, rows: int) -> list[R]:
        """`finish` of up to so many weighted rows at a time, on threads."""

        def from_texts(chunk: Chunk) -> R:
            [result] = (finish(self._weighted(X)) for X in hashed([chunk], self._hashing_alone))
            return result

        def from_counts(X: Csr) -> R:
            start, stop = X.indptr[0], X.indptr[-1]
            own = Csr(X.indptr - start, X.indices[start:stop], X.values[start:stop])
            return finish(self._weighted(within_buckets(own, self.state.vocabulary.n_buckets)))

        if self.takes_matrix or isinstance(data, Csr):  # A `Csr` may hold texts already hashed.
            matrices = [data] if isinstance(data, Csr) else matrix_slices(csr_or_dense(data))
            parts = (
                lines(X, at, at + rows)
                for X in matrices
                for at in range(0, len(X.indptr) - 1, rows)
            )
            results = imap(from_counts, parts, self.n_jobs)
        else:
            results = imap(from_texts, chunks(data, rows), self.n_jobs)
        return list(results) or [finish(no_lines(0))]

    def _weighted(self, X: Csr) -> Csr:
        """In place."""
        look_up_all(X.indices, self.state.vocabulary.feature_of)
        weigh_rows(X, self.state.scale, self.state.recipe.scaling)
        return X
