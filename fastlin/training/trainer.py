"""From examples to a model: number, count, weigh, solve, calibrate.

A fit is the first batch of a trainer that solves it in full; later batches take the same steps.
"""

from dataclasses import fields
from typing import Any

import numpy as np

from fastlin import progress
from fastlin.dataset.blocks import grown
from fastlin.dataset.dataset import Rows
from fastlin.dataset.labels import find_labels
from fastlin.features.vocabulary import Renumber, Vocabulary
from fastlin.features.weighting import Recipe, Statistics, Weigh, unlearn
from fastlin.kernels.learning.weighting import merge_entries
from fastlin.kernels.numbers import Array
from fastlin.kernels.sparse import Block
from fastlin.model.calibration import Calibration, HeldOut, calibrate
from fastlin.model.contents import Contents, Sparse
from fastlin.options import LearnerOptions, LinearOptions, TextOptions
from fastlin.solvers import learners
from fastlin.solvers.weights import Weights
from fastlin.training.holdout import Holdout, joined
from fastlin.training.intake import Examples
from fastlin.training.reading import Reader, Reading, read_batch, read_development, read_here

_KEPT_SCORES = 200_000  # Held-out scores that a model keeps, so that calibration can go on.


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
            batch = read_batch(self.text, options, examples, read)
            if len(batch.classes) < 2 and not batch.multilabel:
                raise ValueError(f"every row is of one class, {batch.classes}; a fit needs two")
            plain = self._absorb(batch, options)
            watched = dev and self._weighed(read_development(dev, self.contents(), plain.seed))
            rows = learners.weigh_classes(options, plain, self.classes, self.sizes[:-1], False)
            if not self.calibrated:
                return learners.learn(options, rows, self.weights, watched)
            holdout = Holdout(options, rows, plain, self._unlearn)
            self.weights, self.held = holdout.fit(self.weights, watched)
            if self.held:
                self.calibration = calibrate(self.held, batch.multilabel)

    def partial_fit(self, examples: Examples, classes: Any = None) -> None:
        options, earlier = self._resolve(partial=True), self.rows
        with progress.shown(self.text.verbose or getattr(options, "verbose", False)):
            before = self.contents() if earlier else None
            batch = read_batch(self.text, options, examples, read_here, before, classes)
            # Refuse bad class weights while nothing has changed.
            learners.weigh_classes(options, batch.rows, batch.classes, batch.sizes[:-1] + 1, True)
            plain = self._absorb(batch, options)
            rows = learners.weigh_classes(options, plain, self.classes, self.sizes[:-1], True)
            if not self.calibrated:
                return learners.learn(options, rows, self.weights, partial=True)
            if scored := Holdout(options, rows, plain, self._unlearn).learn_on(
                self.weights, earlier
            ):
                self.held = joined(filter(None, [self.held, scored]))
                if len(self.held.weights) >= min(200, self.rows // 10):
                    self.calibration = calibrate(self.held, batch.multilabel)

    def _resolve(self, partial: bool) -> LearnerOptions:
        options = learners.resolve(self.learner, partial, partial and not self.calibrated)
        if self.recipe.weighting == "delta_idf" and not isinstance(options, LinearOptions):
            raise ValueError("delta_idf makes negative values, which naive Bayes can't count")
        return options

    def _absorb(self, batch: Reading, options: LearnerOptions) -> Rows:
        """Take in a batch's classes, features and statistics, and return its weighted rows."""
        rows, weighting = batch.rows, self.recipe.weighting
        counted = None if batch.matrix else Statistics.of(rows, *batch.shape, weighting)
        if self.rows:
            self._regroup(batch.classes)
            rows = rows.mapped(Renumber(self._extend(batch.vocabulary, counted)), consume=True)
        else:
            self.classes, self.vocabulary = batch.classes, batch.vocabulary
            self.matrix, self.recipe = batch.matrix, Recipe() if batch.matrix else self.recipe
            self.statistics, self.weights = counted, Weights.zeros(*batch.shape)
            self.scale = counted.scale(weighting, self.text.n_jobs) if counted else self.scale
        self.sizes, self.rows = self.sizes + batch.sizes, self.rows + rows.count
        if self.matrix and getattr(options, "solver", "dual") == "dual":
            return rows.mapped(_merge_repeats, consume=True)
        return self._weighed(rows)

    def _weighed(self, rows: Rows) -> Rows:
        weigh = Weigh(self.scale, self.recipe.scaling, self.text.n_jobs)
        return rows if self.matrix else rows.mapped(weigh, consume=True)

    def _unlearn(self, block: Block) -> Block:
        if self.statistics and len(self.statistics.class_rows):
            unlearn(block, self.statistics, self.scale, self.recipe, self.weights.multilabel)
        return block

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

    def contents(self) -> Contents:
        """The model as it stands, sharing the trainer's arrays."""
        weights, counted = self.weights, self.statistics
        arrays: dict[str, Array | Sparse] = dict(weights.tables)
        if counted:
            arrays |= {f.name: np.atleast_1d(getattr(counted, f.name)) for f in fields(counted)}
            arrays["rows"] = np.array([counted.rows], float)
        if self.held:
            kept = max(200, _KEPT_SCORES // len(self.classes))
            scores, truth, mass = (array[-kept:] for array in self.held)
            arrays |= {
                "held_scores": scores,
                "held_truth": truth.view(np.uint8),
                "held_weights": mass,
            }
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
            numbers=dict(weights.numbers),
        )


def _merge_repeats(block: Block) -> Block:
    """The dual solver needs each row's true length."""
    merge_entries(block.X, np.full(int(block.X.indices.max(initial=0)) + 1, -1))
    return block
