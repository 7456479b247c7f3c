"""The weights behind a sparse model's scores."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np

from fastlin.dataset.blocks import take_rows
from fastlin.kernels.inverted.scoring import INTERCEPT
from fastlin.kernels.numbers import Array
from fastlin.model.explain import Explanation, Feature
from fastlin.model.hashed.explain import Reading, Strongest, spell_strongest
from fastlin.model.sparse.index import line_numbers
from fastlin.model.sparse.predictor import SparsePredictor
from fastlin.model.sparse.state import SparseState


def explain(predictor: SparsePredictor, text: str, k: int) -> Explanation:
    reading = Reading(predictor.state, predictor.tables, text)
    lines = take_rows(predictor.state.index, reading.features.astype(np.int64))
    own = lines.indices == k
    weights = np.bincount(line_numbers(lines)[own], lines.values[own], len(reading.features))
    shares, tokens = reading.shares(weights)
    [scores] = predictor.map(lambda scores: scores.values, [text])
    return Explanation(
        label=predictor.classes[k],
        probability=float(predictor.probabilities(scores)[0, k]),
        score=float(scores[0, k]),
        intercept=INTERCEPT + (1 - reading.trust) * float(predictor.tables.blank[k]),
        shares=shares,
        _tokens=tokens,
    )


def top_features(state: SparseState, texts: Iterable[str], count: int) -> dict[Any, list[Feature]]:
    def choose(known: Array) -> Strongest:
        lines = take_rows(state.index, known.astype(np.int64))
        features = known[line_numbers(lines)]
        weights = lines.values * (state.scale[features] if len(state.scale) else 1)
        order = np.flatnonzero(weights > 0)
        order = order[np.lexsort((-weights[order], lines.indices[order]))]
        starts = np.searchsorted(lines.indices[order], np.arange(len(state.classes) + 1))
        chosen = (order[start:stop][:count] for start, stop in pairwise(starts))
        return [(features[places], weights[places]) for places in chosen]

    return spell_strongest(state, texts, choose)
