"""How well a model does on labelled rows, counted batch by batch."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from fastlin import progress
from fastlin.dataset.labels import check_weights, code_labels, find_labels, paired
from fastlin.io.corpus import Corpus, batches, disk_size
from fastlin.kernels.numbers import Array
from fastlin.model.batches import scorable
from fastlin.model.model import Model
from fastlin.model.ranking import true_cells


class Judged(NamedTuple):
    """A batch's predictions beside its labels. The matrices are rows by classes."""

    data: Any
    probabilities: Array
    predicted: Array
    truth: Array
    unknown: Array  # How many of each row's labels the model doesn't have.
    unknown_names: list[Any]


def judge(model: Model, data: Any, labels: Any) -> Judged:
    contents, coded = model._contents, code_labels(labels)
    scores = model.decision_function(data)
    paired(len(scores), coded.rows)
    probabilities = contents.probabilities(scores)
    if contents.multilabel:
        predicted = contents.calibration.decide(probabilities)
    else:
        best = scores > 0 if scores.ndim == 1 else scores.argmax(1)
        predicted = best[:, None] == np.arange(len(contents.classes))
    places = find_labels(coded.names, contents.classes)
    rows, columns = np.repeat(np.arange(coded.rows), np.diff(coded.ptr)), places[coded.codes]
    truth = np.zeros(predicted.shape, bool)
    truth[rows[columns >= 0], columns[columns >= 0]] = True
    unknown = np.bincount(rows[columns < 0], minlength=coded.rows)
    names = [coded.names[k] for k in np.flatnonzero(places < 0)]
    return Judged(data, probabilities, predicted, truth, unknown, names)


class Evaluation:
    def __init__(self, classes: list[Any]) -> None:
        self.classes, self.rows = classes, 0
        self.unknown_names: dict[Any, None] = {}
        self._totals = np.zeros(4)  # Rows, those exactly right, those right at 1, unknown labels.
        self._counts = np.zeros((3, len(classes)))  # Rightly predicted, predicted, true.

    def add(self, judged: Judged, weights: Any = None) -> None:
        _, probabilities, predicted, truth, unknown, names = judged
        weights = check_weights(weights, len(truth)).astype(float)
        exact = (predicted == truth).all(1) & (unknown == 0)
        first = truth[np.arange(len(truth)), (probabilities + predicted).argmax(1)]
        self._totals += [weights.sum(), weights @ exact, weights @ first, weights @ unknown]
        for counts, cells in zip(self._counts, (predicted & truth, predicted, truth), strict=True):
            rows, columns = true_cells(cells)
            counts += np.bincount(columns, weights[rows], len(counts))
        self.rows += len(truth)
        self.unknown_names |= dict.fromkeys(names[: max(0, 100 - len(self.unknown_names))])

    def merge(self, other: "Evaluation") -> None:
        self.rows += other.rows
        self.unknown_names |= other.unknown_names
        self._totals += other._totals
        self._counts += other._counts

    def finish(self) -> "Evaluation":
        if not self._totals[0]:
            raise ValueError("there are no rows to test on")
        if self.unknown_names:
            some = ", ".join(map(repr, list(self.unknown_names)[:5]))
            message = f"{self._totals[3]:,.0f} unknown labels count as misses, such as {some}"
            warnings.warn(message, stacklevel=4)
        return self

    @property
    def accuracy(self) -> float:
        return float(self._totals[1] / self._totals[0])

    def summary(self) -> dict[str, Any]:
        right, predicted, true = self._counts

        def ratio(top: Any, bottom: Any) -> Any:
            return (top / np.where(bottom > 0, bottom, 1)).tolist()

        f1, unknown = ratio(2 * right, predicted + true), self._totals[3]
        columns = self.classes, ratio(right, predicted), ratio(right, true), f1, map(int, true)
        names = "label", "precision", "recall", "f1", "support"
        return {
            "rows": self.rows,
            "accuracy": self.accuracy,
            "precision_at_1": float(self._totals[2] / self._totals[0]),
            "micro_f1": ratio(2 * right.sum(), predicted.sum() + true.sum() + unknown),
            "macro_f1": ratio(sum(f1), np.count_nonzero(predicted + true)),
            "unknown_labels": int(unknown),
            "per_class": [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)],
        }


def _judge_corpus(model: Model, corpus: Corpus) -> Iterator[Judged]:
    with progress.reading("Testing", disk_size(corpus)) as advance:
        for batch in batches(corpus, labelled=True):
            for data, labels in scorable(model._contents, batch):
                yield judge(model, data, labels)
            advance(batch.rows, batch.consumed)


def count_corpus(
    model: Model, corpus: Corpus, watch: Callable[[Judged], object] = lambda judged: None
) -> Evaluation:
    evaluation = Evaluation(model._contents.classes)
    for judged in _judge_corpus(model, corpus):
        evaluation.add(judged)
        watch(judged)
    return evaluation


def evaluate(model: Model, data: Any, labels: Any = None, weights: Any = None) -> Evaluation:
    """Test on a corpus from `read`, or on data and labels."""
    if isinstance(data, Corpus):
        if labels is not None or weights is not None:
            raise TypeError("a corpus brings its own labels, and takes no sample_weight")
        return count_corpus(model, data).finish()
    evaluation = Evaluation(model._contents.classes)
    evaluation.add(judge(model, data, labels), weights)
    return evaluation.finish()
