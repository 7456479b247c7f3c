"""Which n-grams made a score. A model holds only hashes, so their spelling comes from text."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from fastlin.features.hashing import hash_texts
from fastlin.features.spelling import Spelling
from fastlin.features.texts import check_column
from fastlin.kernels.learning.weighting import weigh_rows
from fastlin.kernels.scoring.dense import trust_of
from fastlin.kernels.sparse import Csr
from fastlin.model.dense.predictor import DensePredictor
from fastlin.model.explain import Explanation, Feature


def explain(predictor: DensePredictor, text: str, k: int) -> Explanation:
    [scores] = predictor.map(lambda scores: scores.values, [text])
    probability = float(predictor.probabilities(scores)[0, k])
    return replace(
        score_shares(predictor, text, k), label=predictor.classes[k], probability=probability
    )


def score_shares(predictor: DensePredictor, text: str, k: int) -> Explanation:
    """An explanation of class `k`'s score that has no label or probability."""
    tables, layout = predictor.tables, predictor.layout
    spelling = Spelling(text, predictor.hashing)
    buckets, places, counts = np.unique(spelling.buckets, return_inverse=True, return_counts=True)
    features = tables.feature_of[buckets]
    values = np.where(predictor.state.text.binary, 1, counts).astype(np.float32)
    weigh_rows(Csr(np.array([0, len(features)]), features, values), tables.scale, tables.scaling)
    trust = trust_of(tables, int(np.count_nonzero(features)), len(features))
    bucket_shares = trust * layout.of_class(tables.table[features], k).astype(float) * values

    shares: dict[str, float] = defaultdict(float)
    token_shares = [0.0] * len(spelling.tokens)
    for at, share in enumerate((bucket_shares / counts)[places].tolist()):
        name, tokens = spelling.ngram(at)
        shares[name] += share
        for token in tokens:
            token_shares[token] += share / len(tokens)

    constant = trust * tables.table[0] + (1 - trust) * tables.blank
    [scores] = predictor.map(lambda scores: scores.values, [text])
    return Explanation(
        label=None,
        probability=None,
        score=float(layout.of_class(scores.reshape(1, -1), k)[0]),
        intercept=float(layout.of_class(constant[None], k)[0]),
        shares=dict(sorted(shares.items(), key=lambda pair: -abs(pair[1]))),
        _tokens=list(zip(spelling.tokens, token_shares, strict=True)),
    )


def _strongest_buckets(
    predictor: DensePredictor, sample: list[str], count: int
) -> dict[Any, list[tuple[int, float]]]:
    """For each label, the buckets of the sample that speak most for it, and their weights."""
    tables, layout = predictor.tables, predictor.layout
    in_sample = np.zeros(len(tables.feature_of), bool)
    in_sample[hash_texts(sample, predictor.state.text).indices] = True
    buckets = np.flatnonzero(in_sample & (tables.feature_of > 0))
    features = tables.feature_of[buckets]
    weights = tables.table[features] * (tables.scale[features, None] if len(tables.scale) else 1)
    if layout.columns > 1 and not layout.multilabel:
        weights -= weights[:, : layout.columns].mean(1, keepdims=True)  # Only leads count.
    strongest = {}
    for k, label in enumerate(predictor.state.classes):
        column = layout.of_class(weights, k)
        places = np.flatnonzero(column > 0)
        places = places[np.argsort(-column[places], kind="stable")[:count]]
        strongest[label] = list(zip(buckets[places].tolist(), column[places].tolist(), strict=True))
    return strongest


def top_features(
    predictor: DensePredictor, texts: Iterable[str], count: int
) -> dict[Any, list[Feature]]:
    check_column(texts)
    sample = texts.to_pylist() if hasattr(texts, "to_pylist") else list(texts)
    strongest = _strongest_buckets(predictor, sample, count)
    wanted = np.zeros(predictor.state.vocabulary.n_buckets, bool)
    wanted[[bucket for found in strongest.values() for bucket, _ in found]] = True
    ngrams: dict[int, Counter[str]] = defaultdict(Counter)
    for text in sample:
        spelling = Spelling(text, predictor.hashing)
        for at in np.flatnonzero(wanted[spelling.buckets]).tolist():
            ngrams[int(spelling.buckets[at])][spelling.ngram(at)[0]] += 1

    def feature(bucket: int, weight: float) -> Feature:
        return Feature(tuple(ngram for ngram, _ in ngrams[bucket].most_common()), weight)

    return {label: [feature(*each) for each in found] for label, found in strongest.items()}
