"""Which n-grams made a score. A model holds only hashes, so their spelling comes from text."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from fastlin.features.hashing import hash_texts, settings
from fastlin.features.spelling import Spelling
from fastlin.features.texts import check_column
from fastlin.kernels.learning.weighting import weigh_rows
from fastlin.kernels.numbers import Array
from fastlin.kernels.scoring.dense import trust_of
from fastlin.kernels.sparse import Csr
from fastlin.model.explain import Feature
from fastlin.model.hashed.state import HashedState

Strongest = list[tuple[Array, Array]]  # For each class, some features and their scaled weights.


class Reading:
    """A text's features and values, as a model with these scoring `tables` sees them."""

    def __init__(self, state: HashedState, tables: Any, text: str) -> None:
        self._spelling = Spelling(text, settings(state.text))
        buckets, self._places, self._counts = np.unique(
            self._spelling.buckets, return_inverse=True, return_counts=True
        )
        self.features = state.vocabulary.feature_of[buckets]
        self._values = np.where(state.text.binary, 1, self._counts).astype(np.float32)
        row = Csr(np.array([0, len(buckets)]), self.features, self._values)
        weigh_rows(row, state.scale, state.recipe.scaling)
        self.trust = trust_of(tables, int(np.count_nonzero(self.features)), len(buckets))

    def shares(self, weights: Array) -> tuple[dict[str, float], list[tuple[str, float]]]:
        """Given the features' weights: each n-gram's share, strongest first, and each token's."""
        spelling = self._spelling
        bucket_shares = self.trust * weights.astype(float) * self._values
        shares: dict[str, float] = defaultdict(float)
        token_shares = [0.0] * len(spelling.tokens)
        for at, share in enumerate((bucket_shares / self._counts)[self._places].tolist()):
            name, tokens = spelling.ngram(at)
            shares[name] += share
            for token in tokens:
                token_shares[token] += share / len(tokens)
        ordered = dict(sorted(shares.items(), key=lambda pair: -abs(pair[1])))
        return ordered, list(zip(spelling.tokens, token_shares, strict=True))


def spell_strongest(
    state: HashedState, texts: Iterable[str], choose: Callable[[Array], Strongest]
) -> dict[Any, list[Feature]]:
    """`choose` among the texts' known features, and spell those chosen."""
    check_column(texts)
    sample = texts.to_pylist() if hasattr(texts, "to_pylist") else list(texts)
    vocabulary = state.vocabulary
    in_sample = np.zeros(vocabulary.n_buckets, bool)
    in_sample[hash_texts(sample, state.text).indices] = True
    strongest = choose(vocabulary.feature_of[in_sample & (vocabulary.feature_of > 0)])

    wanted = np.zeros(vocabulary.size, bool)
    for features, _ in strongest:
        wanted[features] = True
    ngrams: dict[int, Counter[str]] = defaultdict(Counter)
    hashing = settings(state.text)
    for text in sample:
        spelling = Spelling(text, hashing)
        features = vocabulary.feature_of[spelling.buckets]
        for at in np.flatnonzero(wanted[features]).tolist():
            ngrams[int(features[at])][spelling.ngram(at)[0]] += 1

    def spelled(feature: int, weight: float) -> Feature:
        return Feature(tuple(ngram for ngram, _ in ngrams[feature].most_common()), weight)

    return {
        label: list(map(spelled, features.tolist(), weights.tolist()))
        for label, (features, weights) in zip(state.classes, strongest, strict=True)
    }
