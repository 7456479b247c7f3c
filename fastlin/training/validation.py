"""Cross-validation on rows that are hashed once, for `cv` and `tune`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastlin.dataset.blocks import take
from fastlin.dataset.dataset import Dataset
from fastlin.dataset.labels import Coded
from fastlin.dataset.sizes import ClassSizes
from fastlin.evaluation.metrics import Judged, judge
from fastlin.kernels.numbers import Array
from fastlin.kernels.sparse import Csr
from fastlin.model.batches import CELLS
from fastlin.model.dense.predictor import DensePredictor
from fastlin.training import checkpoint, fitting
from fastlin.training.reading import without_rare_features
from fastlin.training.state import Settings, TrainingSet

_MOST_ROWS = 2**14  # That are copied for scoring at once.


class Predictions(NamedTuple):
    """Those of some held-out rows."""

    judged: Judged
    numbers: Array  # Each row's place in the input.
    slots: Array


def predict_held_out(
    data: TrainingSet, held: Dataset, rest: Dataset, settings: Settings, calibrated: bool
) -> Iterator[Predictions]:
    """Fit on the `rest` of the data as if it were all, and predict the `held` rows."""
    predictor = _fit(replace(data, dataset=rest), settings, calibrated)
    bucket_of = np.append(_unknown_bucket(predictor), data.vocabulary.buckets)
    step = max(1, min(_MOST_ROWS, CELLS // len(data.classes)))
    for selection in held.selections():
        for start in range(0, len(selection.order), step):
            rows = selection.order[start : start + step]
            block = take(selection.block, rows)
            counts = Csr(block.X.indptr, bucket_of[block.X.indices], block.X.values)
            labels = Coded(data.classes, block.label_ptr, block.labels, data.multilabel)
            yield Predictions(
                judge(predictor, counts, labels), block.numbers, selection.slots[rows]
            )


def _fit(data: TrainingSet, settings: Settings, calibrated: bool) -> DensePredictor:
    by_class, total = data.dataset.total(_weigh_classes, len(data.classes))
    data = replace(data, sizes=ClassSizes(by_class, float(total[0])))
    data = without_rare_features(data, settings.text.min_count)
    state = fitting.fit(data, settings, calibrated=calibrated, consume=False)
    return DensePredictor(
        checkpoint.to_model(state, settings, resumable=False), settings.text.n_jobs
    )


def _weigh_classes(dataset: Dataset, classes: int) -> tuple[Array, Array]:
    sizes = ClassSizes(np.zeros(classes), 0.0)
    for selection in dataset.selections():
        block = selection.block
        weights = np.zeros(len(block.weights))
        weights[selection.order] = block.weights[selection.order]
        sizes = sizes.plus(ClassSizes.of(block.label_ptr, block.labels, weights, classes))
    return sizes.by_class, np.array([sizes.total])


def _unknown_bucket(predictor: DensePredictor) -> Array:
    """One without a feature, to stand for those that `min_count` dropped from all the rows."""
    return np.asarray(predictor.state.vocabulary.feature_of.argmin(), np.uint32)
