"""The held-out rows whose labels a model doubts most, which are often labelled wrongly."""

from typing import Any

import numpy as np

from fastlin.evaluation.judging import Judged
from fastlin.evaluation.regression import Estimates
from fastlin.kernels.numbers import Array

MOST = 100_000


class Mistakes:
    """Keeps the worst, in bounded memory."""

    def __init__(self) -> None:
        self._parts: list[dict[str, Array]] = []

    def add(self, judged: Judged | Estimates, numbers: Array, classes: list[Any]) -> None:
        """`numbers` are the rows' places in the input."""
        if isinstance(judged, Judged):
            self._add_labels(judged, numbers, classes)
        else:
            predictions, targets = judged
            self._add(numbers, badness=abs(predictions - targets), label=targets, score=predictions)

    def _add_labels(self, judged: Judged, numbers: Array, classes: list[Any]) -> None:
        """A row counts if one of its labels wasn't predicted. The least probable is shown."""
        missed = judged.truth & ~judged.predicted
        rows = np.flatnonzero(missed.any(1))
        probabilities = np.where(missed[rows], judged.probabilities[rows], np.inf)
        probability = probabilities.min(1)
        names = np.array(classes, object)
        self._add(
            numbers[rows],
            badness=-probability,
            label=names[probabilities.argmin(1)],
            predicted_label=names[judged.best[rows]],
            probability=probability,
        )

    def _add(self, numbers: Array, **columns: Array) -> None:
        self._parts.append({"number": numbers, **columns})
        if sum(len(part["number"]) for part in self._parts) > 2 * MOST:
            self._parts = [self._worst()]

    def _worst(self) -> dict[str, Array]:
        joined = {name: np.concatenate([it[name] for it in self._parts]) for name in self._parts[0]}
        order = np.lexsort((joined["number"], -joined["badness"]))[:MOST]
        return {name: column[order] for name, column in joined.items()}

    def worst_first(self) -> tuple[Array, dict[str, list[Any]]]:
        """Each row's place in the input, and the columns to show beside it."""
        columns = self._worst()
        numbers = columns.pop("number")
        del columns["badness"]
        return numbers, {name: column.tolist() for name, column in columns.items()}
