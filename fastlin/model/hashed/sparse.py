"""Runs the sparse scoring kernels on threads."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from fastlin.features.hashing import Workspace, hash_texts_at, is_long, most_entries
from fastlin.features.texts import Chunk, chunks
from fastlin.kernels.inverted.scoring import Best, SparseTables, rank_rows, score_rows
from fastlin.kernels.learning.numbering import look_up_all
from fastlin.kernels.numbers import Array
from fastlin.kernels.scoring.texts import count_and_judge
from fastlin.kernels.sparse import Csr
from fastlin.model.hashed.index import new_sums, no_lines, packed, room_for
from fastlin.model.hashed.predictor import Counts, HashedPredictor
from fastlin.model.hashed.weights import SparseWeights
from fastlin.model.predictor import Scores
from fastlin.model.ranking import Ranked
from fastlin.threads import imap

R = TypeVar("R")

_CHUNK_SCORES = 2**19  # Rows by classes in a thread's job, where every class is scored.
_CHUNK_ROWS = 256  # Where only the best are.
_MOST_RANKED = 256  # Beyond so many of a row's classes, it is faster to score all and sort them.
_USUAL_LABELS = 16  # A multi-label row is seldom given so many.


def _require_finite(scores: Array) -> None:
    if not (np.abs(scores) < 1e38).all():
        raise ValueError("the scores overflow; scale the values down")


def _pieces(rows: Counts, size: int) -> Iterator[Counts]:
    """So many rows at a time. They share the memory of the whole."""
    indptr, indices, values = rows.X
    for first in range(0, len(rows.familiarity), size):
        ends = indptr[first : first + size + 1]
        X = Csr(ends - ends[0], indices[ends[0] : ends[-1]], values[ends[0] : ends[-1]])
        yield Counts(X, rows.familiarity[first : first + size])


class SparsePredictor(HashedPredictor):
    """Walking the index takes longer than setting up a batch, so one text has no shorter way."""

    @cached_property
    def weights(self) -> SparseWeights:
        assert isinstance(self.state.weights, SparseWeights)
        return self.state.weights.biased(self.target.bias(self.state.calibration))

    @cached_property
    def _packed(self) -> tuple[SparseTables, Array]:
        """The tables, and each bucket's place in their index."""
        features, classes = self.state.features, len(self.classes)
        scale = np.require(features.scale, None, ["C", "W"])
        index, places = packed(self.weights.by_feature, scale, classes)
        place_of = np.zeros(features.vocabulary.n_buckets, np.uint32)
        place_of[features.vocabulary.buckets] = places[1:]
        prior, blank = self.shrinkage.prior[:classes], self.shrinkage.blank[:classes]
        tables = SparseTables(
            index=index,
            scaling=features.scaling,
            shrinkage=self.shrinkage._replace(prior=prior, blank=blank),
            linear_range=float(self.state.calibration.linear_range),
            slope=float(self.state.calibration.slope),
        )
        return tables, place_of

    @property
    def _scored_rows(self) -> int:
        return max(1, _CHUNK_SCORES // len(self.classes))

    def map(self, function: Callable[[Scores], R], data: Any) -> list[R]:
        return self._map_rows(lambda rows: function(self._scores(rows)), data, self._scored_rows)

    def best(self, data: Any) -> Array:
        found = self._map_rows(lambda rows: self._best(rows, 1), data, _CHUNK_ROWS)
        return np.concatenate([best.classes[:, 0] for best in found])

    def map_answers(
        self, function: Callable[[Ranked], R], data: Any, k: int | None, threshold: float | None
    ) -> list[R]:
        """No time is spent on classes that are out of a row's reach."""

        def finish(rows: Counts) -> R:
            ranked = self._answer_by_best(rows, k, threshold)
            return function(ranked or self._answer_by_all(rows, k, threshold))

        return self._map_rows(finish, data, _CHUNK_ROWS)

    def _best(self, rows: Counts, count: int, totals: bool = False) -> Best:
        shape = len(rows.familiarity), min(count, len(self.classes))
        best = Best(
            classes=np.empty(shape, np.int64),
            scores=np.empty(shape, np.float32),
            totals=np.empty(shape[0] if totals else 0),
        )
        rank_rows(self._packed[0], *rows, new_sums(len(self.classes)), room_for(rows.X), best)
        _require_finite(best.scores)
        return best

    def _answer_by_best(
        self, rows: Counts, k: int | None, threshold: float | None
    ) -> Ranked | None:
        """None if the answer may take more than a few classes."""
        count = int(k or (_USUAL_LABELS if self.multilabel else 1))
        if count > _MOST_RANKED:
            return None
        best = self._best(rows, count, totals=not self.multilabel)
        if self.multilabel:
            probabilities = self.probabilities(best.scores)
        else:
            calibration = self.state.calibration
            values = calibration.compressed(best.scores).astype(float)
            odds = np.exp(calibration.slope * (values - values[:, :1]))
            softmax = odds / np.maximum(best.totals, odds.sum(1))[:, None]
            probabilities = softmax + calibration.noise * (1 / len(self.classes) - softmax)
        if self.multilabel and k is None:
            chosen = self.decision.chosen(probabilities, threshold)
            if chosen[:, -1].any():
                return None
        else:
            chosen = probabilities >= (threshold or 0)
        return Ranked(chosen.sum(1), best.classes[chosen], probabilities[chosen])

    def _answer_by_all(self, rows: Counts, k: int | None, threshold: float | None) -> Ranked:
        pieces = list(_pieces(rows, self._scored_rows)) or [rows]
        probabilities = (self.probabilities(self._scores(piece).values) for piece in pieces)
        return Ranked.joined([self.answer(each, k, threshold) for each in probabilities])

    def _scores(self, rows: Counts) -> Scores:
        values = np.empty((len(rows.familiarity), len(self.classes)), np.float32)
        sums = new_sums(len(self.classes))
        score_rows(self._packed[0], *rows, sums, room_for(rows.X), values)
        _require_finite(values)
        return Scores(values, values.argmax(1))

    def _map_rows(self, finish: Callable[[Counts], R], data: Any, size: int) -> list[R]:
        """`finish` of up to so many rows at a time, on threads. Their features are then places."""
        place_of = self._packed[1]

        def from_counts(rows: Counts) -> R:
            look_up_all(rows.X.indices, place_of)
            return finish(rows)

        def from_texts(chunk: Chunk) -> R:
            addresses, sizes, _ = texts = chunk.encode()
            longest = int(sizes.max())
            if is_long(self.hashing, longest):
                X = hash_texts_at(texts, self.hashing)
                return from_counts(Counts(X, self._familiarity(texts)))
            entries = most_entries(self.hashing, int(sizes.sum()), chunk.rows)
            space = Workspace.take(self.hashing, longest, entries)
            X = Csr(np.empty(chunk.rows + 1, np.int64), space.indices, space.values)
            rows = Counts(X, np.empty(chunk.rows))
            lookup = place_of.reshape(-1, 1), self.known_words, self.shrinkage.familiar
            count_and_judge(addresses, sizes, self.hashing, space.scratch, *lookup, *rows)
            result = finish(rows)
            space.release()
            return result

        if counts := self._given_counts(data):
            pieces = (piece for rows in counts for piece in _pieces(rows, size))
            results = imap(from_counts, pieces, self.n_jobs)
        else:
            results = imap(from_texts, chunks(data, size), self.n_jobs)
        return list(results) or [finish(Counts(no_lines(0), np.zeros(0)))]
