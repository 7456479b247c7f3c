"""A batch's predictions beside its labels."""

from typing import Any, NamedTuple

import numpy as np

from fastlin.dataset.labels import Coded, find_labels, paired
from fastlin.kernels.numbers import Array
from fastlin.model.predictor import Predictor, Scores


class Judged(NamedTuple):
    """The matrices are rows by classes."""

    data: Any
    probabilities: Array
    best: Array  # The number of each row's best class.
    predicted: Array
    truth: Array
    unknown: Array  # How many of each row's labels the model doesn't have.
    unknown_names: list[Any]

    @property
    def best_is_right(self) -> Array:
        return np.asarray(self.truth[np.arange(len(self.best)), self.best])

    @property
    def best_probability(self) -> Array:
        return np.asarray(self.probabilities[np.arange(len(self.best)), self.best])


def _places(names: list[Any], classes: list[Any], label_prefix: str) -> Array:
    """Reading takes the prefix off a file's labels, while a fastText model keeps an unusual one."""
    places = find_labels(names, classes)
    if label_prefix and (places < 0).any():
        with_prefix = find_labels([f"{label_prefix}{name}" for name in names], classes)
        return np.where(places < 0, with_prefix, places)
    return places


def judge(predictor: Predictor, data: Any, labels: Coded, label_prefix: str = "") -> Judged:
    def finish(scores: Scores) -> tuple[Array, Array]:
        return predictor.probabilities(scores.values), scores.best

    probabilities, best = map(np.concatenate, zip(*predictor.map(finish, data), strict=True))
    paired(len(best), labels.rows)
    if predictor.multilabel:
        predicted = predictor.decision.chosen(probabilities)
    else:
        predicted = best[:, None] == np.arange(len(predictor.classes))

    places = _places(labels.names, predictor.classes, label_prefix)
    rows = np.repeat(np.arange(labels.rows), np.diff(labels.ptr))
    columns = places[labels.codes]
    known = columns >= 0
    truth = np.zeros(predicted.shape, bool)
    truth[rows[known], columns[known]] = True
    unknown = np.bincount(rows[~known], minlength=labels.rows)
    unknown_names = [labels.names[k] for k in np.flatnonzero(places < 0)]
    return Judged(data, probabilities, best, predicted, truth, unknown, unknown_names)
