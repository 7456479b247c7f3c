"""The weights behind a dense model's scores."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from fastlin.kernels.numbers import Array
from fastlin.model.dense.predictor import DensePredictor
from fastlin.model.explain import Explanation, Feature
from fastlin.model.hashed.explain import Reading, Strongest, spell_strongest


def explain(predictor: DensePredictor, text: str, k: int) -> Explanation:
    [scores] = predictor.map(lambda scores: scores.values, [text])
    probability = float(predictor.probabilities(scores)[0, k])
    return replace(
        score_shares(predictor, text, k), label=predictor.classes[k], probability=probability
    )


def score_shares(predictor: DensePredictor, text: str, k: int) -> Explanation:
    """An explanation of class `k`'s score that has no label or probability."""
    tables, layout = predictor.tables, predictor.layout
    reading = Reading(predictor.state, tables, text)
    shares, tokens = reading.shares(layout.of_class(tables.table[reading.features], k))
    constant = reading.trust * tables.table[0] + (1 - reading.trust) * tables.blank
    [scores] = predictor.map(lambda scores: scores.values, [text])
    return Explanation(
        label=None,
        probability=None,
        score=float(layout.of_class(scores.reshape(1, -1), k)[0]),
        intercept=float(layout.of_class(constant[None], k)[0]),
        shares=shares,
        _tokens=tokens,
    )


def top_features(
    predictor: DensePredictor, texts: Iterable[str], count: int
) -> dict[Any, list[Feature]]:
    state, layout = predictor.state, predictor.layout

    def choose(features: Array) -> Strongest:
        weights = state.table[features] * (state.scale[features, None] if len(state.scale) else 1)
        if layout.columns > 1 and not layout.multilabel:
            weights -= weights[:, : layout.columns].mean(1, keepdims=True)  # Only leads count.
        strongest = []
        for k in range(layout.classes):
            column = layout.of_class(weights, k)
            places = np.flatnonzero(column > 0)
            places = places[np.argsort(-column[places], kind="stable")[:count]]
            strongest.append((features[places], column[places]))
        return strongest

    return spell_strongest(state, texts, choose)
