"""Cross-validation on rows that are hashed once, for `cv` and `tune`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastlin import progress
from fastlin.dataset.blocks import take
from fastlin.dataset.dataset import Dataset
from fastlin.dataset.labels import Coded
from fastlin.evaluation.base import Evaluation
from fastlin.evaluation.judging import judge
from fastlin.evaluation.metrics import evaluation_for
from fastlin.evaluation.mistakes import Mistakes
from fastlin.evaluation.regression import estimate
from fastlin.evaluation.thresholds import ThresholdQuery
from fastlin.features.known_words import KnownWords, hashes_of
from fastlin.io.batch import Batch
from fastlin.io.corpus import Corpus, first_pipe, has_cells, placed_batches
from fastlin.io.filesystems.paths import shown
from fastlin.kernels.numbers import Array
from fastlin.kernels.scoring.shrinkage import BY_NGRAMS
from fastlin.kernels.sparse import Csr
from fastlin.messages import Option
from fastlin.model.batches import CELLS, scorable
from fastlin.model.file import predictor_for
from fastlin.model.hashed.predictor import Counts
from fastlin.model.passages import by_passages, check_passages
from fastlin.training.checkpoint import Fitted
from fastlin.training.data import Read, TrainingSet, read_training_set
from fastlin.training.fit import fit_rows
from fastlin.training.plan import Plan
from fastlin.training.reader import Examples, RowReader
from fastlin.training.tables import for_fold
from fastlin.training.vectors import vector_words

_MOST_ROWS = 2**14  # That are copied for scoring at once.


class Predictions(NamedTuple):
    """Those of some held-out rows."""

    judged: Any  # `Judged`, or a regressor's `Estimates`.
    numbers: Array  # Each row's place in the input.
    slots: Array


def cross_validate(
    plan: Plan,
    examples: Examples,
    folds: int,
    *,
    read: Read = RowReader.read,
    query: ThresholdQuery | None = None,
    mistakes: Mistakes | None = None,
    passages: str = "whole",
) -> Evaluation:
    """Evaluate every row once, by a model that was fitted on the other folds.

    Any `passages` but "whole" need the texts, so the examples must be files that can be read again.
    """
    check_passages(passages, has_cells(examples.data))
    if passages != "whole" and (pipe := first_pipe(examples.data)):
        problem = f" reads {shown(pipe.path)} for each fold; save it to a file first"
        raise ValueError(Option("passages") + problem)
    with plan.showing_progress():
        data = read_training_set(plan, examples, read).stratified()
        target, dataset = data.target, data.dataset
        target.require_variety()
        evaluation = evaluation_for(target, query)
        splits = [dataset.fold(number, folds) for number in range(folds)]
        if dataset.distinct < folds or not all(rest.count for _, rest in splits):
            raise ValueError(
                f"{round(dataset.distinct):,} different texts are too few for {folds:,} folds, "
                "since copies of a text stay together; add rows, or lower `folds`"
            )
        with progress.stage("Folds", folds) as report:
            for number, (held, rest) in enumerate(splits):
                report(number, f"fold {number + 1}")
                found: Iterator[tuple[Any, ...]] = predict_held_out(plan, data, held, rest)
                if passages != "whole" and held.count:
                    found = _predict_texts(plan, data, examples.data, held, rest, passages)
                for judged, numbers, *_ in found:
                    evaluation.add(judged)
                    if mistakes:
                        mistakes.add(judged, numbers, target.classes)
    return evaluation.finish()


def fit_part(plan: Plan, data: TrainingSet, rows: Dataset) -> Fitted:
    """Fit on some rows as if they were all. Their counts stay as they are, for other fits."""
    return fit_rows(plan, data.part(rows), consume=False)


def predict_held_out(
    plan: Plan, data: TrainingSet, held: Dataset, rest: Dataset
) -> Iterator[Predictions]:
    """Fit on the `rest` of the data, and predict the `held` rows."""
    if not held.count:
        return
    if (table := data.features.table) and table.fields.cells:
        table, held, rest = for_fold(table, held, rest)
        data = replace(data, features=replace(data.features, table=table))
    fitted = fit_part(plan, data, rest)
    predictor = predictor_for(fitted.model, plan.text.n_jobs)
    target = data.target
    # Feature 0 stands for those that `min_count` dropped, so it needs a bucket with no weight.
    unknown = np.uint32(fitted.model.features.vocabulary.feature_of.argmin())
    bucket_of = np.append(unknown, data.features.vocabulary.buckets)
    known = vector_words(data.vectors, data) if data.vectors and fitted.vector_strength else None
    step = max(1, min(_MOST_ROWS, CELLS // target.layout.classes))
    for selection in held.selections():
        familiarity = np.full(len(selection.order), BY_NGRAMS)
        if data.word_counts and len(selection.order):
            fingerprints = selection.block.fingerprints[selection.order]
            familiarity = data.word_counts.familiarity(fingerprints, known)
        for start in range(0, len(selection.order), step):
            rows = selection.order[start : start + step]
            block = take(selection.block, rows)
            X = Csr(block.X.indptr, bucket_of[block.X.indices], block.X.values)
            counts = Counts(X, familiarity[start : start + step])
            judged: Any
            if target.classes:
                labels = Coded(target.classes, block.label_ptr, block.labels, target.multilabel)
                judged = judge(predictor, counts, labels.part(0, labels.rows))
            else:
                judged = estimate(predictor, counts, target.in_units(block.targets))
            yield Predictions(judged, block.numbers, selection.slots[rows])


def _predict_texts(
    plan: Plan, data: TrainingSet, corpus: Corpus, held: Dataset, rest: Dataset, passages: str
) -> Iterator[tuple[Any, Array]]:
    """Fit on the `rest`, and predict the `held` rows from their files. Yield their places too."""
    evaluation = evaluation_for(data.target)
    fitted = fit_part(plan, data, rest)
    is_held = np.zeros(corpus.rows, bool)
    for selection in held.selections():
        is_held[selection.block.numbers[selection.order]] = True

    def rows(wanted: Array) -> Iterator[tuple[Batch, Array]]:
        first = 0
        for batch, _, _ in placed_batches(corpus, evaluation.numeric):
            keep = wanted[first : first + batch.rows]
            if len(keep) < batch.rows:
                raise ValueError(
                    "the input changed during the run; use files that stay as they are"
                )
            if keep.any():
                yield batch.where(keep), first + np.flatnonzero(keep)
            first += batch.rows

    # The fit took the words of all rows for familiar, even those that only the held rows have.
    features = fitted.model.features
    if features.words is not None:
        words = KnownWords(np.zeros(0, np.uint32))
        if data.vectors and fitted.vector_strength:
            words = vector_words(data.vectors, data)
        for batch, _ in rows(~is_held):
            words = words.union(hashes_of(batch.inputs(), features.options))
        features = replace(features, words=words)
    whole = predictor_for(replace(fitted.model, features=features), plan.text.n_jobs)
    predictor = by_passages(whole, passages)
    for batch, numbers in rows(is_held):
        for texts, labels in scorable(predictor, batch):
            yield evaluation.compare(predictor, texts, labels), numbers[: len(texts)]
            numbers = numbers[len(texts) :]
