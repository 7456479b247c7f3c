"""Cross-validation on rows that are hashed once, for `cv` and `tune`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastlin import progress
from fastlin.dataset.blocks import take
from fastlin.dataset.dataset import Dataset
from fastlin.dataset.labels import Coded
from fastlin.dataset.sizes import ClassSizes
from fastlin.evaluation.judging import judge
from fastlin.evaluation.metrics import AnyEvaluation, new_evaluation
from fastlin.evaluation.mistakes import Mistakes
from fastlin.evaluation.regression import estimate
from fastlin.evaluation.thresholds import ThresholdQuery
from fastlin.kernels.numbers import Array
from fastlin.kernels.sparse import Csr
from fastlin.model.batches import CELLS
from fastlin.model.dense.predictor import DensePredictor
from fastlin.model.dense.regression import dense_predictor
from fastlin.model.sparse.predictor import SparsePredictor
from fastlin.training import checkpoint, fitting
from fastlin.training.builder import DatasetBuilder, Examples
from fastlin.training.reading import Reader, read_examples, without_rare_features
from fastlin.training.sparse import fitting as sparse_fitting
from fastlin.training.state import Settings, TrainingSet, TrainingState
from fastlin.training.trainer import require_variety, resolved, showing_progress

_MOST_ROWS = 2**14  # That are copied for scoring at once.
_Trained = DensePredictor | SparsePredictor


class Predictions(NamedTuple):
    """Those of some held-out rows."""

    judged: Any  # `Judged`, or a regressor's `Estimates`.
    numbers: Array  # Each row's place in the input.
    slots: Array


def cross_validate(
    settings: Settings,
    examples: Examples,
    folds: int,
    *,
    read: Reader = DatasetBuilder.build,
    query: ThresholdQuery | None = None,
    mistakes: Mistakes | None = None,
) -> AnyEvaluation:
    """Evaluate every row once, by a model that was fitted on the other folds."""
    settings = resolved(settings)
    with showing_progress(settings):
        data = read_examples(*settings, examples, read=read)
        require_variety(data)
        evaluation = new_evaluation([] if data.target else data.classes, data.multilabel, query)
        dataset = data.dataset.stratified()
        splits = [dataset.fold(number, folds) for number in range(folds)]
        if dataset.distinct < folds or not all(rest.count for _, rest in splits):
            raise ValueError(
                f"{round(dataset.distinct):,} different texts are too few for {folds:,} folds, "
                "since copies of a text stay together; add rows, or lower `folds`"
            )
        with progress.stage("Folds", folds) as report:
            for number, (held, rest) in enumerate(splits):
                report(number, f"fold {number + 1}")
                for judged, numbers, _ in predict_held_out(data, held, rest, settings, True):
                    evaluation.add(judged)
                    if mistakes:
                        mistakes.add(judged, numbers, data.classes)
    return evaluation.finish()


def predict_held_out(
    data: TrainingSet, held: Dataset, rest: Dataset, settings: Settings, calibrated: bool
) -> Iterator[Predictions]:
    """Fit on the `rest` of the data as if it were all, and predict the `held` rows."""
    if not held.count:
        return
    predictor = _fit(replace(data, dataset=rest), settings, calibrated)
    bucket_of = np.append(_unknown_bucket(predictor), data.vocabulary.buckets)
    step = max(1, min(_MOST_ROWS, CELLS // len(data.classes)))
    for selection in held.selections():
        for start in range(0, len(selection.order), step):
            rows = selection.order[start : start + step]
            block = take(selection.block, rows)
            counts = Csr(block.X.indptr, bucket_of[block.X.indices], block.X.values)
            judged: Any
            if data.target:
                judged = estimate(predictor, counts, data.target.to_targets(block.targets))
            else:
                labels = Coded(data.classes, block.label_ptr, block.labels, data.multilabel)
                judged = judge(predictor, counts, labels.part(0, labels.rows))
            yield Predictions(judged, block.numbers, selection.slots[rows])


def _fit(data: TrainingSet, settings: Settings, calibrated: bool) -> _Trained:
    if not data.sparse:
        return fit_predictor(data, settings, calibrated)
    sparse, _ = sparse_fitting.fit_counts(_as_if_all(data, settings), settings, consume=False)
    return SparsePredictor(sparse, settings.text.n_jobs)


def fit_predictor(data: TrainingSet, settings: Settings, calibrated: bool) -> DensePredictor:
    model = checkpoint.to_model(fit_part(data, settings, calibrated), settings, resumable=False)
    return dense_predictor(model, settings.text.n_jobs)


def fit_part(data: TrainingSet, settings: Settings, calibrated: bool) -> TrainingState:
    """Fit dense weights on some rows. Their counts stay as they are, for other fits."""
    data = _as_if_all(data, settings)
    return fitting.fit_counts(data, settings, calibrated=calibrated, consume=False)


def _as_if_all(data: TrainingSet, settings: Settings) -> TrainingSet:
    """With the class sizes and the features of its own rows alone."""
    by_class, total = data.dataset.total(_weigh_classes, len(data.classes))
    data = replace(data, sizes=ClassSizes(by_class, float(total[0])))
    return without_rare_features(data, settings.text)


def _weigh_classes(dataset: Dataset, classes: int) -> tuple[Array, Array]:
    sizes = ClassSizes(np.zeros(classes), 0.0)
    for selection in dataset.selections():
        block = selection.block
        weights = np.zeros(len(block.weights))
        weights[selection.order] = block.weights[selection.order]
        sizes = sizes.plus(ClassSizes.of(block.label_ptr, block.labels, weights, classes))
    return sizes.by_class, np.array([sizes.total])


def _unknown_bucket(predictor: _Trained) -> Array:
    """One without a feature, to stand for those that `min_count` dropped from all the rows."""
    return np.asarray(predictor.state.vocabulary.feature_of.argmin(), np.uint32)
