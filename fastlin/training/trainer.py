"""From examples to a model: number, count, weigh, solve, calibrate.

A fit is the first batch of a trainer that solves it in full; later batches take the same steps.
"""

from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any, NamedTuple

import numpy as np

from fastlin import progress
from fastlin.data.blocks import grown, pointers
from fastlin.data.labels import Classes, code_labels, find_labels
from fastlin.data.store import Rows
from fastlin.features.vocabulary import Renumber, Vocabulary
from fastlin.features.weighting import Recipe, Statistics, Weigh, unlearn
from fastlin.kernels.numbers import Array
from fastlin.kernels.sparse import Block
from fastlin.kernels.weighting import merge_entries
from fastlin.model.calibration import Calibration, HeldOut, calibrate
from fastlin.model.contents import Contents, Sparse
from fastlin.options import LearnerOptions, LinearOptions, TextOptions
from fastlin.solvers import learners
from fastlin.solvers.weights import Weights
from fastlin.training import holdout
from fastlin.training.intake import Examples, Intake, check_room

Reader = Callable[[Intake, Examples, int], Rows | None]


def read_here(intake: Intake, examples: Examples, seed: int) -> Rows | None:
    shelf = intake.take(examples)
    return None if shelf is None else Rows.of(shelf, seed, intake.options.n_jobs)


def _seed(learner: LearnerOptions) -> int:
    state = getattr(learner, "random_state", 0)
    state = np.random.mtrand._rand if state is None else state
    return int(state.randint(2**31) if hasattr(state, "randint") else state)


class Reading(NamedTuple):
    """A batch's counts, numbered by its own vocabulary and by all the classes so far."""

    rows: Rows
    vocabulary: Vocabulary
    classes: list[Any]
    sizes: Array
    multilabel: bool
    matrix: bool

    @property
    def shape(self) -> tuple[int, int, bool]:
        return self.vocabulary.size, len(self.classes), self.multilabel


class Trainer:
    weights: Weights
    statistics: Statistics | None = None  # A matrix has none.
    held: HeldOut | None = None

    def __init__(self, text: TextOptions, learner: LearnerOptions, calibrated: bool = True) -> None:
        self.text, self.learner, self.calibrated = text, learner, calibrated
        self.recipe, self.calibration = Recipe.of(text, learner), Calibration()
        self.vocabulary, self.scale = Vocabulary(1), np.zeros(0, np.float32)
        self.classes: list[Any] = []
        self.rows, self.sizes, self.matrix = 0, np.zeros(1), False

    def fit(
        self, examples: Examples, dev: Examples | None = None, read: Reader = read_here
    ) -> None:
        options = self._resolve(partial=False)
        with progress.shown(self.text.verbose or getattr(options, "verbose", False)):
            plain = self._absorb(self.read(examples, options, read), options)
            if len(self.classes) < 2 and not self.weights.multilabel:
                raise ValueError(f"every row is of one class, {self.classes}; a fit needs two")
            watched = dev and self._development(dev, plain.seed)
            rows = learners.weigh_classes(options, plain, self.classes, self.sizes[:-1], False)
            if self.calibrated:
                self.weights, self.held = holdout.fit(
                    options, rows, plain, self.weights, watched, self._score_held
                )
                self._calibrate()
            else:
                learners.learn(options, rows, self.weights, watched)

    def partial_fit(self, examples: Examples, classes: Any = None) -> None:
        options, earlier = self._resolve(partial=True), self.rows
        with progress.shown(self.text.verbose or getattr(options, "verbose", False)):
            plain = self._absorb(self.read(examples, options, read_here, classes), options)
            rows = learners.weigh_classes(options, plain, self.classes, self.sizes[:-1], True)
            if not self.calibrated:
                learners.learn(options, rows, self.weights, partial=True)
            elif scored := holdout.learn_on(
                options, rows, plain, self.weights, earlier, self._score_held
            ):
                self.held = holdout.joined(filter(None, [self.held, scored]))
                if len(self.held.weights) >= min(200, self.rows // 10):
                    self._calibrate()

    def _resolve(self, partial: bool) -> LearnerOptions:
        options = learners.resolve(self.learner, partial, partial and not self.calibrated)
        if self.recipe.weighting == "delta_idf" and not isinstance(options, LinearOptions):
            raise ValueError("delta_idf makes negative values, which naive Bayes can't count")
        return options

    def _calibrate(self) -> None:
        if self.held:
            self.calibration = calibrate(self.held, self.weights.multilabel)

    def read(
        self, examples: Examples, options: LearnerOptions, read: Reader, classes: Any = None
    ) -> Reading:
        """Read a batch and check it, changing nothing, so that a bad one loses nothing."""
        intake = Intake(self.text, nonnegative=not isinstance(options, LinearOptions))
        if (rows := read(intake, examples, _seed(options))) is None:
            raise ValueError("there are no rows to train on")
        multilabel, known = self._check(intake), Classes(self.classes)
        known.number(code_labels(classes).names if classes is not None else [])
        numbers = known.number(intake.classes.names)
        names, places = known.sort()
        rows, vocabulary = rows.mapped(Renumber(labels=places[numbers]), True), intake.vocabulary
        if self.text.min_count > 1:
            rows, vocabulary = self._drop_rare(rows, vocabulary)
        shared = np.count_nonzero(self.vocabulary.find(vocabulary.buckets)) if self.rows else 0
        shape = self.vocabulary.size - 1 + vocabulary.size - int(shared), len(names), multilabel
        check_room(self.text, *shape)
        learners.check_problem(options, rows, *shape)
        if self.recipe.weighting == "delta_idf" and (len(names) != 2 or multilabel):
            raise ValueError(f"delta_idf needs two classes, not {len(names)}; use class or idf")
        sizes = np.zeros(len(names) + 1)
        sizes[[*places[numbers], -1]] = [*intake.sizes, intake.weight]
        return Reading(rows, vocabulary, names, sizes, multilabel, intake.matrix)

    def _check(self, intake: Intake) -> bool:
        """Check a batch against the earlier ones, and say whether the model is multi-label."""
        if not intake.classes.names and not self.classes:
            raise ValueError("no row has a label")
        if not intake.weight + self.sizes[-1]:
            raise ValueError("sample_weight is zero for every row")
        if intake.matrix and {self.text.tf, self.text.weighting, self.text.norm} != {"auto"}:
            raise ValueError("tf, weighting and norm are for text; a matrix's values stay as given")
        if not self.rows:
            return intake.multilabel
        if intake.matrix != self.matrix:
            raise ValueError(f"this model learned from {'matrices' if self.matrix else 'text'}")
        if intake.multilabel and not self.weights.multilabel:
            raise ValueError("this model has one label for each row; for several, fit a new one")
        return self.weights.multilabel

    def _drop_rare(self, rows: Rows, vocabulary: Vocabulary) -> tuple[Rows, Vocabulary]:
        keep = (
            Statistics.of(rows, vocabulary.size, 0, False, "idf").frequency >= self.text.min_count
        )
        keep[1:] |= self.vocabulary.find(vocabulary.buckets) > 0
        vocabulary, numbers = vocabulary.only(keep)
        return rows.mapped(Renumber(numbers), consume=True), vocabulary

    def _absorb(self, batch: Reading, options: LearnerOptions) -> Rows:
        """Take in a batch's classes, features and statistics, and return its weighted rows."""
        rows, weighting = batch.rows, self.recipe.weighting
        counted = None if batch.matrix else Statistics.of(rows, *batch.shape, weighting)
        if self.rows:
            self._regroup(batch.classes)
            rows = rows.mapped(Renumber(self._extend(batch.vocabulary, counted)), consume=True)
        else:
            self.classes, self.vocabulary, self.matrix = (
                batch.classes,
                batch.vocabulary,
                batch.matrix,
            )
            self.statistics, self.weights = counted, Weights.zeros(*batch.shape)
            self.scale = counted.scale(weighting, self.text.n_jobs) if counted else self.scale
        self.sizes, self.rows = self.sizes + batch.sizes, self.rows + rows.count
        if not self.matrix:
            return self._weighed(rows)
        self.recipe = Recipe()
        return (
            rows.mapped(_merge_repeats, True)
            if getattr(options, "solver", "dual") == "dual"
            else rows
        )

    def _weighed(self, rows: Rows) -> Rows:
        return rows.mapped(Weigh(self.scale, self.recipe.scaling, self.text.n_jobs), consume=True)

    def _score_held(self, held: Rows, weights: Weights) -> HeldOut:
        block = held.gather()
        if self.statistics and len(self.statistics.class_rows):
            unlearn(block, self.statistics, self.scale, self.recipe, weights.multilabel)
        return holdout.score(block, weights)

    def _regroup(self, names: list[Any]) -> None:
        if len(names) == len(self.classes):
            return
        places, sizes = find_labels(self.classes, names), np.zeros(len(names) + 1)
        sizes[[*places, -1]] = self.sizes
        weights = self.weights.regrouped(places, len(names), learners.one_vs_rest(self.learner))
        if self.statistics:
            self.statistics.regroup(places, len(names))
        self.classes, self.sizes, self.weights, self.held = names, sizes, weights, None

    def _extend(self, vocabulary: Vocabulary, counted: Statistics | None) -> Array:
        """Take in a batch's features, at a cost that doesn't grow with the model."""
        features = self.vocabulary.adopt(vocabulary)
        self.weights.grow(self.vocabulary.size)
        if self.statistics and counted:
            self.statistics.add(counted, features, self.vocabulary.size)
            if len(self.scale):
                self.scale = grown(self.scale, self.vocabulary.size)
                touched = self.statistics.only(features)
                self.scale[features] = touched.scale(self.recipe.weighting, self.text.n_jobs)
        return features

    def _development(self, examples: Examples, seed: int) -> Rows:
        intake = Intake(replace(self.text, min_count=2), nonnegative=False)
        if (rows := read_here(intake, examples, seed)) is None or intake.matrix != self.matrix:
            raise ValueError("the development set needs rows, of the same kind as for training")
        features = np.append(np.uint32(0), self.vocabulary.find(intake.vocabulary.buckets))
        places = find_labels(intake.classes.names, self.classes)

        def relabel(block: Block) -> Block:
            known = places[block.labels] >= 0  # A row left with no label counts as a miss.
            labels = places[block.labels[known]].astype(np.uint32)
            return block._replace(label_ptr=pointers(known)[block.label_ptr], labels=labels)

        return self._weighed(rows.mapped(Renumber(features), True).mapped(relabel, True))

    def contents(self) -> Contents:
        """The model as it stands, sharing the trainer's arrays."""
        weights, counted = self.weights, self.statistics
        arrays: dict[str, Array | Sparse] = dict(weights.tables)
        if counted:
            arrays |= {f.name: np.atleast_1d(getattr(counted, f.name)) for f in fields(counted)}
            arrays["rows"] = np.array([counted.rows], float)
        return Contents(
            self.text,
            self.learner,
            self.recipe,
            self.matrix,
            self.classes,
            weights.multilabel,
            self.rows,
            self.sizes,
            self.calibration,
            self.vocabulary,
            self.scale,
            weights.table,
            arrays=arrays,
            numbers=weights.numbers,
        )


def _merge_repeats(block: Block) -> Block:
    """The dual solver needs each row's true length."""
    merge_entries(block.X, np.full(int(block.X.indices.max(initial=0)) + 1, -1))
    return block
