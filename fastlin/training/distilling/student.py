"""The student: how much the teacher's labels count, and the final fit."""

import warnings
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from fastlin import progress
from fastlin.dataset.blocks import label_rows
from fastlin.dataset.dataset import Dataset, gather
from fastlin.features.texts import check_column
from fastlin.features.vectors.encoders import BATCH, Encoder, EncoderLike
from fastlin.features.vectors.words import text_batches
from fastlin.io.corpus import Corpus
from fastlin.kernels.numbers import Array
from fastlin.model.layout import Layout
from fastlin.model.model import Model
from fastlin.solvers.weights import History
from fastlin.training.builder import Examples
from fastlin.training.calibration import HeldOut, improves
from fastlin.training.distilling.lessons import Labelled, Lessons
from fastlin.training.distilling.teacher import Teacher
from fastlin.training.holdout import splits_to_choose_by
from fastlin.training.reading import read_examples
from fastlin.training.state import Settings, TrainingSet, TrainingState
from fastlin.training.trainer import require_variety, resolved, showing_progress, to_model
from fastlin.training.validation import fit_part, fit_predictor

_WEIGHTS = 0.0, 0.1, 1.0  # Of a row that the teacher labelled, where a true label has 1.


class Distilled(NamedTuple):
    model: Model
    history: History
    teacher_weight: float
    unlabelled_rows: int


def distil(
    settings: Settings, examples: Examples, unlabelled: Any, encoder: EncoderLike
) -> Distilled:
    """For each split, a head that never saw the held-out rows teaches a student, which scores them.

    These scores choose the teacher's weight, and calibrate the final student.
    """
    if not isinstance(unlabelled, Corpus):
        check_column(unlabelled)
    in_force = resolved(settings)
    batches = text_batches(unlabelled, "Labelling", rows=BATCH)
    with showing_progress(settings), closing(batches):
        data, labelled = _read_labelled(in_force, examples)
        splits = splits_to_choose_by(data.dataset, data.layout)
        if not splits:
            raise ValueError("too few different labelled texts to hold any out; label more")
        parts = [rest for _, rest in splits] + [data.dataset]
        # Unlabelled files that can't be read are refused before the encoder's slow work.
        if not (first := next(batches, None)):
            raise ValueError("there are no unlabelled texts for the teacher to label")
        teacher = Teacher(Encoder(encoder), labelled.texts, data, parts)
        lessons = Lessons(labelled, chain([first], batches), teacher, data, in_force.text)

        def training_set(part: int, weight: float, hidden: Array) -> TrainingSet:
            if weight:
                return lessons.taught(part, weight, hidden)
            return replace(data, dataset=parts[part])

        held_rows = [_numbers(held) for held, _ in splits]
        trials: dict[float, HeldOut] = {}
        with progress.stage("Weighing the teacher", len(_WEIGHTS)) as report:
            for weight in _WEIGHTS:
                report(len(trials), f"weight {weight:g}")
                trials[weight] = HeldOut.joined(
                    _score(training_set(part, weight, rows), in_force, labelled, rows)
                    for part, rows in enumerate(held_rows)
                )
        weight = _best_weight(trials, data.layout)
        final = training_set(len(splits), weight, hidden=np.zeros(0, np.int64))
        state = _fit_student(final, in_force, trials[weight])
    if not weight:
        message = "the teacher's labels didn't help on held-out rows, so the model ignores them"
        warnings.warn(f"{message}; try another `encoder`, or more text", stacklevel=3)
    return Distilled(*to_model(state, settings), weight, lessons.unlabelled_rows)


def _read_labelled(settings: Settings, examples: Examples) -> tuple[TrainingSet, Labelled]:
    if isinstance(examples.data, Iterator):
        examples = examples._replace(data=list(examples.data))
    data = read_examples(*settings, examples, obstacle="a teacher")
    require_variety(data)
    data = replace(data, dataset=data.dataset.stratified())
    batches = text_batches(examples.data, "Reading", labelled=True)
    texts = [text for batch in batches for text in batch]

    block = gather(data.dataset, data.dataset.count)
    truth = np.zeros((len(texts), len(data.classes)), bool)
    truth[block.numbers[label_rows(block)], block.labels] = True
    return data, Labelled(texts, truth, block.fingerprints)


def _numbers(dataset: Dataset) -> Array:
    return gather(dataset, dataset.count).numbers


def _score(data: TrainingSet, settings: Settings, labelled: Labelled, rows: Array) -> HeldOut:
    """Fit on the data, and score some labelled rows that it doesn't hold."""
    student = fit_predictor(data, settings, calibrated=False)
    texts = [labelled.texts[row] for row in rows]
    scores = np.concatenate(student.map(lambda scores: scores.values, texts))
    return HeldOut(scores, labelled.truth[rows], np.ones(len(rows)), np.zeros(0, np.float32))


def _best_weight(trials: dict[float, HeldOut], layout: Layout) -> float:
    best = 0.0
    for weight, held_out in trials.items():
        if improves(held_out, trials[best], trials[0.0], layout):
            best = weight
    return best


def _fit_student(data: TrainingSet, settings: Settings, held_out: HeldOut) -> TrainingState:
    """The usual fit, of whose calibration only the familiarity is kept, since it needs no label."""
    state = fit_part(replace(data, dataset=data.dataset.stratified()), settings, calibrated=True)
    if state.held_out:
        held_out = held_out._replace(familiarity=state.held_out.familiarity)
    return replace(state, held_out=held_out, calibration=state.calibrated_on(held_out))
