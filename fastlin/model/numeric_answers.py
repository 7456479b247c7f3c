"""A regressor's answers for a batch from a file, as lines or as a column."""

import numpy as np

from fastlin.io import arrays
from fastlin.io.batch import Batch
from fastlin.io.writers.tables import Scored
from fastlin.kernels.numbers import Array
from fastlin.model.batches import scorable
from fastlin.model.model import Model, predictor_of


class NumericAnswers:
    """Any threshold chooses the rows whose scores reach it."""

    row_bytes = 48

    def __init__(self, model: Model, threshold: float | None) -> None:
        self._model = model
        self._threshold = threshold

    def keep_scores(self, batch: Batch) -> Array:
        parts = scorable(predictor_of(self._model), batch)
        return np.concatenate([self._model.decision_function(data) for data, _ in parts])

    def lines(self, batch: Batch, as_json: bool) -> str:
        form = '{"score": %r}\n' if as_json else "%r\n"
        return form * batch.rows % tuple(self.keep_scores(batch).tolist())

    def __call__(self, batch: Batch) -> Scored:
        scores = self.keep_scores(batch)
        keep = None if self._threshold is None else scores >= self._threshold
        return Scored({"score": arrays.to_arrow(scores)}, keep, scores)
