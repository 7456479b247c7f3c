"""What the predictors of dense and of sparse weights share."""

from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from fastlin.dataset.matrices import csr_or_dense, matrix_slices, within_buckets
from fastlin.features.hashing import hash_texts_at
from fastlin.features.known_words import NO_LIMIT
from fastlin.features.tables import Rows
from fastlin.features.texts import Chunk, Utf8, chunks
from fastlin.io.tables import is_table, joined_texts
from fastlin.kernels.known_words import WordHashes
from fastlin.kernels.numbers import Array
from fastlin.kernels.scoring.shrinkage import BY_NGRAMS, Shrinkage, measure_rows, shrink_factors
from fastlin.kernels.sparse import Csr
from fastlin.model.explain import Explanation, Feature
from fastlin.model.hashed import file
from fastlin.model.hashed.compress import compress
from fastlin.model.hashed.explain import SpelledRow, strongest_ngrams
from fastlin.model.hashed.state import ModelState
from fastlin.model.hashed.weights import ModelWeights
from fastlin.model.predictor import Predictor
from fastlin.model.tensors import Header, Tensors
from fastlin.threads import imap

_CHUNK_SCORES = 2**18  # Rows of a table by classes, in a thread's job.


class Counts(NamedTuple):
    """Rows that are already hashed, which a predictor takes in place of texts, and overwrites."""

    X: Csr
    familiarity: Array


def row_sizes(X: Csr) -> Array:
    """Two numbers for each row of features' counts: its known entries, and all its entries."""
    sizes = np.empty((2, len(X.indptr) - 1))
    measure_rows(X, sizes)
    return sizes


class HashedPredictor(Predictor):
    def __init__(self, state: ModelState, n_jobs: int | None) -> None:
        features = state.features
        super().__init__(state.target, features.vocabulary.size - 1, n_jobs)
        self.state = state
        self.takes_matrix = features.takes_matrix
        self.decision = state.calibration.decision
        self.hashing = features.hashing
        self._table = features.table
        self.fields = features.table.fields if features.table else self.fields

    def pack(self) -> tuple[Header, Tensors]:
        return file.pack(self.state)

    def describe(self) -> Header:
        return file.describe(self.state)

    def with_threads(self, n_jobs: int | None) -> Self:
        return type(self)(self.state, n_jobs)

    def compressed(self, max_bytes: int) -> Self:
        return type(self)(compress(self.state, max_bytes), self.n_jobs)

    def probabilities(self, values: Array) -> Array:
        return self.target.probabilities(values, self.state.calibration)

    @property
    @abstractmethod
    def weights(self) -> ModelWeights:
        """Those that the kernels multiply a row by."""

    @cached_property
    def shrinkage(self) -> Shrinkage:
        """Beside categories or numbers, a short or unfamiliar text leaves evidence enough."""
        found = self.state.shrinkage()
        return found if self.fields.are_texts else found._replace(familiar=0.0, short=0.0)

    @property
    def known_words(self) -> WordHashes:
        """As the kernels take them. With no slots, texts are judged by their n-grams."""
        words = self.state.features.words
        return WordHashes(np.zeros(0, np.uint32), NO_LIMIT) if words is None else words.table

    def familiarity(self, texts: Any) -> Array:
        def judge(chunk: Chunk) -> Array:
            if self.state.features.words is None:
                return self._share_of_known_ngrams(chunk)
            return self._familiarity(chunk.encode())

        texts = joined_texts(texts, self.fields.text) if is_table(texts) else texts
        return np.concatenate([np.zeros(0), *imap(judge, chunks(texts), self.n_jobs)])

    def _familiarity(self, texts: Utf8) -> Array:
        """As the scoring kernels take it."""
        words = self.state.features.words
        if words is None:
            return np.full(len(texts.sizes), BY_NGRAMS)
        return words.familiarity(texts, self.hashing)

    def _share_of_known_ngrams(self, chunk: Chunk) -> Array:
        """Beyond the share that chance puts in used buckets."""
        X = hash_texts_at(chunk.encode(), self.hashing)
        vocabulary = self.state.features.vocabulary
        known, entries = row_sizes(X._replace(indices=vocabulary.feature_of[X.indices]))
        share = known / np.maximum(entries, 1)
        chance = vocabulary.occupancy
        return np.asarray(np.maximum(share - chance, 0) / (1 - chance) if chance < 1 else share)

    def _given_counts(self, data: Any) -> Iterator[Counts] | None:
        """The rows of a table, a matrix or `Counts`, some at a time. None for a model of text."""
        if isinstance(data, Counts):
            return iter([data])
        if self._table:
            rows = max(1, _CHUNK_SCORES // self.target.layout.classes)
            return imap(self._counts_of, self._table.chunks(data, rows), self.n_jobs)
        if not self.takes_matrix:
            return None
        buckets = self.state.features.vocabulary.n_buckets
        matrices = [data] if isinstance(data, Csr) else matrix_slices(csr_or_dense(data))
        slices = (within_buckets(X, buckets) for X in matrices)
        return (Counts(X, np.full(len(X.indptr) - 1, BY_NGRAMS)) for X in slices)

    def _counts_of(self, rows: Rows) -> Counts:
        assert self._table
        joined = rows.joined.encode()
        return Counts(
            self._table.counts(rows.cells, joined, self.hashing), self._familiarity(joined)
        )

    def explain(self, text: Any, k: int) -> Explanation:
        k = k if self.classes else 1  # A number's column is like that of the second of two classes.
        data = [text] if isinstance(text, str) else text
        row = SpelledRow(self.state.features, data)
        [chunk] = chunks([row.text])
        familiarity = self._familiarity(chunk.encode())
        factors = np.empty((2, 1))  # The row's trust and gain.
        shrink_factors(self.shrinkage, familiarity, row_sizes(row.counts), factors)
        weights = self.weights.of_class(row.counts.indices, k).astype(float)
        shares, tokens = row.shares(weights * factors.prod() * self.target.unit)

        [values] = self.map(lambda scores: scores.values, data)
        score = float(self.target.layout.of_class(values.reshape(1, -1), k)[0])
        return Explanation(
            label=self.classes[k] if self.classes else None,
            probability=float(self.probabilities(values)[0, k]) if self.classes else None,
            score=score,
            intercept=score - sum(shares.values()),
            shares=shares,
            _tokens=tokens,
        )

    def top_features(self, texts: Any, count: int) -> dict[Any, list[Feature]]:
        found = strongest_ngrams(self.state.features, self.weights, texts, count, self.target.unit)
        return dict(zip(self.target.outcomes, found, strict=True))
